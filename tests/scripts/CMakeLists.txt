if(NOT TARGET cli_client)
  return()
endif()

add_library(breach_layer MODULE breach_layer.cc)
target_link_libraries(breach_layer PRIVATE clguard_options)

add_python_cases(test_scripts
  Replay Promises Search Bugs Reduce Record Comparison FullBugs FullRealCrashes)
set_tests_properties(scripts.FullBugs scripts.FullRealCrashes PROPERTIES LABELS full)
# The longest start first.
set_tests_properties(scripts.Bugs PROPERTIES COST 100)

set(environment CLGUARDTEST_BUILD=${PROJECT_BINARY_DIR} PYTHONDONTWRITEBYTECODE=1)
add_comparison(quick 1-200 fake)
add_comparison(quick 201-240 pocl7)
add_comparison(quick 241-280 intel)
# Each needs one of its driver's traits.
add_comparison(quick 7-7 intel)
add_comparison(quick 582-582 oclgrind)
foreach(driver fake pocl pocl7 intel intel-gpu oclgrind rusticl)
  add_comparison(full 1-2000 ${driver})
endforeach()
