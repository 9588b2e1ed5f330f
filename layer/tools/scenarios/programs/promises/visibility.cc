// The data is right wherever the specification says that the host may look.

#include <algorithm>
#include <cstring>
#include <memory>
#include <numeric>

#include "layer/tools/scenarios/programs/promises/commands.h"

namespace clguard::scenarios {
namespace {

// A way to learn that a command on an in-order queue has ended. It calls `look`
// at the first moment at which it knows.
struct Way {
  std::string name;
  void (*learn)(cl_command_queue queue, cl_event event,
                const std::function<void()>& look);
};

void LookInCallback(cl_command_queue queue, cl_event event,
                    const std::function<void()>& look) {
  struct Errand {
    const std::function<void()>* look = nullptr;
    std::atomic<int> calls = 0;
    std::atomic<bool> done = false;
  }& errand = Lasting<Errand>();
  errand.look = &look;
  CHECK(clSetEventCallback(
      event, CL_COMPLETE,
      [](cl_event, cl_int, void* data) {
        auto& own = *static_cast<Errand*>(data);
        if (++own.calls != 1) return;
        (*own.look)();
        own.done = true;
      },
      &errand));
  CHECK(clFlush(queue));
  if (Eventually([&] { return errand.done.load(); })) return;
  CHECK(clFinish(queue));  // The command may only be slow.
  if (!Promise(Eventually([&] { return errand.done.load(); }),
               "a command's CL_COMPLETE callback never came")) {
    EndAtOnce();
  }
}

void ReadOneItem(cl_command_queue queue, const WaitList& list) {
  static cl_mem buffer = rig.NewBuffer();
  static cl_int item = 0;
  CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof item, &item,
                            CountOf(list), FirstOf(list), nullptr));
}

std::vector<Way> SynchronizingWays() {
  using Look = const std::function<void()>&;
  return {{"clWaitForEvents",
           [](cl_command_queue, cl_event event, Look look) {
             WaitFor({event});
             look();
           }},
          {"clFinish",
           [](cl_command_queue queue, cl_event, Look look) {
             CHECK(clFinish(queue));
             look();
           }},
          {"its CL_COMPLETE callback", LookInCallback},
          {"a wait for a later marker",
           [](cl_command_queue queue, cl_event, Look look) {
             Event marker;
             EnqueueMarker(queue, {}, marker.Out());
             WaitFor({marker});
             look();
           }},
          {"a later blocking read",
           [](cl_command_queue queue, cl_event, Look look) {
             ReadOneItem(queue, {});
             look();
           }},
          {"a blocking read that waits for it on another queue",
           [](cl_command_queue queue, cl_event event, Look look) {
             static cl_command_queue other = rig.NewQueue();
             CHECK(clFlush(queue));
             ReadOneItem(other, {event});
             look();
           }}};
}

Way Polling() {
  return {"its status was CL_COMPLETE",
          [](cl_command_queue queue, cl_event event,
             const std::function<void()>& look) {
            CHECK(clFlush(queue));
            // Without a pause at first, so as to look as early as can be.
            const double deadline = NowInMilliseconds() + 20;
            while (StatusOf(event) > CL_COMPLETE) {
              if (NowInMilliseconds() > deadline) SleepFor(1);
            }
            look();
          }};
}

void ExpectEachResultAfter(const Way& way, cl_command_queue queue) {
  for (const Kind& kind : Kinds()) {
    Subject subject(kind);
    Event event;
    subject.Feed(queue, {}, nullptr);
    subject.Enqueue(queue, {}, event.Out());
    bool right = true;
    way.learn(queue, event, [&] {
      right = !subject.EndsOnHost() || kind.effect == Effect::kCall ||
              subject.HasRightResult();
    });
    Promise(right && subject.HasRightResult(),
            kind.name + " had not given the right data after " + way.name);
    CHECK(clFinish(queue));
  }
}

