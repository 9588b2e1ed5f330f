find_package(benchmark QUIET)
if(NOT benchmark_FOUND OR CLGUARD_SANITIZE)
  return()
endif()
find_package(OpenCL REQUIRED)

add_executable(calls_bench calls_bench.cc)
target_link_libraries(calls_bench PRIVATE clguard_test_support benchmark::benchmark)
target_compile_definitions(calls_bench PRIVATE CLGUARDTEST_LOADER="${OpenCL_LIBRARY}")

foreach(program commands footprint frees instructions)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE clguard_options OpenCL::OpenCL)
endforeach()

add_executable(growth_bench growth_bench.cc growth_workloads.cc)
target_link_libraries(growth_bench PRIVATE clguard_test_support OpenCL::OpenCL)
clguard_compile_as_one(growth_bench)
