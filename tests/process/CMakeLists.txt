# What the process can feel of the layer: forks, namespaces, and whose library
# ends when.

if(CLGUARD_SANITIZE)
  return()
endif()

find_package(OpenCL REQUIRED)
add_custom_target(process_test_programs DEPENDS clguard clguard_preload fakecl)

# Further arguments are libraries.
function(add_process_part name)
  target_compile_definitions(process_${name} PRIVATE _GNU_SOURCE)
  target_link_libraries(process_${name} PRIVATE clguard_options ${ARGN})
  set_target_properties(process_${name} PROPERTIES OUTPUT_NAME ${name})
  add_dependencies(process_test_programs process_${name})
endfunction()

foreach(program falls_back forks late_launch meanwhile takes_free uses_client)
  add_executable(process_${program} ${program}.c)
  add_process_part(${program} OpenCL::OpenCL)
endforeach()
set_target_properties(process_forks process_meanwhile PROPERTIES ENABLE_EXPORTS ON)
add_executable(process_second_namespace second_namespace.c)
add_process_part(second_namespace)
add_executable(process_joining joining.cc)
add_process_part(joining clguard_platform)

add_library(process_plugin MODULE plugin.c)
add_process_part(plugin)
add_library(process_compiled_kernel MODULE compiled_kernel.c)
add_process_part(compiled_kernel fakecl_runtime)
add_library(process_linked_client MODULE client_driver.c)
add_process_part(linked_client OpenCL::OpenCL)
add_library(process_looking_client MODULE client_driver.c)
target_compile_definitions(process_looking_client PRIVATE LOOKS_UP)
add_process_part(looking_client)

add_python_cases(test_process Forks Threads Libraries ClientDrivers Socl LateLaunchOnPocl FailedContextOnPocl)