// A small command is over before anyone can look. These take long enough for an
// early word of their end to show.
void ExpectLongCommandsDoneAfter(const std::vector<Way>& ways) {
  constexpr std::size_t kCount = (std::size_t{2} << 20) + 3;  // Ints.
  constexpr std::size_t kSize = kCount * sizeof(cl_int);
  cl_command_queue queue = rig.NewQueue();
  cl_mem large =
      CREATE(clCreateBuffer, rig.context, CL_MEM_READ_WRITE, kSize, nullptr);
  std::vector<cl_int> sent(kCount);
  std::vector<cl_int> received(kCount);
  cl_int value = 0;
  for (const Way& way : ways) {
    Step("long commands and " + way.name);
    std::ranges::fill(sent, ++value);
    Event written;
    CHECK(clEnqueueWriteBuffer(queue, large, CL_FALSE, 0, kSize, sent.data(), 0,
                               nullptr, written.Out()));
    // The source is the program's again. A copy may run in either direction.
    way.learn(queue, written,
              [&] { sent.back() = sent[kCount / 2] = sent.front() = -1; });
    Event read;
    CHECK(clEnqueueReadBuffer(queue, large, CL_FALSE, 0, kSize, received.data(),
                              0, nullptr, read.Out()));
    bool arrived = false;
    way.learn(queue, read, [&] {
      arrived = received.back() == value && received.front() == value &&
                received[kCount / 2] == value;
    });
    CHECK(clFinish(queue));
    const bool intact = std::ranges::count(received, value) == kCount;
    Promise(intact || IgnoringResults(),
            "a large write was not whole after " + way.name);
    Promise(arrived || !intact, "a large read was not whole after " + way.name);

    rig.Compute();
    const Event slow(rig.EnqueueSlow(15));
    way.learn(rig.queue, slow, [] {});
    cl_int items[kItems] = {};
    CHECK(clEnqueueReadBuffer(queue, rig.buffer, CL_TRUE, 0, kBytes, items, 0,
                              nullptr, nullptr));
    CHECK(clFinish(queue));
    Promise(AllEqual(items, kSlowValue),
            "a slow kernel was still running after " + way.name);
    CHECK(clFinish(rig.queue));
  }
}

PROMISES("results-are-there-after-waits") {
  cl_command_queue queue = rig.NewQueue();
  for (const Way& way : SynchronizingWays()) ExpectEachResultAfter(way, queue);
}

PROMISES("long-commands-end-before-waits") {
  ExpectLongCommandsDoneAfter(SynchronizingWays());
}

PROMISES("results-are-there-after-polling") {
  ExpectEachResultAfter(Polling(), rig.NewQueue());
  ExpectLongCommandsDoneAfter({Polling(), Polling(), Polling()});
}

PROMISES("parameters-are-taken-at-enqueue") {
  cl_command_queue queue = rig.NewQueue();
  for (const Kind& kind : Kinds()) {
    Subject subject(kind);
    Gate gate;
    subject.Enqueue(queue, {gate}, nullptr);
    subject.ChangeParameters();
    gate.Open();
    CHECK(clFinish(queue));
    Promise(subject.HasRightResult(),
            kind.name + " used parameters that were changed after the call");
  }
  // Two launches of one kernel are in flight, each with its own value.
  Step("kernel arguments");
  cl_mem first = rig.buffer;
  cl_mem second = rig.NewBuffer();
  rig.Compute();
  Gate gate;
  rig.EnqueueFill(1, gate);
  rig.buffer = second;
  rig.EnqueueFill(2);
  SetArgument(rig.fill, 1, 3);
  gate.Open();
  for (const auto& [buffer, value] : {std::pair(first, 1), {second, 2}}) {
    cl_int items[kItems] = {};
    CHECK(clEnqueueReadBuffer(rig.queue, buffer, CL_TRUE, 0, kBytes, items, 0,
                              nullptr, nullptr));
    CHECK(clFinish(rig.queue));
    Promise(AllEqual(items, value),
            "a launch used a kernel argument that was set after it");
  }
}

bool Computed(cl_kernel kernel, cl_int value) {
  cl_int items[kItems] = {};
  CHECK(rig.Launch(kernel));
  CHECK(clEnqueueReadBuffer(rig.queue, rig.buffer, CL_TRUE, 0, kBytes, items, 0,
                            nullptr, nullptr));
  CHECK(clFinish(rig.queue));
  return AllEqual(items, value);
}

