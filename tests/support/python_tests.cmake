find_package(Python3 3.10 REQUIRED)

# Adds the test FOLDER.CASE for each class of a unittest module in this folder.
# They get the caller's `environment`.
function(add_python_cases module)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  list(APPEND environment CLGUARDTEST_BUILD=${PROJECT_BINARY_DIR} CC=${CMAKE_C_COMPILER})
  foreach(case ${ARGN})
    add_test(NAME ${folder}.${case}
             COMMAND Python3::Interpreter -B -m tests.${folder}.${module} -v ${case}
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${folder}.${case} PROPERTIES
      ENVIRONMENT "${environment}" SKIP_REGULAR_EXPRESSION "OK \\(skipped")
  endforeach()
endfunction()

# Adds a run of this folder's compare.py, which gets any further arguments and
# the caller's `environment`. `extent` is quick or full.
function(add_comparison extent suite driver)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  cmake_parse_arguments(given "" "--host-memory;--validate" "" ${ARGN})
  string(JOIN . name ${folder} ${extent} ${suite} ${driver} ${given_--host-memory})
  if(given_--validate)
    string(APPEND name .validate)
  endif()
  add_test(NAME ${name} COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/compare.py
           ${suite} ${driver} $<TARGET_FILE:clguard> ${ARGN})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77 LABELS ${extent} TIMEOUT 36000)
endfunction()
