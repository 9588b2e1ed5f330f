if(NOT TARGET cli_client)
  return()
endif()

add_library(null_hardware_layer MODULE null_hardware.cc)
target_link_libraries(null_hardware_layer PRIVATE clguard_options)

add_library(mutant_code OBJECT mutant_driver.cc)
target_link_libraries(mutant_code PUBLIC clguard_options)
foreach(target mutant_driver sanitized_driver)
  add_library(${target} MODULE)
  target_link_libraries(${target} PRIVATE mutant_code)
endforeach()
# It needs the runtime as any such build does, and that checks libc's calls.
target_link_options(sanitized_driver PRIVATE -fsanitize=address)

# Python, because its own parsers can vouch for the JSON, XML and HTML.
add_python_cases(test_check FakeBugs Baselines Verdicts Backtraces NullHardware Usage Reports
  Interrupt Expectations Shards Sanitizer RealDrivers IntelGpu FullRealDrivers)
add_python_cases(test_mutants Mutants FullMutants)
set_tests_properties(check.FullRealDrivers check.FullMutants PROPERTIES LABELS full TIMEOUT 36000)
