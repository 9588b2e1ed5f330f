# The journal, `clguard explain`, and what `clguard run` says by itself.

if(NOT TARGET clguard_program OR CLGUARD_SANITIZE)
  return()
endif()

find_package(OpenCL REQUIRED)

add_executable(mishaps mishaps.c)
target_link_libraries(mishaps PRIVATE clguard_options OpenCL::OpenCL)
target_compile_options(mishaps PRIVATE -O0 -g)

add_executable(journal_cost cost.c)
target_link_libraries(journal_cost PRIVATE clguard clguard_options OpenCL::OpenCL)
add_library(null_driver MODULE null_driver.c)
target_link_libraries(null_driver PRIVATE clguard_options)
add_dependencies(journal_cost null_driver)
foreach(target journal_cost null_driver)
  target_compile_options(${target} PRIVATE -O2)
endforeach()

add_custom_target(journal_test_programs DEPENDS clguard_program fakecl mishaps)

set(environment CLGUARDTEST_BACKTRACE=${CLGUARD_BACKTRACE_HEADER})
add_python_cases(test_journal Verdicts Files BadFiles InPlace AsParent)