PROMISES("kernels-keep-their-own-arguments") {
  cl_int value = 1;
  CHECK(clSetKernelArg(rig.fill, 1, sizeof value, &value));
  value = 2;
  Promise(Computed(rig.fill, 1), "clSetKernelArg did not copy its value");
  Promise(Computed(rig.fill, 1), "a kernel lost its arguments at a launch");
  cl_kernel twin = CREATE(clCreateKernel, rig.program, "fill");
  SetArgument(twin, 0, rig.buffer);
  SetArgument(twin, 1, value);
  Promise(Computed(twin, 2) && Computed(rig.fill, 1),
          "two kernels of one function share their arguments");
  if (!HasVersion(210)) return;
  Step("clCloneKernel");
  cl_kernel clone = CREATE(clCloneKernel, twin);
  SetArgument(twin, 1, 3);
  Promise(Computed(clone, 2),
          "a clone lacks the arguments that its kernel had at the time");
  SetArgument(clone, 1, 4);
  Promise(Computed(twin, 3), "a clone's argument changed the original's");
  CHECK(clReleaseKernel(twin));
  Promise(Computed(clone, 4), "a clone did not outlive its original");
}

PROMISES("host-data-is-copied-in-time") {
  const Grid original = NewGrid();
  for (const Place place : {Place::kBuffer, Place::kImage2D}) {
    if (!DeviceHas(place)) continue;
    for (const cl_mem_flags extra :
         std::initializer_list<cl_mem_flags>{0, CL_MEM_ALLOC_HOST_PTR}) {
      Grid data = original;
      Store store(place, NewGrid());
      store.Release();
      const cl_mem_flags flags = CL_MEM_COPY_HOST_PTR | extra;
      store.memory = place == Place::kBuffer
                         ? CREATE(clCreateBuffer, rig.context, flags,
                                  sizeof data, data.data())
                         : CREATE(clCreateImage2D, rig.context, flags,
                                  &kImageFormat, 8, 8, 0, data.data());
      data = NewGrid();
      Promise(Same(store.Read(), original),
              std::string("CL_MEM_COPY_HOST_PTR did not copy the data of ") +
                  Name(place) + " at its creation");
    }
  }
  Store wrapped(Place::kBuffer, NewGrid());
  wrapped.Release();
  Grid& array = Lasting<Grid>() = original;
  wrapped.memory = CREATE(clCreateBuffer, rig.context, CL_MEM_USE_HOST_PTR,
                          sizeof array, array.data());
  Promise(Same(wrapped.Read(), original),
          "a CL_MEM_USE_HOST_PTR buffer did not start with its array's data");
  cl_command_queue queue = rig.NewQueue();
  for (const Kind& kind : Kinds()) {
    for (int round = 0; round < 3 && kind.WritesFromHost(); ++round) {
      Subject subject(kind);
      Gate gate;
      gate.Blocks([&] {
        subject.Enqueue(queue, {gate}, nullptr, CL_TRUE);
        std::fill_n(subject.source.pointer, Grid().size(), -1);
      });
      CHECK(clFinish(queue));
      Promise(subject.HasRightResult(),
              "a blocking " + kind.name + " used its source after it returned");
    }
  }
}

// A driver that copies a write's source during the call sends the old data. The
// specification does not say whether an earlier command may still change it.
PROMISES("writes-send-what-reads-brought") {
  cl_command_queue queue = rig.NewQueue();
  for (const Kind& kind : Kinds()) {
    if (!kind.WritesFromHost()) continue;
    Subject subject(kind);
    const Store origin(Place::kBuffer, subject.source.Read());
    std::fill_n(subject.source.pointer, Grid().size(), -1);
    Gate gate;
    const WaitList list = {gate};
    CHECK(clEnqueueReadBuffer(queue, origin.memory, CL_FALSE, 0, sizeof(Grid),
                              subject.source.pointer, 1, list.data(), nullptr));
    subject.Enqueue(queue, {}, nullptr);
    gate.Open();
    CHECK(clFinish(queue));
    Promise(
        subject.HasRightResult(),
        kind.name + " took its source before an earlier read had filled it");
  }
}

