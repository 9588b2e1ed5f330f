if(NOT CLGUARD_TOOLS)
  return()
endif()

# Python, because its own parsers can vouch for the JSON, XML and HTML.
find_package(Python3 REQUIRED COMPONENTS Interpreter)

foreach(part FakeBugs Baselines Usage Reports Interrupt RealDrivers FullRealDrivers)
  add_test(NAME check.${part}
           COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check_test.py -v ${part})
  set_tests_properties(check.${part} PROPERTIES
    SKIP_REGULAR_EXPRESSION "OK \\(skipped"
    ENVIRONMENT "CLGUARDTEST_PROGRAM=$<TARGET_FILE:clguard_program>;CLGUARDTEST_VENDORS=${CLGUARD_FAKE_VENDORS}")
endforeach()
set_tests_properties(check.FullRealDrivers PROPERTIES LABELS full)
