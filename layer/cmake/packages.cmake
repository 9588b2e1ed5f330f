# What `cpack` makes. Configure with CLGUARD_ABSEIL_SOURCE for a command that
# needs no installed Abseil.

if(WIN32)
  set(CPACK_GENERATOR ZIP)
elseif(CLGUARD_WHEEL_PLATFORM)
  set(CPACK_GENERATOR TGZ)  # The portable build.
else()
  set(CPACK_GENERATOR DEB TGZ)
endif()
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_VENDOR "The clguard project")
set(CPACK_PACKAGE_CONTACT ${CPACK_PACKAGE_VENDOR})
set(CPACK_PACKAGE_FILE_NAME
    clguard-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION
"Counts every OpenCL object, absorbs invalid releases and shuts drivers down in
order, so that programs exit cleanly with their work done.")
set(CPACK_STRIP_FILES ON)
set(CPACK_CUSTOM_INSTALL_VARIABLES CLGUARD_PACKAGING=ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ocl-icd-libopencl1)

include(CPack)

if(CLGUARD_TOOLS AND NOT WIN32)
  if(NOT CLGUARD_WHEEL_PLATFORM)
    set(CLGUARD_WHEEL_PLATFORM linux_${CMAKE_SYSTEM_PROCESSOR})
  endif()
  set(staging ${PROJECT_BINARY_DIR}/wheel-contents)
  add_custom_target(wheel VERBATIM
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${staging}
    COMMAND ${CMAKE_COMMAND} -DCLGUARD_PACKAGING=ON -DCMAKE_INSTALL_PREFIX=${staging}
            -DCMAKE_INSTALL_DO_STRIP=ON -P ${PROJECT_BINARY_DIR}/cmake_install.cmake
    COMMAND python3 -B ${PROJECT_SOURCE_DIR}/layer/tools/python/make_wheel.py
            ${staging} ${PROJECT_BINARY_DIR} --version ${PROJECT_VERSION}
            --platform ${CLGUARD_WHEEL_PLATFORM} --summary ${PROJECT_DESCRIPTION})
  add_dependencies(wheel clguard_program)
endif()