// A part of a store, mapped.
class Mapping {
 public:
  Mapping(const Store& store, const Region& region, cl_map_flags flags,
          cl_bool blocking)
      : store_(store), region_(region) {
    const std::size_t first = region.origin[0];
    const std::size_t bytes = region.size[0] * sizeof(cl_int);
    Event event;
    if (store.place == Place::kSvm) {
      start = store.pointer + first;
      CHECK(clEnqueueSVMMap(rig.queue, blocking, flags, start, bytes, 0,
                            nullptr, event.Out()));
    } else if (IsImage(store.place)) {
      start = CREATE(clEnqueueMapImage, rig.queue, store.memory, blocking,
                     flags, region.origin.data(), region.size.data(), &row_,
                     &slice_, 0, nullptr, event.Out());
    } else {
      start =
          CREATE(clEnqueueMapBuffer, rig.queue, store.memory, blocking, flags,
                 first * sizeof(cl_int), bytes, 0, nullptr, event.Out());
    }
    if (!blocking) WaitFor({event});
  }

  [[nodiscard]] bool Shows(const Grid& grid) const {
    Grid shown = grid;
    const std::vector<std::size_t> indices = region_.Indices();
    for (std::size_t i = 0; i < indices.size(); ++i) shown[indices[i]] = At(i);
    return Same(shown, grid);
  }

  // Writes new values to the first `count` items, and to those of `expected`.
  void Write(std::size_t count, Grid& expected) const {
    const Grid values = NewGrid();
    const std::vector<std::size_t> indices = region_.Indices();
    for (std::size_t i = 0; i < count; ++i) {
      At(i) = expected[indices[i]] = values[i];
    }
  }

  void Unmap() const {
    CHECK(store_.place == Place::kSvm
              ? clEnqueueSVMUnmap(rig.queue, start, 0, nullptr, nullptr)
              : clEnqueueUnmapMemObject(rig.queue, store_.memory, start, 0,
                                        nullptr, nullptr));
  }

  void* start = nullptr;

 private:
  [[nodiscard]] cl_int& At(std::size_t i) const {
    const auto [width, height, depth] = region_.size;
    char* const row = static_cast<char*>(start) + i / width % height * row_ +
                      i / width / height * slice_;
    return reinterpret_cast<cl_int*>(row)[i % width];
  }

  const Store& store_;
  Region region_;
  std::size_t row_ = 0;
  std::size_t slice_ = 0;
};

std::vector<Place> MappablePlaces() {
  using enum Place;
  std::vector<Place> places = {kBuffer,
                               kHostPtrBuffer,
                               kOddHostPtrBuffer,
                               kAllocHostPtrBuffer,
                               kImage2D,
                               kHostPtrImage2D,
                               kImage3D,
                               kSubBuffer,
                               kReadOnlyBuffer,
                               kWriteOnlyBuffer,
                               kSvm};
  std::erase_if(places, [](Place place) { return !DeviceHas(place); });
  return places;
}

// One of two parts that share nothing.
Region PartOf(const Store& store, bool second) {
  const std::size_t side = store.Whole().side;
  if (side == 4) return {side, {1, 1, second ? 2U : 0U}, {2, 2, 2}};
  if (side == 8) return {side, {3, second ? 5U : 1U, 0}, {4, 2, 1}};
  return {side, {second ? 36U : 4U, 0, 0}, {8, 1, 1}};
}

void ExpectMapToWork(const Store& store, const Region& region,
                     cl_map_flags flags, const std::string& flag_names,
                     cl_bool blocking) {
  const std::string map =
      "a map of " + std::string(Name(store.place)) + " with " + flag_names;
  Step(map);
  const Grid written = NewGrid();
  store.EnqueueWrite(rig.queue, written, {}, nullptr);
  const Mapping mapping(store, region, flags, blocking);
  const bool discards = flags == CL_MAP_WRITE_INVALIDATE_REGION;
  Promise(discards || mapping.Shows(written),
          map + " did not show the latest data");
  if (store.memory != nullptr && store.pointer != nullptr) {
    Promise(mapping.start == store.pointer + region.Indices().front(),
            map + " did not point into the program's array");
  }
  Grid expected = written;
  // What the program leaves alone must stay, unless it gave that up.
  const std::size_t count = region.Indices().size();
  if (flags != CL_MAP_READ)
    mapping.Write(discards ? count : count / 2, expected);
  mapping.Unmap();
  Promise(Same(store.Read(), expected),
          map + (flags == CL_MAP_READ ? " changed the data"
                                      : " lost what was written or was there"));
}

