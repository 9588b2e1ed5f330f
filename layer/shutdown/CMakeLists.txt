add_library(clguard_shutdown STATIC
  arming.cc
  await_queue.cc
  destructions.cc
  drain.cc
  fork.cc
  fork_watch.cc
  free.cc
  gate.cc
  steps.cc
  late_calls.cc
  left_work.cc
  loader_lock.cc
  harm.cc
  on_request.cc
  sequence.cc
  user_events.cc
  watchdog.cc)
target_link_libraries(clguard_shutdown PUBLIC clguard_timeline absl::cleanup)
