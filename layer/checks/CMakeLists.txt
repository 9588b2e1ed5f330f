add_library(clguard_checks STATIC
  access.cc
  buffer_overrun.cc
  call.cc
  causes.cc
  clock.cc
  commands.cc
  deadlock.cc
  failed_call.cc
  host_overrun.cc
  kernel_source.cc
  kernel_tokens.cc
  kernels.cc
  memory.cc
  missing_flush.cc
  padding.cc
  programs.cc
  regions.cc
  schedule.cc
  transfers.cc
  uninitialised_read.cc
  unordered_access.cc
  use_while_mapped.cc
  waits.cc)
target_link_libraries(clguard_checks PUBLIC clguard_shutdown)
