// What the recorder knows of the program's objects, and the lock that guards
// it.

#ifndef CLGUARD_LAYER_TOOLS_SCRIPTS_RECORDER_STATE_H_
#define CLGUARD_LAYER_TOOLS_SCRIPTS_RECORDER_STATE_H_

#include <CL/cl.h>

#include <array>
#include <functional>
#include <map>
#include <set>

#include "layer/tools/scripts/recorder/timeline.h"

namespace clguard::scripts {

// An object stays known after its release, so that a stale use is recorded.
struct Known {
  Object object;
  std::int64_t count = 1;
  std::uint64_t bytes = 0;
  std::uint32_t root = 0;  // The memory object that it lies in.
  std::uint64_t handle = 0;
  Object first_device = kRootDevice;  // A context's.
  // Its callbacks may use it after the program's last release.
  bool has_callback = false;
  // A program that is being built, or an event whose end was not recorded.
  bool is_pending = false;

  std::array<std::uint64_t, 2> sides = {1, 1};  // An image's, in the script.
  // A buffer's, by the pointer that the program got.
  struct Mapping {
    std::uint64_t offset;
    bool writes;
  };
  std::multimap<std::uint64_t, Mapping> mappings = {};

  // A kernel's. Each memory argument gets the next index of the stand-in's.
  struct Argument {
    std::uint64_t index = 0;  // 0 if it has none.
    std::uint64_t handle = 0;
    std::optional<Object> bound = {};
  };
  std::map<cl_uint, Argument> arguments = {};
  std::uint64_t used_indices = 0;
  bool was_launched = false;
  std::uint64_t microseconds = 10'000;  // Until one launch has been timed.
};

struct RecorderState {
  explicit RecorderState(const entry::Recording& recording)
      : host(recording), timeline(host) {}

  void Remember(std::uint64_t handle, Known object);
  // Null if the script has no such object.
  Known* Find(std::uint64_t handle);
  Known* FindSvm(std::uint64_t pointer);  // Also by an address within it.

  // Records a flush of each queue that needs one. The driver has shown that it
  // runs commands without, and another might not.
  void AddFlushes();

  const entry::Recording host;
  Timeline timeline;
  std::map<std::uint64_t, Known> known;  // By handle.
  std::set<std::uint32_t> unflushed;     // Queues.
  std::uint32_t written_maps = 0;

  struct Launch {
    std::uint64_t kernel;
    std::uint64_t queue;
    Timeline::Clock::time_point enqueued = Timeline::Clock::now();
    Timeline::Clock::time_point running = {};
  };
  std::map<Log::Ticket, Launch> launches;  // Unfinished.
  std::map<std::uint64_t, Timeline::Clock::time_point> idle_since;  // By queue.
};

// Call it before the rest. Later calls change nothing.
void StartRecording(const entry::Recording& host);
const entry::Recording& Host();

// Runs `work` under the recorder's lock, unless recording has stopped. If it
// throws, recording stops with a warning.
void WithState(const std::function<void(RecorderState&)>& work);

// Has the timeline learn when exit passes the present point of its handlers.
void MarkExitOrder(RecorderState& state);

// These set a callback of the recorder's, which the layer does not see. The
// program's own are not wrapped, since the layer goes by where they point.
void TimeLaunch(cl_event event, Log::Ticket ticket);
void RecordCompletion(cl_event event);

}  // namespace clguard::scripts

#endif  // CLGUARD_LAYER_TOOLS_SCRIPTS_RECORDER_STATE_H_
