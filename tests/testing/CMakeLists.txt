# `clguard test`, scopes, the pytest plugin and the GoogleTest listener.

if(NOT TARGET faults)
  return()
endif()

find_package(OpenCL REQUIRED)

add_executable(exits exits.c)
target_link_libraries(exits PRIVATE clguard_options OpenCL::OpenCL)
target_compile_options(exits PRIVATE -O0 -g)

# With the example, so that GoogleTest's headers are compiled once.
add_executable(listened listened.cc)
target_link_libraries(listened PRIVATE clguard clguard_options GTest::gtest_main OpenCL::OpenCL)
target_compile_options(listened PRIVATE -O0 -g1)

add_custom_target(testing_test_programs DEPENDS clguard_program exits fakecl faults listened)

set(environment CLGUARDTEST_BACKTRACE=${CLGUARD_BACKTRACE_HEADER})
add_python_cases(test_testing Command LateCalls LateCallsOnPocl OtherLateCalls GoogleTest Pytest)
set_tests_properties(testing.LateCallsOnPocl PROPERTIES LABELS full)
