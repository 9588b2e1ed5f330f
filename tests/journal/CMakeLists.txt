# The journal, `clguard explain`, and what `clguard run` says by itself.

if(NOT TARGET clguard_program OR CLGUARD_SANITIZE)
  return()
endif()

find_package(OpenCL REQUIRED)

add_executable(mishaps mishaps.c)
target_link_libraries(mishaps PRIVATE clguard_options OpenCL::OpenCL)
target_compile_options(mishaps PRIVATE -O0 -g)

add_custom_target(journal_test_programs DEPENDS clguard_program fakecl mishaps)

set(environment CLGUARDTEST_BACKTRACE=${CLGUARD_BACKTRACE_HEADER})
add_python_cases(test_journal Verdicts Files BadFiles InPlace AsParent)
