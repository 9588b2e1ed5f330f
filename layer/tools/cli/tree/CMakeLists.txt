target_sources(clguard_program PRIVATE collector.cc sarif.cc sources.cc summary.cc)
target_link_libraries(clguard_program PRIVATE clguard_platform absl::str_format)
