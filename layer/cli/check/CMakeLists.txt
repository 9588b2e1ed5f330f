target_sources(clguard_program PRIVATE
  baseline.cc command.cc devices.cc json.cc markup.cc matrix.cc results.cc terminal.cc)
