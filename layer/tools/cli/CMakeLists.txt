find_package(CLI11 2.1 REQUIRED)
add_executable(clguard_program
  main.cc check_commands.cc doctor.cc kernel_trial.cc probe.cc recording.cc run.cc)
add_subdirectory(explain)
add_subdirectory(tree)
target_link_libraries(clguard_program PRIVATE
  clguard_check clguard_host clguard_settings absl::strings CLI11::CLI11)
set_target_properties(clguard_program PROPERTIES
  OUTPUT_NAME clguard RUNTIME_OUTPUT_DIRECTORY ${CLGUARD_BUILD_BINDIR})
add_dependencies(clguard_program clguard clguard_record clguard_scenario_programs clguard_stand_in)
clguard_compile_as_one(clguard_program)
clguard_speak_utf8(clguard_program)

install(TARGETS clguard_program)

if(WIN32)
  return()
endif()

add_dependencies(clguard_program clguard_preload clguard_trap)

install(FILES ${PROJECT_SOURCE_DIR}/docs/clguard.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
