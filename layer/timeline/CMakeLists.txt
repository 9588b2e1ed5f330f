add_library(clguard_timeline STATIC
  callbacks.cc
  command.cc
  events.cc
  host_uses.cc
  late_hold.cc
  queue.cc
  timeline.cc)
target_link_libraries(clguard_timeline PUBLIC clguard_objects)
