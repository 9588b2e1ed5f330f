// What the scenarios share that check both sides of a promise: that something
// has not happened yet, and then that it does.
//
// A check of "not yet" looks first, and asks afterwards whether the gate is
// still closed. So no delay can make it blame a right driver.

#ifndef CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_PROMISES_BENCH_H_
#define CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_PROMISES_BENCH_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "layer/tools/scenarios/programs/rig.h"

namespace clguard::scenarios {

// Declares a scenario that starts with `rig` created, and fails if any Promise
// was broken.
#define PROMISES(name) PROMISES_AT(name, __COUNTER__)
#define PROMISES_AT(name, id)                                        \
  void SCENARIO_PASTE(Body, id)();                                   \
  SCENARIO_AT(name, id) { CheckPromises(SCENARIO_PASTE(Body, id)); } \
  void SCENARIO_PASTE(Body, id)()

void CheckPromises(Action body);

// Reports `otherwise`, once, unless `kept`. The scenario goes on, so that one
// known fault does not hide the next. Baselines hold these texts: keep them
// stable, and free of numbers that vary. Returns `kept`.
bool Promise(bool kept, const std::string& otherwise);

// Gives the verdict now, with no clean-up and no exit handler.
[[noreturn]] void EndAtOnce();

// Names what is being tried, for the report of a crash or a hang.
void Step(const std::string& what);

// Polls for three seconds, or longer on a machine that is very busy.
[[nodiscard]] bool Eventually(const std::function<bool()>& happened);

// Sends commands through a queue of their own and waits for them. By then the
// driver has got round to whatever it wrongly took to be ready.
void LetDriverRun();

// The same, for a driver's thread that delivers callbacks.
void LetCallbacksRun();

void CheckQuery(cl_int error, cl_uint name);

// The answer to one of the clGet...Info calls.
template <typename Value, typename Query, typename Object>
Value Ask(Query query, Object object, cl_uint name) {
  Value value{};
  CheckQuery(query(object, name, sizeof value, &value, nullptr), name);
  return value;
}

template <typename Value>
Value AskDevice(cl_device_info name) {
  return Ask<Value>(clGetDeviceInfo, rig.device, name);
}

bool HasVersion(int version);
bool HasImages();
bool HasSvm();
bool HasOutOfOrderQueues();

// Ends the scenario as unsupported unless `has`.
void Needs(bool has, const char* what);

cl_int StatusOf(cl_event event);

inline bool HasStarted(cl_event event) {
  return StatusOf(event) < CL_SUBMITTED;
}

// For a command that is flushed. It ends the scenario if the command does not
// end, where a wait would hang.
void AwaitEnd(cl_event event, const std::string& command);

// An event that a call gives. It is released at the end of the scope.
class Event {
 public:
  Event() = default;
  explicit Event(cl_event event) : event_(event) {}
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() { Release(); }

  void Release();
  cl_event* Out() { return &event_; }
  // NOLINTNEXTLINE(google-explicit-constructor): it stands for the handle.
  operator cl_event() const { return event_; }

 private:
  cl_event event_ = nullptr;
};

using WaitList = std::vector<cl_event>;

inline cl_uint CountOf(const WaitList& list) {
  return static_cast<cl_uint>(list.size());
}
inline const cl_event* FirstOf(const WaitList& list) {
  return list.empty() ? nullptr : list.data();
}

void WaitFor(const WaitList& list);

// A marker, by whichever calls the device's version has.
void EnqueueMarker(cl_command_queue queue, const WaitList& list,
                   cl_event* event);

// An in-order queue, and an out-of-order one if the device has those.
std::vector<cl_command_queue> NewQueueOfEachMode();
cl_command_queue NewOutOfOrderQueue();

// A user event that holds work back. A driver may run work inside a flush, and
// would then wait for ever, so a gate that is left closed opens by itself.
class Gate {
 public:
  // `status` is what opening sets.
  explicit Gate(cl_int status = CL_COMPLETE);
  ~Gate();

  void Open();

  // Makes a call that must block until the gate opens, which another thread
  // does a moment later. Returns whether it did block.
  bool Blocks(const std::function<void()>& call);

  [[nodiscard]] bool IsClosed() const { return closed_; }
  // NOLINTNEXTLINE(google-explicit-constructor): it stands for the handle.
  operator cl_event() const { return event_; }

 private:
  void OpenWhenDue();

  const Event event_;
  const cl_int status_;
  std::atomic<bool> closed_ = true;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::chrono::steady_clock::time_point due_;
  bool meant_ = false;  // The scenario has set `due_`.
  std::thread opener_;
};

// Counts the calls of a destructor callback.
struct Deletions {
  void Watch(cl_mem memory);
  void Watch(cl_context context);

  // Waits for each object that is watched.
  [[nodiscard]] bool AllCome() const;

  std::atomic<int> count = 0;
  int watched = 0;
};

// An object that is never destroyed, for a callback that may come late.
template <typename T>
T& Lasting() {
  static auto& all = *new std::vector<T*>;
  return *all.emplace_back(new T());
}

}  // namespace clguard::scenarios

#endif  // CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_PROMISES_BENCH_H_
