if(WIN32)
  add_subdirectory(fake_driver)
  add_subdirectory(windows)
  return()
endif()

# Optimising the tests would only slow the build. The benchmarks turn it back on.
set(optimised "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_FLAGS_RELEASE "")

find_package(GTest REQUIRED)
include(GoogleTest)
include(support/python_tests.cmake)

if(NOT CLGUARD_TOOLS)
  # The tests start processes and play scripts with the tools' code.
  foreach(folder host scenarios scripts)
    add_subdirectory(../layer/tools/${folder} ${PROJECT_BINARY_DIR}/layer/tools/${folder}
                     EXCLUDE_FROM_ALL)
  endforeach()
endif()

add_subdirectory(fake_driver)
add_subdirectory(support)
add_subdirectory(unit)
add_subdirectory(api)
add_subdirectory(scenarios)
add_subdirectory(cli)
add_subdirectory(loaders)
add_subdirectory(process)
add_subdirectory(findings)
add_subdirectory(check)
add_subdirectory(scripts)
add_subdirectory(install)
add_subdirectory(clients)
add_subdirectory(unfelt)
add_subdirectory(portability)
set(CMAKE_CXX_FLAGS_RELEASE "${optimised}")
add_subdirectory(bench)
