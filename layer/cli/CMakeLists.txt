cmake_path(RELATIVE_PATH CLGUARD_BUILD_LIBDIR BASE_DIRECTORY ${CLGUARD_BUILD_BINDIR}
           OUTPUT_VARIABLE bin_to_lib)
set(libexec ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBEXECDIR}/clguard)
cmake_path(RELATIVE_PATH libexec BASE_DIRECTORY ${CLGUARD_BUILD_BINDIR}
           OUTPUT_VARIABLE bin_to_libexec)

add_library(clguard_process STATIC paths.cc process_posix.cc)
target_link_libraries(clguard_process PUBLIC clguard_options)
target_compile_definitions(clguard_process PRIVATE
  CLGUARD_BIN_TO_LAYER="${bin_to_lib}/$<TARGET_FILE_NAME:clguard>"
  CLGUARD_BIN_TO_LIBEXEC="${bin_to_libexec}")