PROMISES("maps-show-and-keep-data") {
  const std::pair<cl_map_flags, const char*> all_flags[] = {
      {CL_MAP_READ, "CL_MAP_READ"},
      {CL_MAP_WRITE, "CL_MAP_WRITE"},
      {CL_MAP_READ | CL_MAP_WRITE, "CL_MAP_READ and CL_MAP_WRITE"},
      {CL_MAP_WRITE_INVALIDATE_REGION, "CL_MAP_WRITE_INVALIDATE_REGION"}};
  for (const Place place : MappablePlaces()) {
    const Store store(place, NewGrid());
    for (const auto& [flags, names] : all_flags) {
      if (flags == CL_MAP_WRITE_INVALIDATE_REGION && !HasVersion(120)) continue;
      for (const cl_bool blocking : {true, false}) {
        ExpectMapToWork(store, store.Whole(), flags, names, blocking);
        ExpectMapToWork(store, PartOf(store, true), flags, names, blocking);
      }
    }
  }
}

PROMISES("maps-and-kernels-see-each-other") {
  cl_kernel add = CREATE(clCreateKernel, rig.program, "add_one");
  for (const Place place : MappablePlaces()) {
    if (IsImage(place) || place == Place::kReadOnlyBuffer ||
        place == Place::kWriteOnlyBuffer) {
      continue;
    }
    Step(Name(place));
    Grid expected = NewGrid();
    const Store store(place, expected);
    if (place == Place::kSvm) {
      CHECK(clSetKernelArgSVMPointer(add, 0, store.pointer));
    } else {
      SetArgument(add, 0, store.memory);
    }
    // The second round finds a copy that the first has left somewhere.
    for (int round = 0; round < 3; ++round) {
      const Mapping mapping(store, store.Whole(), CL_MAP_READ | CL_MAP_WRITE,
                            CL_TRUE);
      Promise(mapping.Shows(expected),
              "a kernel and a map did not see each other's writes to " +
                  std::string(Name(place)));
      mapping.Write(kItems / 2, expected);
      mapping.Unmap();
      CHECK(rig.Launch(add));
      std::for_each_n(expected.begin(), kItems, [](cl_int& item) { ++item; });
    }
    CHECK(clFinish(rig.queue));
  }
  if (!HasSvm() || (AskDevice<cl_bitfield>(CL_DEVICE_SVM_CAPABILITIES) &
                    CL_DEVICE_SVM_FINE_GRAIN_BUFFER) == 0) {
    return;
  }
  Step("fine-grained SVM, which needs no map");
  auto* const items = static_cast<cl_int*>(
      clSVMAlloc(rig.context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER,
                 kBytes, 0));
  Expect(items != nullptr, "clSVMAlloc failed for fine-grained SVM");
  CHECK(clSetKernelArgSVMPointer(add, 0, items));
  for (const cl_int value : {10, 20}) {
    std::fill_n(items, kItems, value);
    CHECK(rig.Launch(add));
    CHECK(clFinish(rig.queue));
    Promise(AllEqual(items, value + 1),
            "a kernel and the host did not see each other's writes to "
            "fine-grained SVM");
  }
}

