// A DLL that goes on using OpenCL in its destructor, when Windows has killed
// every other thread.

#include <thread>

#include "layer/tools/scenarios/modules/modules.h"
#include "layer/tools/scenarios/programs/rig.h"

namespace clguard::scenarios {
namespace {

cl_event work = nullptr;
void* mapped = nullptr;
std::thread* worker = nullptr;
Action late_use = nullptr;

const Destructor kAtDetach{[] {
  if (late_use == nullptr) return;
  late_use();
  if (work != nullptr) CHECK(clReleaseEvent(work));
  LateRelease();
}};

void Query() {
  std::size_t size = 0;
  CHECK(
      clGetMemObjectInfo(rig.buffer, CL_MEM_SIZE, sizeof size, &size, nullptr));
  cl_context context = nullptr;
  CHECK(clGetCommandQueueInfo(rig.queue, CL_QUEUE_CONTEXT, sizeof context,
                              &context, nullptr));
  Expect(size == kBytes && context == rig.context, "a query was misanswered");
}

void Finish() {
  rig.Flush();
  CHECK(clFinish(rig.queue));
}

void Wait() {
  CHECK(clWaitForEvents(1, &work));
  cl_int status = CL_QUEUED;
  CHECK(clGetEventInfo(work, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status,
                       &status, nullptr));
  Expect(status == CL_COMPLETE, "a wait returned before its command had ended");
}

void Unmap() {
  CHECK(clEnqueueUnmapMemObject(rig.queue, rig.buffer, mapped, 0, nullptr,
                                nullptr));
}

// A driver that needs its threads cannot read any more, and may say so.
void Read() {
  cl_int items[kItems] = {};
  const cl_int status = clEnqueueReadBuffer(rig.queue, rig.buffer, CL_TRUE, 0,
                                            kBytes, items, 0, nullptr, nullptr);
  if (status == CL_INVALID_OPERATION) return;
  CHECK(status);
  Expect(AllEqual(items, kSlowValue), "a late read gave the wrong values");
}

void StartWorker() {
  worker = new std::thread([] {
    for (;; SleepFor(1)) clFinish(rig.queue);
  });
}

}  // namespace

void LibraryUsesAtDetach(LateUse use, InFlight in_flight) {
  rig.Open();
  if (use == LateUse::kUnmap || use == LateUse::kUnmapAndFinish) {
    mapped = CREATE(clEnqueueMapBuffer, rig.queue, rig.buffer, CL_TRUE,
                    CL_MAP_WRITE, 0, kBytes, 0, nullptr, nullptr);
  } else {
    work = rig.EnqueueSlow(in_flight == InFlight::kYes ? 300 : 1);
  }
  in_flight == InFlight::kYes ? rig.Flush() : Finish();
  if (use == LateUse::kJoin) StartWorker();
  constexpr Action kUses[] = {[] {},  Query,
                              Finish, Wait,
                              Unmap,  [] { Unmap(), Finish(); },
                              Read,   [] { worker->join(); }};
  late_use = kUses[static_cast<int>(use)];
}

}  // namespace clguard::scenarios
