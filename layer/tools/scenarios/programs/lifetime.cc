// Correct programs that rely on the specification's guarantees about how long
// objects live.

#include <cinttypes>
#include <cstdint>
#include <cstdio>

#include "layer/tools/scenarios/programs/os.h"
#include "layer/tools/scenarios/programs/rig.h"

namespace clguard::scenarios {
namespace {

// Each destructor callback appends its digit.
std::atomic<int> destroyed = 0;
std::atomic<int> destructor_calls = 0;

template <typename Handle>
void CL_CALLBACK NoteDestroyed(Handle, void* digit) {
  destroyed =
      destroyed * 10 + static_cast<int>(reinterpret_cast<std::intptr_t>(digit));
  ++destructor_calls;
}

void* Digit(std::intptr_t digit) { return reinterpret_cast<void*>(digit); }

void Watch(cl_mem buffer, int digit = 1) {
  CHECK(clSetMemObjectDestructorCallback(buffer, NoteDestroyed<cl_mem>,
                                         Digit(digit)));
}

void Watch(cl_context context, int digit = 1) {
  CHECK(clSetContextDestructorCallback(context, NoteDestroyed<cl_context>,
                                       Digit(digit)));
}

void ExpectDestructorCalls(int count) {
  Expect(Reaches(destructor_calls, count), "a destructor callback never ran");
  SleepFor(50);  // Time for one too many.
  Expect(destructor_calls == count, "a destructor callback ran too often");
}

void RequireVersion(int version, const char* otherwise) {
  if (VersionOf(SelectedDevice()) < version) Unsupported(otherwise);
}

// A child keeps its parent.

SCENARIO("children-keep-context") {
  rig.Open();
  if (VersionOf(rig.device) >= 300) Watch(rig.context);
  CHECK(clReleaseContext(rig.context));
  rig.Compute();
  Expect(destructor_calls == 0, "the context was deleted before its children");
  rig.ReleaseChildren();
  Say("kept");
}

SCENARIO("kernel-keeps-program") {
  rig.Create();
  CHECK(clReleaseProgram(rig.program));
  rig.Compute();
  CHECK(clReleaseKernel(rig.fill));
  CHECK(clReleaseKernel(rig.slow_fill));
  Say("kept");
}

SCENARIO("sub-buffer-keeps-buffer") {
  rig.Open();
  cl_mem parent = rig.buffer;
  Watch(parent);
  const cl_buffer_region whole = {0, kBytes};
  rig.buffer = CREATE(clCreateSubBuffer, parent, CL_MEM_READ_WRITE,
                      CL_BUFFER_CREATE_TYPE_REGION, &whole);
  CHECK(clReleaseMemObject(parent));
  rig.Compute();
  Expect(destructor_calls == 0, "the buffer was deleted before its sub-buffer");
  rig.Release();
  ExpectDestructorCalls(1);
  Say("kept");
}

void ComputeOnReleasedSubDevice() {
  rig.Create(NewSubDevice());
  CHECK(clReleaseDevice(rig.device));
  rig.Compute();
  Say("kept");
}

SCENARIO("queue-keeps-sub-device") { ComputeOnReleasedSubDevice(); }

// A driver's thread may hold the queue for a moment after the last wait, so the
// queue may be the last to go. Here it is certain to be.
SCENARIO("sub-device-goes-with-queue") {
  ComputeOnReleasedSubDevice();
  CHECK(clReleaseContext(rig.context));
  rig.ReleaseChildren();
  SleepFor(50);
}

// Releasing a queue flushes it.

void ExpectReleaseToFlush() {
  cl_event event = nullptr;
  rig.EnqueueFill(1, nullptr, &event);
  CHECK(clReleaseCommandQueue(rig.queue));
  // Waiting for the event would flush the queue; asking for its status does
  // not.
  const double deadline = NowInMilliseconds() + 3000;
  cl_int status = CL_QUEUED;
  while (status > CL_COMPLETE && NowInMilliseconds() < deadline) {
    SleepFor(1);
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS,
                         sizeof status, &status, nullptr));
  }
  Expect(status == CL_COMPLETE, "the released queue's command did not run");
  CHECK(clWaitForEvents(1, &event));
  Say("flushed");
}

SCENARIO("release-flushes-queue") {
  rig.Open();
  ExpectReleaseToFlush();
}

SCENARIO("release-flushes-retained-queue") {
  rig.Open();
  CHECK(clRetainCommandQueue(rig.queue));
  ExpectReleaseToFlush();
}

// Destructor callbacks.

SCENARIO("destructor-callback-runs-once") {
  rig.Open();
  Watch(rig.buffer);
  CHECK(clRetainMemObject(rig.buffer));
  CHECK(clReleaseMemObject(rig.buffer));
  Expect(destructor_calls == 0, "a destructor callback ran too early");
  rig.Release();
  ExpectDestructorCalls(1);
  Say("destroyed");
}

SCENARIO("kernel-does-not-keep-argument") {
  rig.Create();
  Watch(rig.buffer);
  CHECK(clReleaseMemObject(rig.buffer));
  ExpectDestructorCalls(1);
  Say("destroyed");
}

template <typename Handle>
void ExpectReverseOrder(Handle handle) {
  for (const int digit : {1, 2, 3}) Watch(handle, digit);
  rig.Release();
  ExpectDestructorCalls(3);
  Expect(destroyed == 321, "destructor callbacks ran in the wrong order");
  Say("destroyed");
}

