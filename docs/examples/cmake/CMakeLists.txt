cmake_minimum_required(VERSION 3.22)
project(app LANGUAGES C)

set(CLGUARD_GIT_URL "" CACHE STRING "Build clguard from here instead of finding it")
set(CLGUARD_GIT_TAG main CACHE STRING "The commit, tag or branch to build")
if(CLGUARD_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(clguard GIT_REPOSITORY ${CLGUARD_GIT_URL} GIT_TAG ${CLGUARD_GIT_TAG})
  FetchContent_MakeAvailable(clguard)
else()
  find_package(clguard 0.1 REQUIRED)
endif()
find_package(OpenCL REQUIRED)

add_executable(app app.c)
target_link_libraries(app PRIVATE clguard::clguard OpenCL::OpenCL)

# The app finds the library relative to itself, wherever its folder goes.
set_target_properties(app PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS app DESTINATION bin)
install(FILES $<TARGET_FILE:clguard::clguard> DESTINATION lib)
