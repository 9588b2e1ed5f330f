# The scenarios that the tests and `clguard check` share.

add_library(clguard_scenarios STATIC catalog.cc runner.cc)
target_link_libraries(clguard_scenarios PUBLIC clguard_options clguard_process)
clguard_compile_as_one(clguard_scenarios)

find_package(OpenCL REQUIRED)

set(destination ${CMAKE_INSTALL_LIBEXECDIR}/clguard)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${destination})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${destination})
set(CMAKE_INSTALL_RPATH $ORIGIN)

# Builds every program and library below.
add_custom_target(clguard_scenario_programs)

function(add_scenario_part target)
  target_link_libraries(${target} PRIVATE ${ARGN})
  add_dependencies(clguard_scenario_programs ${target})
  install(TARGETS ${target}
          RUNTIME DESTINATION ${destination}
          LIBRARY DESTINATION ${destination})
endfunction()

add_library(scenario_base STATIC programs/scenario.cc
  $<IF:$<BOOL:${WIN32}>,programs/os_windows.cc,programs/os_linux.cc>)
target_link_libraries(scenario_base PUBLIC clguard_options)

add_library(scenario_rig STATIC programs/rig.cc)
target_link_libraries(scenario_rig PUBLIC scenario_base OpenCL::OpenCL)

# The sources that more than one program or library holds.
add_library(scenario_main OBJECT programs/main.cc)
add_library(scenario_plugin_hosts OBJECT programs/plugins.cc)
add_library(scenario_library_code OBJECT modules/library.cc)
foreach(target scenario_main scenario_plugin_hosts scenario_library_code)
  target_link_libraries(${target} PUBLIC scenario_base)
endforeach()

add_library(scenario_library SHARED)
add_scenario_part(scenario_library scenario_library_code scenario_rig)
add_library(scenario_plugin MODULE)
add_scenario_part(scenario_plugin scenario_library_code scenario_rig)
add_library(scenario_runtime SHARED modules/runtime.cc)
add_scenario_part(scenario_runtime scenario_rig)
add_library(scenario_exiting MODULE modules/exiting.cc)
add_scenario_part(scenario_exiting scenario_base)
add_library(scenario_bystander MODULE modules/bystander.cc)
add_scenario_part(scenario_bystander scenario_base)

add_library(scenario_promises OBJECT)
foreach(part bench store commands objects ordering visibility shapes statuses failures ownership
             growth)
  target_sources(scenario_promises PRIVATE programs/promises/${part}.cc)
endforeach()
target_link_libraries(scenario_promises PUBLIC scenario_rig)
clguard_compile_as_one(scenario_promises)
# Its time goes to the driver, and optimising would double the time to build it.
target_compile_options(scenario_promises PRIVATE $<$<NOT:$<BOOL:${MSVC}>>:-Og>)

add_executable(clguard-scenario
  programs/devices.cc programs/exit.cc programs/handles.cc programs/host_memory.cc
  programs/lifetime.cc programs/never_worse.cc programs/stress.cc)
add_scenario_part(clguard-scenario
  scenario_main scenario_plugin_hosts scenario_promises scenario_library scenario_rig)

# Does not link OpenCL.
add_executable(clguard-scenario-bare)
add_scenario_part(clguard-scenario-bare scenario_main scenario_plugin_hosts)

add_executable(clguard-scenario-early programs/early.cc)
add_scenario_part(clguard-scenario-early scenario_main scenario_runtime)

if(WIN32)
  target_sources(scenario_library_code PRIVATE modules/detaching_windows.cc)
  add_executable(clguard-scenario-dlls programs/dlls_windows.cc)
  add_scenario_part(clguard-scenario-dlls scenario_main scenario_library scenario_rig)
  return()
endif()

target_sources(clguard-scenario PRIVATE programs/posix.cc)

# A library that exports one of the C++ library's "unique" symbols can never be
# unloaded, and the scenarios that unload one would show nothing.
foreach(target scenario_library scenario_plugin scenario_runtime scenario_bystander)
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
endforeach()

add_executable(clguard-scenario-no-pie programs/no_pie.cc)
add_scenario_part(clguard-scenario-no-pie scenario_main scenario_rig)
set_target_properties(clguard-scenario-no-pie PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(clguard-scenario-no-pie PRIVATE -fno-pie)
target_link_options(clguard-scenario-no-pie PRIVATE -no-pie)
