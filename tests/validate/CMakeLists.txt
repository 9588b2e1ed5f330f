# Validation: faulty programs with their legal twins, and scripts against an oracle.

if(NOT TARGET clguard_program)
  return()
endif()

find_package(OpenCL REQUIRED)

foreach(program twins grows_unheard)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE clguard_options OpenCL::OpenCL)
  target_compile_options(${program} PRIVATE -O0 -g)
endforeach()

add_python_cases(test_twins OnPocl Settings)
add_python_cases(test_scripts Quick)
add_python_cases(test_twins OnOtherDrivers)
add_python_cases(test_scripts Full)
set_tests_properties(validate.OnOtherDrivers validate.Full PROPERTIES LABELS full TIMEOUT 36000)