SCENARIO("buffer-destructor-order") {
  rig.Create();
  ExpectReverseOrder(rig.buffer);
}

SCENARIO("context-destructor-order") {
  RequireVersion(300, "context destructor callbacks need OpenCL 3.0");
  rig.Create();
  ExpectReverseOrder(rig.context);
}

// Root devices.

cl_uint ReferenceCount(cl_device_id device) {
  cl_uint count = 0;
  CHECK(clGetDeviceInfo(device, CL_DEVICE_REFERENCE_COUNT, sizeof count, &count,
                        nullptr));
  return count;
}

SCENARIO("root-device-is-not-counted") {
  RequireVersion(120, "clReleaseDevice needs OpenCL 1.2");
  cl_device_id root = SelectedDevice();
  const cl_uint before = ReferenceCount(root);
  CHECK(clRetainDevice(root));
  Expect(ReferenceCount(root) == before, "a retain changed the count");
  for (int i = 0; i < 100; ++i) CHECK(clReleaseDevice(root));
  Expect(ReferenceCount(root) == before, "a release changed the count");
  rig.Open(root);
  Say("kept");
}

// A released object outlives the commands that use it.

SCENARIO("command-keeps-buffer") {
  rig.Open();
  cl_mem copy = rig.NewBuffer();
  CHECK(clReleaseEvent(rig.EnqueueSlow()));
  CHECK(clEnqueueCopyBuffer(rig.queue, rig.buffer, copy, 0, 0, kBytes, 0,
                            nullptr, nullptr));
  CHECK(clReleaseMemObject(rig.buffer));
  rig.ExpectFilled(copy, kSlowValue);
  Say("kept");
}

SCENARIO("command-keeps-kernel") {
  rig.Open();
  CHECK(clReleaseEvent(rig.EnqueueSlow()));
  rig.EnqueueFill(3);
  CHECK(clReleaseKernel(rig.slow_fill));
  CHECK(clReleaseKernel(rig.fill));
  CHECK(clReleaseProgram(rig.program));
  rig.ExpectFilled(rig.buffer, 3);
  Say("kept");
}

SCENARIO("command-keeps-queue") {
  rig.Open();
  cl_event slow = rig.EnqueueSlow();
  CHECK(clReleaseCommandQueue(rig.queue));
  CHECK(clWaitForEvents(1, &slow));
  rig.queue = rig.NewQueue();
  rig.ExpectFilled(rig.buffer, kSlowValue);
  Say("kept");
}

std::atomic<int> event_callbacks = 0;

void CL_CALLBACK CountEvent(cl_event, cl_int, void*) { ++event_callbacks; }

SCENARIO("command-keeps-event") {
  rig.Open();
  OnComplete(rig.EnqueueSlow(), CountEvent);
  rig.ExpectFilled(rig.buffer, kSlowValue);
  Expect(Reaches(event_callbacks, 1), "the released event never called back");
  Say("kept");
}

// Deleted objects give back what they held.

// Stops early on a driver that would need minutes: rusticl sets up a whole
// graphics context for each queue.
int Repeat(Action cycle, int times) {
  constexpr int kFewest = 300;
  const double deadline = NowInMilliseconds() + 0.4 * times;
  int done = 0;
  while (done < times && (done < kFewest || NowInMilliseconds() < deadline)) {
    cycle();
    ++done;
  }
  return done;
}

// Memory is measured from after a warm-up, which fills pools and caches.
Usage GrowthOver(Action cycle) {
  cycle();
  const std::int64_t threads = CurrentUsage().threads;
  Repeat(cycle, 2000);
  const std::int64_t resident_kib = CurrentUsage().resident_kib;
  const int cycles = Repeat(cycle, 10'000);
  const Usage after = CurrentUsage();
  const Usage growth = {.resident_kib = after.resident_kib - resident_kib,
                        .threads = after.threads - threads};
  std::fprintf(stderr,
               "%d cycles added %" PRId64 " KiB and %" PRId64 " threads\n",
               cycles, growth.resident_kib, growth.threads);
  return growth;
}

void ExpectSteady(const Usage& growth) {
  // Allowances for a heap's fragmentation, and for threads that are still
  // ending.
  Expect(growth.resident_kib < 4096, "memory grew by more than 4 MiB");
  Expect(growth.threads <= 16, "the number of threads grew");
  Say("steady");
}

SCENARIO("object-cycles-do-not-grow") {
  rig.Open();
  ExpectSteady(GrowthOver([] {
    cl_int contents[1024] = {1};
    CHECK(clReleaseMemObject(CREATE(clCreateBuffer, rig.context,
                                    CL_MEM_COPY_HOST_PTR, sizeof contents,
                                    contents)));
    CHECK(clReleaseKernel(CREATE(clCreateKernel, rig.program, "fill")));
    CHECK(clReleaseProgram(rig.NewProgram()));
    cl_event event = rig.NewUserEvent();
    CHECK(clSetUserEventStatus(event, CL_COMPLETE));
    CHECK(clReleaseEvent(event));
  }));
}

SCENARIO("queue-cycles-do-not-grow") {
  rig.Open();
  ExpectSteady(
      GrowthOver([] { CHECK(clReleaseCommandQueue(rig.NewQueue())); }));
}

}  // namespace
}  // namespace clguard::scenarios
