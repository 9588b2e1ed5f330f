# Validation: faulty programs with their legal twins, and scripts against an oracle.

if(NOT TARGET clguard_program)
  return()
endif()

find_package(OpenCL REQUIRED)

add_executable(twins twins.c)
target_link_libraries(twins PRIVATE clguard_options OpenCL::OpenCL)
target_compile_options(twins PRIVATE -O0 -g)

add_python_cases(test_twins OnPocl Settings)
add_python_cases(test_scripts Quick)
add_python_cases(test_twins OnOtherDrivers)
add_python_cases(test_scripts Full)
set_tests_properties(validate.OnOtherDrivers validate.Full PROPERTIES LABELS full TIMEOUT 36000)
