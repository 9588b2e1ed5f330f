// An object is deleted when the last thing that needs it has gone: no sooner,
// and no later.

#include <deque>

#include "layer/tools/scenarios/programs/promises/commands.h"
#include "layer/tools/scenarios/programs/promises/listener.h"
#include "layer/tools/scenarios/programs/promises/objects.h"

namespace clguard::scenarios {
namespace {

// A driver may delete on a thread of its own. Once this has been through it, so
// has whatever was released before.
void LetDeletionsRun() {
  auto& deletions = Lasting<Deletions>();
  cl_mem buffer = rig.NewBuffer();
  deletions.Watch(buffer);
  CHECK(clReleaseMemObject(buffer));
  Promise(deletions.AllCome(), "a buffer's destructor callback never came");
}

// Null if the kind has no destructor callbacks.
Deletions* WatchIfPossible(const ObjectKind& kind, void* object) {
  const bool is_context = kind.name.starts_with("a context") && HasVersion(300);
  if (!kind.is_memory && !is_context) return nullptr;
  auto& deletions = Lasting<Deletions>();
  if (is_context) {
    deletions.Watch(static_cast<cl_context>(object));
  } else {
    deletions.Watch(static_cast<cl_mem>(object));
  }
  return &deletions;
}

PROMISES("retains-and-releases-are-counted") {
  constexpr cl_uint kRetains = 300;  // More than a byte holds.
  for (const ObjectKind& kind : ObjectKinds()) {
    Step(kind.name);
    void* const object = kind.create();
    const Deletions* deletions = WatchIfPossible(kind, object);
    // Nothing else uses it, so its count cannot be stale.
    const cl_uint first = kind.count(object);
    for (cl_uint i = 0; i < kRetains; ++i) kind.retain(object);
    if (!Promise(kind.count(object) == first + kRetains,
                 "a retain of " + kind.name + " did not add one")) {
      continue;
    }
    for (cl_uint i = 0; i < kRetains; ++i) kind.release(object);
    Promise(kind.count(object) == first,
            "a release of " + kind.name + " did not take one");
    LetDeletionsRun();
    Promise(deletions == nullptr || deletions->count == 0,
            kind.name + " was deleted before its last release");
    kind.release(object);
    Promise(deletions == nullptr || deletions->AllCome(),
            kind.name + " was not deleted after its last release");
  }
}

PROMISES("queries-do-not-retain") {
  const auto counts = [] {
    return std::array{
        Ask<cl_uint>(clGetContextInfo, rig.context, CL_CONTEXT_REFERENCE_COUNT),
        Ask<cl_uint>(clGetProgramInfo, rig.program, CL_PROGRAM_REFERENCE_COUNT),
        Ask<cl_uint>(clGetMemObjectInfo, rig.buffer, CL_MEM_REFERENCE_COUNT),
        Ask<cl_uint>(clGetCommandQueueInfo, rig.queue,
                     CL_QUEUE_REFERENCE_COUNT)};
  };
  const cl_buffer_region region = {0, kBytes};
  cl_mem part = CREATE(clCreateSubBuffer, rig.buffer, 0,
                       CL_BUFFER_CREATE_TYPE_REGION, &region);
  Event event;
  EnqueueMarker(rig.queue, {}, event.Out());
  CHECK(clFinish(rig.queue));
  const auto expect = [&](const std::string& name, void* answer, auto query,
                          auto object, cl_uint what) {
    // The driver's own references may still come and go, but not so many.
    constexpr cl_uint kAsks = 20;
    const auto before = counts();
    for (cl_uint i = 0; i < kAsks; ++i) {
      Promise(Ask<void*>(query, object, what) == answer,
              name + " gave another object");
    }
    const auto after = counts();
    for (std::size_t i = 0; i < after.size(); ++i) {
      Promise(after[i] < before[i] + kAsks / 2, name + " retained its answer");
    }
  };
#define EXPECT_QUERY(answer, query, object, what) \
  expect(#what, answer, query, object, what)
  EXPECT_QUERY(rig.context, clGetCommandQueueInfo, rig.queue, CL_QUEUE_CONTEXT);
  EXPECT_QUERY(rig.context, clGetMemObjectInfo, rig.buffer, CL_MEM_CONTEXT);
  EXPECT_QUERY(rig.buffer, clGetMemObjectInfo, part,
               CL_MEM_ASSOCIATED_MEMOBJECT);
  EXPECT_QUERY(rig.context, clGetProgramInfo, rig.program, CL_PROGRAM_CONTEXT);
  EXPECT_QUERY(rig.context, clGetKernelInfo, rig.fill, CL_KERNEL_CONTEXT);
  EXPECT_QUERY(rig.program, clGetKernelInfo, rig.fill, CL_KERNEL_PROGRAM);
  EXPECT_QUERY(rig.context, clGetEventInfo, cl_event{event}, CL_EVENT_CONTEXT);
  EXPECT_QUERY(rig.queue, clGetEventInfo, cl_event{event},
               CL_EVENT_COMMAND_QUEUE);
#undef EXPECT_QUERY
}

// Notes which object each of its callbacks was given, and in what order.
struct Epitaph {
  static void CL_CALLBACK Write(cl_mem memory, void* data) {
    static std::atomic<int> clock = 0;
    auto& epitaph = *static_cast<Epitaph*>(data);
    epitaph.given = memory;
    epitaph.time = ++clock;
    ++epitaph.calls;
  }

  static const Epitaph& Of(cl_mem memory) {
    auto& epitaph = Lasting<Epitaph>();
    CHECK(clSetMemObjectDestructorCallback(memory, Write, &epitaph));
    return epitaph;
  }

  [[nodiscard]] bool Comes() const {
    return Eventually([this] { return calls != 0; });
  }

  std::atomic<cl_mem> given = nullptr;
  std::atomic<int> time = 0;
  std::atomic<int> calls = 0;
};

PROMISES("every-memory-object-calls-back") {
  for (const ObjectKind& kind : ObjectKinds()) {
    if (!kind.is_memory) continue;
    Step(kind.name);
    const std::string name = "a destructor callback of " + kind.name;
    auto* const memory = static_cast<cl_mem>(kind.create());
    std::vector<const Epitaph*> epitaphs(40);
    for (const Epitaph*& it : epitaphs) it = &Epitaph::Of(memory);
    auto& twice = Lasting<Deletions>();
    twice.Watch(memory);
    twice.Watch(memory);
    kind.release(memory);
    if (!Promise(std::ranges::all_of(epitaphs, &Epitaph::Comes),
                 name + " never came")) {
      continue;
    }
    Promise(twice.AllCome(), name + " that was set twice came once");
    LetDeletionsRun();
    for (std::size_t i = 0; i < epitaphs.size(); ++i) {
      Promise(epitaphs[i]->calls == 1, name + " came twice");
      Promise(epitaphs[i]->given == memory, name + " was given another object");
      Promise(i == 0 || epitaphs[i]->time < epitaphs[i - 1]->time,
              name + " did not come in reverse order");
    }
  }
}

void ExpectViewsToKeepParent(const std::string& name,
                             const std::function<cl_mem(cl_mem)>& new_view) {
  for (const bool oldest_first : {true, false}) {
    cl_mem parent = rig.NewBuffer();
    const Epitaph& of_parent = Epitaph::Of(parent);
    const cl_mem views[] = {new_view(parent), new_view(parent)};
    // One that comes and goes takes nothing with it.
    CHECK(clReleaseMemObject(new_view(parent)));
    CHECK(clReleaseMemObject(parent));
    for (cl_mem view : {views[!oldest_first], views[oldest_first]}) {
      LetDeletionsRun();
      if (!Promise(of_parent.calls == 0,
                   "a buffer was deleted before " + name)) {
        EndAtOnce();
      }
      const Epitaph& of_view = Epitaph::Of(view);
      CHECK(clReleaseMemObject(view));
      Promise(of_view.Comes(), name + " was never deleted");
    }
    Promise(of_parent.Comes(), "a buffer was not deleted after " + name);
  }
}

PROMISES("buffer-goes-with-last-sub-buffer") {
  ExpectViewsToKeepParent("its sub-buffer", [](cl_mem parent) {
    const cl_buffer_region region = {0, kBytes};
    return CREATE(clCreateSubBuffer, parent, 0, CL_BUFFER_CREATE_TYPE_REGION,
                  &region);
  });
}

PROMISES("buffer-goes-with-last-image") {
  Needs(HasImages(), "images");
  ExpectViewsToKeepParent("an image made from it", [](cl_mem parent) {
    cl_image_desc shape = {};
    shape.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER;
    shape.image_width = kItems;
    shape.buffer = parent;
    return CREATE(clCreateImage, rig.context, CL_MEM_READ_WRITE, &kImageFormat,
                  &shape, nullptr);
  });
}

PROMISES("context-goes-with-last-child") {
  Needs(HasVersion(300), "OpenCL 3.0");
  const Rig outer = rig;
  for (const ObjectKind& kind : ObjectKinds()) {
    if (!kind.is_in_context) continue;
    Step(kind.name);
    rig.context =
        CREATE(clCreateContext, nullptr, 1, &rig.device, nullptr, nullptr);
    auto& deletions = Lasting<Deletions>();
    deletions.Watch(rig.context);
    const bool is_kernel = kind.name.starts_with("a kernel");
    if (is_kernel) rig.program = rig.NewBuiltProgram();
    void* const child = kind.create();
    if (is_kernel) CHECK(clReleaseProgram(rig.program));
    CHECK(clReleaseContext(rig.context));
    rig = outer;
    LetDeletionsRun();
    if (!Promise(deletions.count == 0,
                 "a context was deleted before " + kind.name + " in it")) {
      continue;
    }
    kind.release(child);
    Promise(deletions.AllCome(),
            "a context was not deleted after " + kind.name + " in it");
    LetDeletionsRun();
    Promise(deletions.count <= 1, "a context's destructor callback came twice");
  }
}

// A reference to anything that is never dropped keeps the context too.
PROMISES("commands-let-go-of-their-objects") {
  auto& of_context = Lasting<Deletions>();
  if (HasVersion(300)) of_context.Watch(rig.context);
  const std::vector<cl_command_queue> queues = NewQueueOfEachMode();
  bool all_went = true;
  for (const Kind& kind : Kinds()) {
    for (const bool has_events : {false, true}) {
      const Deletions* deletions = nullptr;
      {
        Subject subject(kind);
        deletions = &subject.WatchMemory();
        cl_command_queue queue = has_events ? queues.back() : queues.front();
        Gate gate;
        Event fed;
        Event event;
        if (has_events) {
          subject.Feed(queue, {gate}, fed.Out());
          subject.Enqueue(queue, {gate, fed}, event.Out());
          Listener::On(event, CL_COMPLETE);
        } else {
          subject.Enqueue(queue, {}, nullptr);
        }
        gate.Open();
        CHECK(clFinish(queue));
        LetDeletionsRun();
        if (!Promise(deletions->count == 0,
                     kind.name + " dropped a reference of the program's")) {
          EndAtOnce();
        }
      }
      all_went &= Promise(deletions->AllCome(),
                          kind.name + " kept its memory objects for good");
    }
  }
  Step("releasing everything");
  for (cl_command_queue queue : queues) CHECK(clReleaseCommandQueue(queue));
  rig.Release();
  Promise(!HasVersion(300) || !all_went || of_context.AllCome(),
          "a context was not deleted after its commands and objects");
}

// The specification forbids releasing these objects while a command waits for a
// user event. So a slow kernel holds the commands back.
PROMISES("commands-keep-their-objects") {
  std::deque<Subject> subjects;
  std::vector<const Deletions*> watched;
  for (const Kind& kind : Kinds()) {
    // A mapped object may not be released.
    if (kind.effect == Effect::kMap || kind.to == Place::kSvm) continue;
    watched.push_back(&subjects.emplace_back(kind).WatchMemory());
  }
  Step("releasing the objects of commands that have not run");
  const Event slow(rig.EnqueueSlow(120));
  std::deque<Event> events(subjects.size());
  for (std::size_t i = 0; i < subjects.size(); ++i) {
    subjects[i].Enqueue(rig.queue, {}, events[i].Out());
  }
  for (Subject& subject : subjects) {
    subject.ReleaseKernel();
    subject.source.Release();
    subject.target.Release();
  }
  CHECK(clReleaseCommandQueue(rig.queue));
  bool kept = true;
  for (bool is_held = true; is_held && kept; SleepFor(1)) {
    for (std::size_t i = 0; i < subjects.size(); ++i) {
      const bool deleted = watched[i]->count != 0;
      is_held = StatusOf(slow) > CL_COMPLETE;
      kept &= Promise(!deleted || !is_held,
                      "a memory object was deleted before the " +
                          subjects[i].kind.name + " that uses it had run");
    }
    // Only a wait runs the work on some drivers.
    if (StatusOf(slow) == CL_QUEUED) WaitFor({slow});
  }
  if (!kept) EndAtOnce();
  for (std::size_t i = 0; i < subjects.size(); ++i) {
    const std::string& name = subjects[i].kind.name;
    AwaitEnd(events[i], name + " on a released queue");
    WaitFor({events[i]});
    Promise(!subjects[i].EndsOnHost() || subjects[i].HasRightResult(),
            name + " gave wrong data from a released object");
  }
  events.clear();
  for (std::size_t i = 0; i < subjects.size(); ++i) {
    Promise(watched[i]->AllCome(), "a memory object that was released under " +
                                       subjects[i].kind.name +
                                       " was never deleted");
  }
}

PROMISES("command-keeps-image-and-sampler") {
  Needs(HasImages(), "images");
  const char* text = R"(
kernel void sample(global int* out, read_only image2d_t image, sampler_t how) {
  int x = get_global_id(0);
  out[x] = read_imageui(image, how, (int2)(x % 8, x / 8)).x;
})";
  cl_program program =
      CREATE(clCreateProgramWithSource, rig.context, 1, &text, nullptr);
  CHECK(clBuildProgram(program, 1, &rig.device, "", nullptr, nullptr));
  cl_kernel kernel = CREATE(clCreateKernel, program, "sample");
  Grid pixels;
  pixels.fill(0x05050505);
  Store image(Place::kImage2D, pixels);
  auto& deletions = Lasting<Deletions>();
  deletions.Watch(image.memory);
  cl_sampler sampler = rig.NewSampler();
  SetArgument(kernel, 0, rig.buffer);
  SetArgument(kernel, 1, image.memory);
  CHECK(clSetKernelArg(kernel, 2, sizeof sampler, &sampler));

  const Event slow(rig.EnqueueSlow(60));
  CHECK(rig.Launch(kernel));
  image.Release();
  CHECK(clReleaseSampler(sampler));
  CHECK(clReleaseKernel(kernel));
  CHECK(clReleaseProgram(program));
  LetDeletionsRun();
  if (!Promise(
          deletions.count == 0 || StatusOf(slow) <= CL_COMPLETE,
          "an image was deleted before the kernel that reads it had run")) {
    EndAtOnce();
  }
  rig.ExpectFilled(rig.buffer, 5);
  Promise(deletions.AllCome(), "an image that a kernel read was never deleted");
}

PROMISES("waiting-command-keeps-event") {
  cl_command_queue other = rig.NewQueue();
  cl_command_queue queue = rig.NewQueue();
  for (const Kind& kind : Kinds()) {
    Subject subject(kind);
    Gate gate;
    Event fed;
    Event event;
    subject.Feed(other, {gate}, fed.Out());
    subject.Enqueue(queue, {fed}, event.Out());
    const Listener& listener = Listener::On(event, CL_COMPLETE);
    // Events may be released at any time. Others take their places, if free.
    fed.Release();
    event.Release();
    const Event decoys[] = {Event(rig.NewUserEvent()),
                            Event(rig.NewUserEvent())};
    for (const Event& it : decoys) CHECK(clSetUserEventStatus(it, CL_COMPLETE));
    CHECK(clFlush(other));
    CHECK(clFlush(queue));
    LetDriverRun();
    Promise(
        (listener.calls == 0 && !subject.HasLeftTrace()) || !gate.IsClosed(),
        kind.name + " did not wait for an event that was released");
    gate.Open();
    CHECK(clFinish(other));
    CHECK(clFinish(queue));
    Promise(listener.Comes(),
            "the released event of " + kind.name + " never called back");
    Promise(subject.HasRightResult(),
            kind.name + " gave wrong data when its events were released");
  }
}

PROMISES("kernel-keeps-program-built") {
  const auto rebuild = [] {
    return clBuildProgram(rig.program, 1, &rig.device, "", nullptr, nullptr);
  };
  CHECK(clReleaseKernel(rig.slow_fill));
  if (!Promise(rebuild() == CL_INVALID_OPERATION,
               "a program could be built again while it had a kernel")) {
    EndAtOnce();
  }
  rig.Compute();
  CHECK(clFinish(rig.queue));
  CHECK(clReleaseKernel(rig.fill));
  Promise(Eventually([&] { return rebuild() == CL_SUCCESS; }),
          "a released kernel that had run was never deleted");
}

}  // namespace
}  // namespace clguard::scenarios
