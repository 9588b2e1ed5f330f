add_library(clguard_check STATIC
  baseline.cc command.cc devices.cc json.cc markup.cc matrix.cc results.cc terminal.cc)
target_link_libraries(clguard_check
  PUBLIC clguard_scenarios
  PRIVATE absl::strings CLI11::CLI11 nlohmann_json::nlohmann_json)
add_dependencies(clguard_check clguard_scenario_programs)
