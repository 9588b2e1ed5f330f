cmake_minimum_required(VERSION 3.22)
project(clguard VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "OpenCL layer that guards object lifetimes and process exit")

option(BUILD_TESTING "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(CLGUARD_TOOLS "Build the clguard program" ${PROJECT_IS_TOP_LEVEL})
option(CLGUARD_INSTALL_ALL "Install the header and the files for other builds too"
       ${PROJECT_IS_TOP_LEVEL})
option(CLGUARD_WERROR "Treat warnings as errors" OFF)
set(CLGUARD_ABSEIL_SOURCE "" CACHE PATH
    "Abseil's source folder, to build it in place of using the system's")
set(CLGUARD_SANITIZE "" CACHE STRING "Value for -fsanitize=")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(GNUInstallDirs)
include(layer/cmake/build_options.cmake)
add_subdirectory(layer)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
