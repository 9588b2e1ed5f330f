if(NOT TARGET cli_client)
  return()
endif()

set(environment CXX=${CMAKE_CXX_COMPILER})

add_python_cases(test_install Installed Tarball Deb Wheel Configure FetchContent)
# Installing writes a manifest into the build folder.
set_tests_properties(install.Installed install.Tarball install.Deb install.Wheel PROPERTIES
  RESOURCE_LOCK install_manifest)
# One compiles the whole layer again, and the other makes a virtual environment.
set_tests_properties(install.FetchContent install.Wheel PROPERTIES LABELS full)
