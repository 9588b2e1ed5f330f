add_executable(unit_test checks_test.cc exit_list_test.cc plan_test.cc ranges_test.cc scripts_test.cc timeline_test.cc
               unit_test.cc
               ${PROJECT_SOURCE_DIR}/layer/checks/kernel_source.cc
               ${PROJECT_SOURCE_DIR}/layer/checks/kernel_tokens.cc
               ${PROJECT_SOURCE_DIR}/layer/checks/regions.cc
               ${PROJECT_SOURCE_DIR}/layer/tools/scripts/reducer.cc)
target_link_libraries(unit_test PRIVATE clguard_timeline clguard_scripts GTest::gtest_main)
target_compile_definitions(unit_test PRIVATE CLGUARDTEST_DOCS="${PROJECT_SOURCE_DIR}/docs")
target_compile_options(unit_test PRIVATE -O0)
clguard_compile_as_one(unit_test)
add_test(NAME unit COMMAND unit_test --gtest_brief=1)
set_tests_properties(unit PROPERTIES LABELS sanitize)
