// How drivers differ, as far as the layer must know. A trait applies only to
// that driver's objects.

#ifndef CLGUARD_LAYER_OBJECTS_TRAITS_H_
#define CLGUARD_LAYER_OBJECTS_TRAITS_H_

#include <cstdint>
#include <string_view>

namespace clguard::objects {

struct Traits {
  // When a command may start.
  enum class Starts : std::uint8_t { kUnknown, kAtOnce, kAtFlush };
  Starts starts = Starts::kUnknown;
  // When it is known to need its compiler, besides in a build.
  enum class Compiles : std::uint8_t { kUnknown, kAtFirstLaunch, kAtAnyLaunch };
  Compiles compiles = Compiles::kUnknown;
  // Its threads still use a queue's sub-device a moment after clFinish, with no
  // reference to it.
  bool uses_devices_late = false;
  // clFinish does not wait for commands that were flushed earlier.
  bool finish_returns_early = false;
  // A memory object's destructor callback does not wait for its commands.
  bool destructs_early = false;
  // A blocking write copies its source and returns, as OpenCL 1.2 allows.
  bool write_returns_early = false;
  // It frees the event of a failed command while still using it, unless someone
  // has a reference.
  bool frees_failed_events = false;
  // It crashes if a command fails twice while a marker before it is unfinished.
  bool marker_traps_failures = false;
  // A queue's last release is known to wait for its work, and so for any user
  // event. Another driver's may too.
  bool release_waits = false;
  // Has no threads: commands and callbacks run inside clFlush and the waits,
  // and nothing is safe from two threads at once. Those stop at a failed
  // command that is the queue's last.
  bool synchronous = false;
  // Keeps thread-local state that exit() destroys before any destructor runs.
  bool needs_live_thread = false;
  // It waits for its threads to start when its devices are first asked for, and
  // no command ends without them.
  bool needs_its_threads = false;
  // A build with options keeps nothing on arguments, unless they ask for that.
  bool hides_argument_info = false;
  // A function of the runtime that it opens before the layer starts, and that
  // the program may have loaded first.
  const char* runtime_export = nullptr;
};

struct TraitsRow {
  std::string_view platform;
  Traits traits;
};

inline constexpr TraitsRow kTraitsTable[] = {
    {"Portable Computing Language",
     {.starts = Traits::Starts::kAtOnce,
      .compiles = Traits::Compiles::kAtFirstLaunch,
      .uses_devices_late = true,
      .frees_failed_events = true,
      .needs_its_threads = true,
      .hides_argument_info = true}},
    {"rusticl",
     {.starts = Traits::Starts::kAtFlush,
      .compiles = Traits::Compiles::kAtAnyLaunch,
      .finish_returns_early = true,
      .destructs_early = true}},
    {"Clover", {.starts = Traits::Starts::kAtFlush}},
    {"Oclgrind",
     {.starts = Traits::Starts::kAtFlush,
      .release_waits = true,
      .synchronous = true,
      .needs_live_thread = true}},
    {"Intel(R) OpenCL",
     {.write_returns_early = true, .marker_traps_failures = true}},
    {"Intel(R) OpenCL HD Graphics", {.release_waits = true}},
    {"Intel(R) OpenCL Graphics", {.release_waits = true}},
    {"AMD Accelerated Parallel Processing", {.release_waits = true}},
    {"NVIDIA CUDA", {.runtime_export = "cuInit"}},
    {"clvk", {.runtime_export = "vk_icdGetInstanceProcAddr"}},
};

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_TRAITS_H_
