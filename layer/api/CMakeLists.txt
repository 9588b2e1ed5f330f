add_library(clguard_api STATIC
  allocation_rules.cc
  callback_rules.cc
  callbacks.cc
  command_aspects.cc
  command_buffer_rules.cc
  context_errors.cc
  count_rules.cc
  create_rules.cc
  dispatch.cc
  enqueue_rules.cc
  extensions.cc
  handle_checks.cc
  host_frees.cc
  journal_objects.cc
  journal_seat.cc
  journal_table.cc
  kernel_rules.cc
  plugins.cc
  query_rules.cc
  relay.cc
  validation.cc
  wait_rules.cc)
target_link_libraries(clguard_api PUBLIC clguard_checks)
