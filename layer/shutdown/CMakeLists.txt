add_library(clguard_shutdown STATIC
  abandoned_work.cc
  destructions.cc
  drain.cc
  free.cc
  gate.cc
  journal.cc
  sequence.cc
  user_events.cc)
target_link_libraries(clguard_shutdown PUBLIC clguard_objects absl::cleanup)
