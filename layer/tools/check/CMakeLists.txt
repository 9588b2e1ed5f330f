add_library(clguard_check INTERFACE)
target_sources(clguard_check INTERFACE
  baseline.cc check.cc devices.cc expectations.cc json.cc markup.cc matrix.cc merge.cc
  reduce.cc reduction.cc reduction_frames.cc results.cc rows.cc runs.cc sanitizer.cc
  simplest_kernel.cc terminal.cc)
target_link_libraries(clguard_check INTERFACE
  clguard_host clguard_reducing clguard_scenarios absl::time)

# These sources are compiled with the program's, as the largest unit of the build.
option(CLGUARDTEST_OPTIMISED_PROGRAM "Optimise the clguard program as the build type says" ON)
mark_as_advanced(CLGUARDTEST_OPTIMISED_PROGRAM)
if(NOT CLGUARDTEST_OPTIMISED_PROGRAM)
  target_compile_options(clguard_check INTERFACE -O0)
endif()
