find_package(OpenCL REQUIRED)

foreach(module failing_malloc plugin)
  add_library(api_${module} MODULE ${module}.cc)
  target_link_libraries(api_${module} PRIVATE clguard_options)
endforeach()

add_executable(api_test
  child.cc kinds.cc library_posix.cc run.cc sequences.cc
  entry_points_test.cc indirect_use_test.cc linux_test.cc objects_test.cc
  reporting_test.cc shutdown_test.cc)
target_link_libraries(api_test PRIVATE
  clguard_test_support GTest::gtest nlohmann_json::nlohmann_json OpenCL::OpenCL)
add_dependencies(api_test api_failing_malloc api_plugin)
# The tests of stacks and call sites need each function to keep its frame.
target_compile_options(api_test PRIVATE -O0)
target_compile_definitions(api_test PRIVATE
  CLGUARDTEST_FAILING_MALLOC="$<TARGET_FILE:api_failing_malloc>"
  CLGUARDTEST_FAKE="$<TARGET_FILE:fakecl>"
  CLGUARDTEST_NM="${CMAKE_NM}"
  CLGUARDTEST_PLUGIN="$<TARGET_FILE:api_plugin>"
  CLGUARDTEST_SANITIZE="${CLGUARD_SANITIZE}")

gtest_discover_tests(api_test TEST_PREFIX api. NO_PRETTY_VALUES
  DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS sanitize)
