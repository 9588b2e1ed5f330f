#include "layer/api/relay.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <mutex>
#include <type_traits>

#include "layer/api/call.h"
#include "layer/platform/os/process.h"
#include "layer/report/log.h"
#include "layer/shutdown/gate.h"

namespace clguard::api {
namespace {

// Two threads of which only one runs at a time. Each can ask the other to run
// something, also while it is answering such a request.
class Channel {
 public:
  enum Side { kCaller, kRelay };

  void Ask(Side from, absl::FunctionRef<void()> work) {
    Request request{work};
    Send(from, &request);
    Serve(from, request);
  }

  // Answers the other side until `awaited` is done.
  struct Request {
    absl::FunctionRef<void()> work;
    bool done = false;
  };
  void Serve(Side side, const Request& awaited) {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return awaited.done || inbox_[side]; });
      if (awaited.done) return;
      Request* const request = std::exchange(inbox_[side], nullptr);
      lock.unlock();
      request->work();
      lock.lock();
      request->done = true;
      changed_.notify_all();
    }
  }

 private:
  void Send(Side from, Request* request) {
    const std::lock_guard lock(mutex_);
    inbox_[from == kCaller ? kRelay : kCaller] = request;
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::array<Request*, 2> inbox_{};
};

constinit objects::Dispatch below{};
constinit thread_local Channel* as_caller = nullptr;
constinit thread_local Channel* as_relay = nullptr;
constinit std::int64_t relay_process = 0;

void RunOnLiveThread(absl::FunctionRef<void()> work) {
  // A forked child does not inherit the relay's thread.
  if (as_caller == nullptr || relay_process != platform::ProcessId()) {
    as_caller = nullptr;
    report::IgnoringOom([] {
      // The new thread's first call would need that lock for its thread_local.
      if (platform::HoldsLoaderLock()) return;
      auto* const channel = new Channel;
      if (platform::StartThread([channel] {
            as_relay = channel;
            channel->Serve(Channel::kRelay, {[] {}});
          })) {
        as_caller = channel;
        relay_process = platform::ProcessId();
      }
    });
  }
  as_caller != nullptr ? as_caller->Ask(Channel::kCaller, work) : work();
}

// Every handle of a loader's starts with its driver's table. A call with no
// handle goes to the first platform.
bool NeedsLiveThread(const void* handle) {
  const auto drivers = objects::Drivers();
  const auto driver =
      handle == nullptr
          ? drivers.begin()
          : std::ranges::find(
                drivers, *static_cast<const cl_icd_dispatch* const*>(handle),
                &objects::Driver::table);
  return driver != drivers.end() && driver->needs_live_thread;
}

const void* SubjectOf(auto... args) { return FirstHandle(args...); }

// clCreateContextFromType.
const void* SubjectOf(const cl_context_properties* properties, cl_device_type,
                      auto...) {
  for (; properties != nullptr && *properties != 0; properties += 2) {
    if (*properties == CL_CONTEXT_PLATFORM) {
      return reinterpret_cast<const void*>(properties[1]);
    }
  }
  return nullptr;
}

template <auto kMember, class R, class... A>
R CL_API_CALL Relayed(A... args) {
  const auto function = below.*kMember;
  if (!shutdown::IsExitingThread() || !NeedsLiveThread(SubjectOf(args...)))
    return function(args...);
  if constexpr (std::is_void_v<R>) {
    RunOnLiveThread([&] { function(args...); });
  } else {
    R result{};
    RunOnLiveThread([&] { result = function(args...); });
    return result;
  }
}

template <auto kMember, class R, class... A>
void Reroute(R(CL_API_CALL*& slot)(A...)) {
  if (slot != nullptr) slot = Relayed<kMember, R, A...>;
}

// A slot of another OS.
template <auto kMember>
void Reroute(void*& /*slot*/) {}

}  // namespace

void InstallRelay() {
  below = objects::next;
#define CLGUARD_ENTRY(name, ...) \
  Reroute<&cl_icd_dispatch::name>(objects::next.name);
#include "layer/api/entry_points.def"
#undef CLGUARD_ENTRY
  objects::own = objects::next;
}

void RunOnCallersThread(absl::FunctionRef<void()> work) {
  as_relay != nullptr ? as_relay->Ask(Channel::kRelay, work) : work();
}

}  // namespace clguard::api