PROMISES("several-maps-are-kept-apart") {
  for (const Place place : MappablePlaces()) {
    if (place == Place::kSvm) continue;
    const std::string name = Name(place);
    Step(name);
    Grid expected = NewGrid();
    const Store store(place, expected);
    for (const bool oldest_first : {true, false}) {
      const Mapping maps[] = {
          {store, PartOf(store, false), CL_MAP_WRITE, CL_TRUE},
          {store, PartOf(store, true), CL_MAP_WRITE, CL_TRUE}};
      for (const Mapping* it : {&maps[!oldest_first], &maps[oldest_first]}) {
        it->Write(8, expected);
        it->Unmap();
        CHECK(clFinish(rig.queue));
      }
      Promise(Same(store.Read(), expected),
              "one of two maps of " + name + " lost what was written");
    }
    // Maps for reading may overlap, and each lasts until its own unmap.
    const Mapping whole(store, store.Whole(), CL_MAP_READ, CL_TRUE);
    const Mapping part(store, PartOf(store, true), CL_MAP_READ, CL_TRUE);
    whole.Unmap();
    CHECK(clFinish(rig.queue));
    Promise(part.Shows(expected),
            "a map of " + name + " ended with another that overlapped it");
    part.Unmap();
    CHECK(clFinish(rig.queue));
  }
}

PROMISES("map-count-follows-maps") {
  for (const Place place : MappablePlaces()) {
    if (place == Place::kSvm) continue;
    const std::string name = Name(place);
    Step(name);
    const Store store(place, NewGrid());
    const Mapping maps[] = {{store, PartOf(store, false), CL_MAP_READ, CL_TRUE},
                            {store, PartOf(store, true), CL_MAP_READ, CL_TRUE}};
    for (cl_uint open = 2;; maps[--open].Unmap()) {
      CHECK(clFinish(rig.queue));
      Promise(Ask<cl_uint>(clGetMemObjectInfo, store.memory,
                           CL_MEM_MAP_COUNT) == open,
              "the map count of " + name + " did not follow its maps");
      if (open == 0) break;
    }
  }
}

PROMISES("sub-buffer-shares-its-parents-data") {
  const Store store(Place::kSubBuffer, NewGrid());
  const cl_buffer_region region = {store.offset, sizeof(Grid)};
  cl_mem twin = CREATE(clCreateSubBuffer, store.parent, CL_MEM_READ_WRITE,
                       CL_BUFFER_CREATE_TYPE_REGION, &region);
  cl_kernel add = CREATE(clCreateKernel, rig.program, "add_one");
  const std::pair<cl_mem, std::size_t> views[] = {
      {store.memory, 0}, {store.parent, store.offset}, {twin, 0}};
  for (const auto& [writer, write_at] : views) {
    for (const auto& [reader, read_at] : views) {
      Grid expected = NewGrid();
      Grid found{};
      CHECK(clEnqueueWriteBuffer(rig.queue, writer, CL_TRUE, write_at,
                                 sizeof expected, expected.data(), 0, nullptr,
                                 nullptr));
      CHECK(clFinish(rig.queue));
      if (writer != store.parent) {
        SetArgument(add, 0, writer);
        CHECK(rig.Launch(add));
        std::for_each_n(expected.begin(), kItems, [](cl_int& it) { ++it; });
      }
      CHECK(clEnqueueReadBuffer(rig.queue, reader, CL_TRUE, read_at,
                                sizeof found, found.data(), 0, nullptr,
                                nullptr));
      CHECK(clFinish(rig.queue));
      Promise(Same(found, expected),
              "a buffer and its sub-buffers did not see each other's writes");
    }
  }
}

