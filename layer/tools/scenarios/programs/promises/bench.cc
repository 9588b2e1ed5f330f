#include "layer/tools/scenarios/programs/promises/bench.h"

#include <cstdio>
#include <cstdlib>
#include <set>

#include "layer/tools/scenarios/protocol.h"

namespace clguard::scenarios {
namespace {

std::set<std::string> broken_promises;

// How many gates have had to open by themselves.
std::atomic<int> stalls = 0;

void Conclude() {
  if (!broken_promises.empty()) std::_Exit(kWrongResultStatus);
  Say(kKeptLine);
}

void RoundTrip(cl_event* event) {
  static cl_command_queue queue = rig.NewQueue();
  static cl_mem buffer = rig.NewBuffer();
  static const cl_int value = 0;
  CHECK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof value, &value,
                             0, nullptr, event));
  CHECK(clFinish(queue));
}

template <typename Handle>
void CL_CALLBACK CountDeletion(Handle, void* deletions) {
  ++static_cast<Deletions*>(deletions)->count;
}

}  // namespace

void CheckPromises(Action body) {
  rig.Create();
  body();
  Conclude();
}

bool Promise(bool kept, const std::string& otherwise) {
  if (!kept && broken_promises.insert(otherwise).second) Say(otherwise.c_str());
  return kept;
}

void EndAtOnce() {
  Conclude();
  std::_Exit(0);
}

void Step(const std::string& what) {
  std::fprintf(stderr, "%s%s\n", kStepPrefix, what.c_str());
  std::fflush(stderr);
}

bool Eventually(const std::function<bool()>& happened) {
  // What has not come once is unlikely to come for the next command either.
  static bool is_patient = true;
  // A busy machine stretches the polls, but must not stretch them into a hang.
  const double deadline = NowInMilliseconds() + (is_patient ? 3000 : 30);
  const int fewest_polls = is_patient ? 300 : 30;
  for (int i = 0; i < fewest_polls || NowInMilliseconds() < deadline; ++i) {
    if (happened()) return true;
    std::this_thread::sleep_for(std::chrono::microseconds(i < 20 ? 50 : 1000));
  }
  is_patient = false;
  return happened();
}

void LetDriverRun() {
  for (int i = 0; i < 3; ++i) RoundTrip(nullptr);
}

void LetCallbacksRun() {
  static std::atomic<int> calls = 0;
  const int before = calls;
  LetDriverRun();
  const Event event(rig.NewUserEvent());
  CHECK(clSetEventCallback(
      event, CL_COMPLETE, [](cl_event, cl_int, void*) { ++calls; }, nullptr));
  CHECK(clSetUserEventStatus(event, CL_COMPLETE));
  Promise(Eventually([before] { return calls > before; }),
          "a user event's callback never came");
}

void CheckQuery(cl_int error, cl_uint name) {
  if (error == CL_SUCCESS) return;
  char call[32];
  std::snprintf(call, sizeof call, "the query 0x%04X", name);
  CheckCall(error, call);
}

bool HasVersion(int version) {
  static const int own = VersionOf(rig.device);
  return own >= version;
}

bool HasImages() {
  return HasVersion(120) && AskDevice<cl_bool>(CL_DEVICE_IMAGE_SUPPORT);
}

bool HasSvm() {
  return HasVersion(200) &&
         AskDevice<cl_bitfield>(CL_DEVICE_SVM_CAPABILITIES) != 0;
}

bool HasOutOfOrderQueues() {
  return (AskDevice<cl_bitfield>(CL_DEVICE_QUEUE_PROPERTIES) &
          CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0;
}

void Needs(bool has, const char* what) {
  if (!has) Unsupported(("the device lacks " + std::string(what)).c_str());
}

cl_int StatusOf(cl_event event) {
  return Ask<cl_int>(clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS);
}

void AwaitEnd(cl_event event, const std::string& command) {
  if (!Promise(Eventually([event] { return StatusOf(event) <= CL_COMPLETE; }),
               command + " never ended although it was flushed and free to")) {
    EndAtOnce();
  }
}

void Event::Release() {
  if (event_ != nullptr) CHECK(clReleaseEvent(event_));
  event_ = nullptr;
}

void WaitFor(const WaitList& list) {
  CHECK(clWaitForEvents(CountOf(list), FirstOf(list)));
}

void EnqueueMarker(cl_command_queue queue, const WaitList& list,
                   cl_event* event) {
  if (HasVersion(120)) {
    CHECK(clEnqueueMarkerWithWaitList(queue, CountOf(list), FirstOf(list),
                                      event));
    return;
  }
  if (!list.empty()) {
    CHECK(clEnqueueWaitForEvents(queue, CountOf(list), FirstOf(list)));
  }
  if (event != nullptr) CHECK(clEnqueueMarker(queue, event));
}

std::vector<cl_command_queue> NewQueueOfEachMode() {
  // rig.NewQueue makes the older call.
  std::vector<cl_command_queue> queues = {
      HasVersion(200)
          ? CREATE(clCreateCommandQueueWithProperties, rig.context, rig.device,
                   nullptr)
          : CREATE(clCreateCommandQueue, rig.context, rig.device, 0)};
  if (HasOutOfOrderQueues()) queues.push_back(NewOutOfOrderQueue());
  return queues;
}

cl_command_queue NewOutOfOrderQueue() {
  Needs(HasOutOfOrderQueues(), "out-of-order queues");
  return CREATE(clCreateCommandQueue, rig.context, rig.device,
                CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
}

Gate::Gate(cl_int status)
    : event_(rig.NewUserEvent()),
      status_(status),
      // A driver that has stalled twice will do so at every gate.
      due_(std::chrono::steady_clock::now() +
           std::chrono::milliseconds(stalls < 2 ? 700 : 2)),
      opener_(&Gate::OpenWhenDue, this) {}

Gate::~Gate() {
  Open();
  if (opener_.joinable()) opener_.join();
}

void Gate::OpenWhenDue() {
  std::unique_lock hold(mutex_);
  while (closed_ && std::chrono::steady_clock::now() < due_) {
    changed_.wait_until(hold, due_);
  }
  if (!closed_.exchange(false)) return;
  if (!meant_) ++stalls;
  hold.unlock();
  CHECK(clSetUserEventStatus(event_, status_));
}

void Gate::Open() {
  std::unique_lock hold(mutex_);
  const bool is_first = closed_.exchange(false);
  hold.unlock();
  changed_.notify_one();
  if (is_first) {
    CHECK(clSetUserEventStatus(event_, status_));
  } else if (opener_.joinable()) {
    opener_.join();
  }
}

bool Gate::Blocks(const std::function<void()>& call) {
  {
    const std::lock_guard hold(mutex_);
    due_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(4);
    meant_ = true;
  }
  changed_.notify_one();
  call();
  const bool blocked = !closed_;
  Open();
  return blocked;
}

bool Deletions::AllCome() const {
  return Eventually([this] { return count >= watched; });
}

void Deletions::Watch(cl_mem memory) {
  ++watched;
  CHECK(clSetMemObjectDestructorCallback(memory, CountDeletion<cl_mem>, this));
}

void Deletions::Watch(cl_context context) {
  ++watched;
  CHECK(
      clSetContextDestructorCallback(context, CountDeletion<cl_context>, this));
}

}  // namespace clguard::scenarios
