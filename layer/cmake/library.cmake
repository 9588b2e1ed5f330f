add_library(clguard SHARED entry.cc)
add_library(clguard::clguard ALIAS clguard)
target_link_libraries(clguard PRIVATE clguard_settings)
target_include_directories(clguard INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(clguard PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CLGUARD_BUILD_LIBDIR}
  RUNTIME_OUTPUT_DIRECTORY ${CLGUARD_BUILD_LIBDIR})
