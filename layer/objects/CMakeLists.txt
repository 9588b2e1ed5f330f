add_library(clguard_objects STATIC
  allocations.cc
  blocks.cc
  census.cc
  devices.cc
  drivers.cc
  lookup.cc
  host_region.cc
  lifetime.cc
  mappings.cc
  put_off.cc
  scopes.cc
  sites.cc
  table.cc)
target_link_libraries(clguard_objects
  PUBLIC clguard_report absl::function_ref absl::inlined_vector)
