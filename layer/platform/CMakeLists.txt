add_library(clguard_platform STATIC hooks/block_sizes.cc hooks/heap_hooks.cc os/lock.cc)
target_link_libraries(clguard_platform
  PUBLIC clguard_options absl::core_headers absl::function_ref PRIVATE absl::strings)

if(WIN32)
  target_sources(clguard_platform PRIVATE
    exit/windows/detach_order.cc
    exit/windows/exit_hooks.cc
    exit/windows/other_threads.cc
    hooks/windows/descendants.cc
    hooks/windows/dll_main.cc
    hooks/windows/imports.cc
    hooks/windows/loaders.cc
    hooks/windows/opencl_library.cc
    hooks/windows/program_frees.cc
    hooks/windows/unloads.cc
    os/windows/loaded_images.cc
    os/windows/mapped_file.cc
    os/windows/modules.cc
    os/windows/pe_image.cc
    os/windows/process.cc
    os/windows/threads.cc
    stacks/windows/gnu_symbols.cc
    stacks/windows/line_table.cc
    stacks/windows/return_slots.cc
    stacks/windows/source_in_file.cc
    stacks/windows/symbols.cc)
  # The tools need this one without the rest.
  add_library(clguard_inject STATIC hooks/windows/inject.cc)
  target_link_libraries(clguard_inject PUBLIC clguard_options)
  target_link_libraries(clguard_platform PRIVATE absl::demangle_internal clguard_inject)
  return()
endif()

target_sources(clguard_platform PRIVATE
  exit/linux/deferral.cc
  exit/linux/driver_modules.cc
  exit/linux/exit_hooks.cc
  exit/linux/exit_list.cc
  exit/linux/exit_watch.cc
  exit/linux/other_threads.cc
  hooks/linux/call_slots.cc
  hooks/linux/glibc_heap.cc
  hooks/linux/loaders.cc
  hooks/linux/opencl_library.cc
  hooks/linux/opened_names.cc
  hooks/linux/patch.cc
  hooks/linux/program_frees.cc
  hooks/linux/unloads.cc
  os/linux/elf_image.cc
  os/linux/fork_guard.cc
  os/linux/libc.cc
  os/linux/mapped_file.cc
  os/linux/module_graph.cc
  os/linux/modules.cc
  os/linux/process.cc
  os/linux/threads.cc
  stacks/linux/interpreters.cc
  stacks/linux/java_frames.cc
  stacks/linux/python_frames.cc
  stacks/linux/symbols.cc
  stacks/linux/unwind.cc)
target_link_libraries(clguard_platform PRIVATE absl::cleanup)

# Debian and Ubuntu ship libbacktrace with GCC, in a folder that only GCC searches.
find_library(CLGUARD_BACKTRACE NAMES libbacktrace.a backtrace
  HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})
find_file(CLGUARD_BACKTRACE_HEADER backtrace.h
  HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} PATH_SUFFIXES include)
if(CLGUARD_BACKTRACE AND CLGUARD_BACKTRACE_HEADER)
  target_link_libraries(clguard_platform PRIVATE absl::demangle_internal ${CLGUARD_BACKTRACE})
  target_compile_definitions(clguard_platform PRIVATE
    CLGUARD_BACKTRACE_HEADER="${CLGUARD_BACKTRACE_HEADER}")
else()
  message(WARNING "libbacktrace was not found: native frames will have no file and line.")
  target_link_libraries(clguard_platform PRIVATE absl::symbolize)
endif()
set_source_files_properties(hooks/linux/opened_names.cc PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "-O2;-foptimize-sibling-calls;-fno-sanitize=all")
