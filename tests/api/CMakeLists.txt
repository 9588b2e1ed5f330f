find_package(OpenCL REQUIRED)

foreach(module address_taker failing_malloc interposer plugin)
  add_library(api_${module} MODULE ${module}.cc)
  target_link_libraries(api_${module} PRIVATE clguard_options)
endforeach()
target_link_libraries(api_address_taker PRIVATE OpenCL::OpenCL)

add_executable(api_test
  child.cc kinds.cc library_posix.cc run.cc sequences.cc session.cc
  dead_handles_test.cc entry_points_test.cc exit_output_test.cc fork_test.cc
  gpu_test.cc harmless_test.cc host_memory_test.cc indirect_use_test.cc linux_test.cc objects_test.cc
  plugins_test.cc progress_test.cc reporting_test.cc shutdown_test.cc)
target_link_libraries(api_test PRIVATE
  clguard_playing clguard_test_support GTest::gtest nlohmann_json::nlohmann_json OpenCL::OpenCL)
add_dependencies(api_test api_address_taker api_failing_malloc api_interposer api_plugin)
clguard_compile_as_one(api_test)
# The tests of stacks and call sites need each function to keep its frame.
target_compile_options(api_test PRIVATE -O0)
target_compile_definitions(api_test PRIVATE
  CLGUARDTEST_ADDRESS_TAKER="$<TARGET_FILE:api_address_taker>"
  CLGUARDTEST_COMPILER="$<TARGET_FILE:fakecl_compiler>"
  CLGUARDTEST_FAILING_MALLOC="$<TARGET_FILE:api_failing_malloc>"
  CLGUARDTEST_FAKE="$<TARGET_FILE:fakecl>"
  CLGUARDTEST_INTERPOSER="$<TARGET_FILE:api_interposer>"
  CLGUARDTEST_NM="${CMAKE_NM}"
  CLGUARDTEST_PLUGIN="$<TARGET_FILE:api_plugin>"
  CLGUARDTEST_RUNTIME="$<TARGET_FILE:fakecl_runtime>"
  CLGUARDTEST_SANITIZE="${CLGUARD_SANITIZE}")

# A test takes milliseconds, so ctest gets them in a few shards. Run one alone
# with api_test --gtest_filter=NAME.
set(slow Messages.AMillionRepeats*:Watchdog.*:IntelGpu.*)
foreach(shard RANGE 5)
  add_test(NAME api.${shard} COMMAND api_test --gtest_brief=1 --gtest_filter=-${slow})
  set_tests_properties(api.${shard} PROPERTIES LABELS sanitize
    ENVIRONMENT "GTEST_TOTAL_SHARDS=6;GTEST_SHARD_INDEX=${shard}")
endforeach()
add_test(NAME api.slow COMMAND api_test --gtest_filter=${slow})
