add_library(clguard_report STATIC
  finding.cc
  journal_format.cc
  journal_writer.cc
  json_report.cc
  log.cc
  report_files.cc
  stacks.cc
  suppressions.cc)
target_link_libraries(clguard_report
  PUBLIC clguard_platform clguard_settings absl::str_format
  PRIVATE absl::cleanup absl::strings nlohmann_json::nlohmann_json)
