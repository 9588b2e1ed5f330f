cmake_path(RELATIVE_PATH CLGUARD_BUILD_LIBDIR BASE_DIRECTORY ${CLGUARD_BUILD_BINDIR}
           OUTPUT_VARIABLE bin_to_lib)
set(libexec ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBEXECDIR}/clguard)
cmake_path(RELATIVE_PATH libexec BASE_DIRECTORY ${CLGUARD_BUILD_BINDIR}
           OUTPUT_VARIABLE bin_to_libexec)

add_library(clguard_process STATIC paths.cc process.cc temporary_folder.cc)
if(WIN32)
  target_sources(clguard_process PRIVATE process_windows.cc)
  target_link_libraries(clguard_process PRIVATE clguard_inject)
else()
  target_sources(clguard_process PRIVATE group_witness.cc process_posix.cc)
endif()
target_link_libraries(clguard_process PUBLIC clguard_options)
target_compile_definitions(clguard_process PRIVATE
  CLGUARD_BIN_TO_LAYER="${bin_to_lib}/$<TARGET_FILE_NAME:clguard>"
  CLGUARD_BIN_TO_LIBEXEC="${bin_to_libexec}")
if(CLGUARD_TOOLCHAIN)
  target_compile_options(clguard_process PRIVATE
    -include${PROJECT_SOURCE_DIR}/layer/cmake/old_glibc.h)
endif()
clguard_compile_as_one(clguard_process)

# The rest is compiled with the program, the only one that needs it.
add_library(clguard_host INTERFACE)
target_sources(clguard_host INTERFACE json_file.cc reports.cc)
target_link_libraries(clguard_host INTERFACE clguard_process nlohmann_json::nlohmann_json)
if(WIN32)
  target_sources(clguard_host INTERFACE debugger_windows.cc host_windows.cc)
else()
  target_sources(clguard_host INTERFACE debugger_linux.cc host_linux.cc)
  target_link_libraries(clguard_host INTERFACE clguard_elf_file)

  add_library(clguard_trap MODULE trap.cc)
  target_link_libraries(clguard_trap PRIVATE clguard_options)
  target_link_options(clguard_trap PRIVATE LINKER:--as-needed)
  set_target_properties(clguard_trap PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${libexec})
  install(TARGETS clguard_trap DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/clguard)
endif()
