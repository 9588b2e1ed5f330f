add_library(clguard_objects STATIC
  allocations.cc
  blocks.cc
  callbacks.cc
  census.cc
  command.cc
  devices.cc
  drivers.cc
  handle_status.cc
  host_region.cc
  host_uses.cc
  lifetime.cc
  mappings.cc
  put_off.cc
  queue_work.cc
  sites.cc
  stalls.cc
  table.cc)
target_link_libraries(clguard_objects
  PUBLIC clguard_report absl::function_ref absl::inlined_vector)