void ExpectImageToShareData(cl_image_desc shape, const std::string& name) {
  Step(name);
  const Triple origin = {};
  const Triple size = {shape.image_width, shape.image_height, 1};
  std::vector<cl_int> sent(size[0] * size[1]);
  std::vector<cl_int> found(sent.size());
  const std::size_t bytes = sent.size() * sizeof(cl_int);
  shape.buffer =
      CREATE(clCreateBuffer, rig.context, CL_MEM_READ_WRITE, bytes, nullptr);
  cl_mem image = CREATE(clCreateImage, rig.context, CL_MEM_READ_WRITE,
                        &kImageFormat, &shape, nullptr);
  // The second round finds a copy that the first has left somewhere.
  for (int round = 0; round < 2; ++round) {
    std::iota(sent.begin(), sent.end(), NewGrid().front());
    CHECK(clEnqueueWriteBuffer(rig.queue, shape.buffer, CL_FALSE, 0, bytes,
                               sent.data(), 0, nullptr, nullptr));
    CHECK(clFinish(rig.queue));
    CHECK(clEnqueueReadImage(rig.queue, image, CL_FALSE, origin.data(),
                             size.data(), 0, 0, found.data(), 0, nullptr,
                             nullptr));
    CHECK(clFinish(rig.queue));
    Promise(found == sent || IgnoringResults(),
            name + " did not show what was written to its buffer");

    std::iota(sent.begin(), sent.end(), NewGrid().front());
    CHECK(clEnqueueWriteImage(rig.queue, image, CL_FALSE, origin.data(),
                              size.data(), 0, 0, sent.data(), 0, nullptr,
                              nullptr));
    CHECK(clFinish(rig.queue));
    CHECK(clEnqueueReadBuffer(rig.queue, shape.buffer, CL_FALSE, 0, bytes,
                              found.data(), 0, nullptr, nullptr));
    CHECK(clFinish(rig.queue));
    Promise(found == sent || IgnoringResults(),
            "a write to " + name + " did not reach its buffer");
  }
  CHECK(clReleaseMemObject(image));
  CHECK(clReleaseMemObject(shape.buffer));
}

PROMISES("image-shares-its-buffers-data") {
  Needs(HasImages(), "images");
  cl_image_desc shape = {};
  shape.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER;
  shape.image_width = kItems;
  shape.image_height = 1;
  ExpectImageToShareData(shape, "a 1D image");
  if (!HasVersion(200)) return;
  // In pixels, and 0 if the device cannot make a 2D image from a buffer.
  const std::size_t alignment =
      AskDevice<cl_uint>(CL_DEVICE_IMAGE_PITCH_ALIGNMENT);
  if (alignment == 0) return;
  shape.image_type = CL_MEM_OBJECT_IMAGE2D;
  shape.image_width = std::max(alignment, kItems);
  shape.image_height = 4;
  ExpectImageToShareData(shape, "a 2D image");
}

PROMISES("migration-keeps-data") {
  Needs(HasVersion(120), "OpenCL 1.2");
  for (const Place place : MappablePlaces()) {
    if (place == Place::kSvm) continue;
    Step(Name(place));
    const Store store(place, NewGrid());
    for (const cl_mem_migration_flags flags :
         std::initializer_list<cl_mem_migration_flags>{
             CL_MIGRATE_MEM_OBJECT_HOST, 0}) {
      const Grid expected = NewGrid();
      store.EnqueueWrite(rig.queue, expected, {}, nullptr);
      CHECK(clEnqueueMigrateMemObjects(rig.queue, 1, &store.memory, flags, 0,
                                       nullptr, nullptr));
      Promise(Same(store.Read(), expected),
              "a migration lost the data of " + std::string(Name(place)));
    }
  }
}

PROMISES("fills-repeat-their-pattern") {
  Needs(HasVersion(120), "OpenCL 1.2");
  for (const Place place : {Place::kBuffer, Place::kSubBuffer, Place::kSvm}) {
    for (std::size_t size = 1; size <= 128 && DeviceHas(place); size *= 2) {
      Grid expected = NewGrid();
      const Grid pattern = NewGrid();
      const Store store(place, expected);
      // All but the first repetition's room.
      const std::size_t bytes = sizeof expected - size;
      CHECK(place == Place::kSvm
                ? clEnqueueSVMMemFill(
                      rig.queue, reinterpret_cast<char*>(store.pointer) + size,
                      pattern.data(), size, bytes, 0, nullptr, nullptr)
                : clEnqueueFillBuffer(rig.queue, store.memory, pattern.data(),
                                      size, size, bytes, 0, nullptr, nullptr));
      for (std::size_t at = size; at < sizeof expected; at += size) {
        std::memcpy(reinterpret_cast<char*>(expected.data()) + at,
                    pattern.data(), size);
      }
      Promise(Same(store.Read(), expected),
              "a fill of " + std::string(Name(place)) + " with a pattern of " +
                  std::to_string(size) + " bytes gave wrong data");
    }
  }
}

}  // namespace
}  // namespace clguard::scenarios
