// The steps that stand for each entry point. Numbers are positions of its
// parameters.

#include <CL/cl_icd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "layer/tools/scripts/recorder/call.h"

namespace clguard::scripts {
namespace {

constexpr cl_mem_flags kMemoryFlags = 0x3BF;  // Those of OpenCL 1.2.
constexpr cl_command_queue_properties kQueueFlags =
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE;
constexpr std::uint64_t kLargestSide = 8192;  // That every device takes.

template <class Handle>
std::uint64_t BitsOf(Handle handle) {
  return reinterpret_cast<std::uintptr_t>(handle);
}

Step With(Step step,
          std::initializer_list<std::pair<Option, std::uint64_t>> options) {
  for (const auto& [option, number] : options) {
    step[option] = std::min(number, kMostBytes);
  }
  return step;
}

Known Like(Kind kind, std::uint64_t bytes = 0, std::uint32_t root = 0) {
  return {{0, kind}, 1, bytes, root};
}

// For a call that makes several objects, and only then tells how many.
void Adopt(Call& call, std::uint64_t handle, Step step, Kind kind) {
  step.made = call.state().timeline.NewObject(kind);
  call.state().Remember(handle, {*step.made});
  call.state().timeline.Add(std::move(step));
}

// A call that changes no lifetime is of interest only if its object is gone.
void Query(Call& call) {
  for (std::size_t i = 0; i < call.arguments().size(); ++i) {
    const Word::Type type = call.arguments()[i].type;
    const bool is_handle =
        type == Word::Type::kHandle || type == Word::Type::kDevice;
    const Known* const known = is_handle ? call.At(i) : nullptr;
    if (known != nullptr && known->count <= 0 && !known->has_callback &&
        known->object.kind != Kind::kSvm) {
      return call.Record({Verb::kQuery, {known->object}});
    }
  }
}

void Skip(Call& call) { call.Skip(); }

// A marker keeps the command's place among the others.
void SkipCommand(Call& call) {
  call.Skip();
  if (call.At(0, {Kind::kQueue}) != nullptr) call.Enqueue({Verb::kMarker});
}

// Counting.

template <int kChange>
void Count(Call& call) {
  constexpr Verb kVerb = kChange > 0 ? Verb::kRetain : Verb::kRelease;
  Known* const known = call.At(0);
  if (call.arguments()[0].type == Word::Type::kDevice &&
      call.Device(call[0]) == kRootDevice) {
    if (!call.state().timeline.log().empty())
      call.Record({kVerb, {kRootDevice}});
    return;
  }
  if (known == nullptr || known->object.kind == Kind::kSvm) {
    return call[0] != 0 ? call.Skip() : void();
  }
  call.Record({kVerb, {known->object}});
  known->count = std::max<std::int64_t>(known->count + kChange, 0);
  if (kChange < 0) call.state().unflushed.erase(known->object.id);
}

void FreeSvm(Call& call) {
  Known* const svm = call.At(1, {Kind::kSvm});
  if (svm == nullptr) return call[1] != 0 ? call.Skip() : void();
  call.Record({Verb::kRelease, {svm->object}});
  svm->count = 0;
}

// Creation.

void CreateSubDevices(Call& call) {
  if (call[3] == 0) return;
  const auto parts = std::span(call.Pointer<cl_device_id>(3), call[2]);
  // Some drivers leave the rest of the array as it was.
  const std::vector<cl_device_id> before(parts.begin(), parts.end());
  call.Then([&call, parts, before] {
    const cl_uint* const count = call.Pointer<cl_uint>(4);
    const Object parent = call.Device(call[0]);
    const auto* const how = call.Pointer<cl_device_partition_property>(1);
    Step step{Verb::kSubDevice};
    if (parent != kRootDevice) step.operands = {parent};
    if (how[0] == CL_DEVICE_PARTITION_EQUALLY && how[1] > 1) {
      step[Option::kUnits] =
          std::min(static_cast<std::uint64_t>(how[1]), kMostSide);
    }
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (count != nullptr ? i >= *count : i > 0 && parts[i] == before[i])
        break;
      Known* const known = call.state().Find(BitsOf(parts[i]));
      if (known == nullptr || known->count <= 0 ||
          known->object.kind != Kind::kDevice) {
        Adopt(call, BitsOf(parts[i]), step, Kind::kDevice);
      } else {  // The driver has given the same part again.
        ++known->count;
        call.state().timeline.Add({Verb::kRetain, {known->object}});
      }
    }
  });
}

void MakeContext(Call& call, std::span<const cl_device_id> devices) {
  Step step{Verb::kContext};
  for (cl_device_id handle : devices) {
    const Object device = call.Device(BitsOf(handle));
    if (std::ranges::count(step.operands, device) == 0 &&
        step.operands.size() < kMostListed) {
      step.operands.push_back(device);
    }
  }
  if (step.operands == std::vector{kRootDevice}) step.operands.clear();
  Known context = Like(Kind::kContext);
  if (!step.operands.empty()) context.first_device = step.operands[0];
  MarkExitOrder(call.state());
  call.Make(step, context);
}

// Makes an object of the context in the first parameter.
void MakeChild(Call& call, Step step, const Known& made) {
  const Known* const context = call.At(0, {Kind::kContext});
  if (context == nullptr) return call.Skip();
  step.operands.insert(step.operands.begin(), context->object);
  call.Make(std::move(step), made);
}

template <Verb kVerb, Kind kKind>
void Create(Call& call) {
  MakeChild(call, {kVerb}, Like(kKind));
}

void MakeQueue(Call& call, cl_command_queue_properties flags) {
  const Known* const context = call.At(0, {Kind::kContext});
  if (context == nullptr || (flags & CL_QUEUE_ON_DEVICE) != 0)
    return call.Skip();
  Step step = With({Verb::kQueue}, {{Option::kFlags, flags & kQueueFlags}});
  const Object device = call.Device(call[1]);
  if (device != context->first_device) step.operands = {device};
  MakeChild(call, step, Like(Kind::kQueue));
}

void CreateQueueWithProperties(Call& call) {
  cl_command_queue_properties flags = 0;
  for (const auto* it = call.Pointer<cl_queue_properties>(2);
       it != nullptr && *it != 0; it += 2) {
    if (*it == CL_QUEUE_PROPERTIES) flags = it[1];
  }
  MakeQueue(call, flags);
}

template <std::size_t kFlags>
void CreateBuffer(Call& call) {
  MakeChild(
      call,
      With({Verb::kBuffer}, {{Option::kFlags, call[kFlags] & kMemoryFlags},
                             {Option::kSize, call[kFlags + 1]}}),
      Like(Kind::kBuffer, call[kFlags + 1]));
}

void CreateSubBuffer(Call& call) {
  const Known* const parent = call.At(0, {Kind::kBuffer});
  const auto* const region = call.Pointer<cl_buffer_region>(3);
  if (parent == nullptr || region == nullptr) return call.Skip();
  call.Make(
      With({Verb::kSubBuffer, {parent->object}},
           {{Option::kOffset, region->origin}, {Option::kSize, region->size}}),
      Like(Kind::kBuffer, region->size, parent->root));
}

Known LikeImage(std::uint64_t width, std::uint64_t height) {
  Known image = Like(Kind::kImage);
  image.sides = {std::clamp<std::uint64_t>(width, 1, kLargestSide),
                 std::clamp<std::uint64_t>(height, 1, kLargestSide)};
  return image;
}

void MakeImage(Call& call, cl_mem_flags flags, std::uint64_t width,
               std::uint64_t height) {
  const Known image = LikeImage(width, height);
  MakeChild(call,
            With({Verb::kImage}, {{Option::kFlags, flags & kMemoryFlags},
                                  {Option::kWidth, image.sides[0]},
                                  {Option::kHeight, image.sides[1]}}),
            image);
}

template <std::size_t kFlags>
void CreateImage(Call& call) {
  const auto* const shape = call.Pointer<cl_image_desc>(kFlags + 2);
  if (shape == nullptr) return;
  const Known* const parent = call.state().Find(BitsOf(shape->buffer));
  if (parent == nullptr || parent->object.kind != Kind::kBuffer ||
      parent->bytes < sizeof(cl_uint)) {
    return MakeImage(call, call[kFlags], shape->image_width,
                     shape->image_height);
  }
  const Known image =
      LikeImage(std::min<std::uint64_t>(shape->image_width,
                                        parent->bytes / sizeof(cl_uint)),
                1);
  call.Make(With({Verb::kImage, {parent->object}},
                 {{Option::kWidth, image.sides[0]}}),
            image);
}

void CreateOldImage(Call& call) { MakeImage(call, call[1], call[3], call[4]); }

// What another API shares becomes an ordinary object.
template <Verb kVerb, Kind kKind>
void Import(Call& call) {
  call.Skip();
  if (call.At(0, {Kind::kContext}) != nullptr) Create<kVerb, kKind>(call);
}

void ImportEvent(Call& call) {
  Import<Verb::kUserEvent, Kind::kEvent>(call);
  call.Then([&call] {
    if (const Known* event = call.Result()) {
      call.state().timeline.Add({Verb::kSet, {event->object}});
    }
  });
}

void AllocateSvm(Call& call) {
  MakeChild(call, With({Verb::kSvm}, {{Option::kSize, call[2]}}),
            Like(Kind::kSvm, call[2]));
  // Dead objects may have lain there, and would hide it from FindSvm.
  call.Then([&call] {
    const Known* const svm = call.Result();
    auto& known = call.state().known;
    if (svm == nullptr || svm->bytes == 0) return;
    known.erase(known.upper_bound(svm->handle),
                known.lower_bound(svm->handle + svm->bytes));
  });
}

// Programs and kernels.

void AwaitBuild(Call& call, Known& program) {
  if (std::exchange(program.is_pending, false)) {
    call.state().timeline.Add({Verb::kAwait, {program.object}});
  }
}

template <std::size_t kCallback>
void Build(Call& call) {
  Known* const program = call.At(0, {Kind::kProgram});
  if (program == nullptr) return call.Skip();
  AwaitBuild(call, *program);
  MarkExitOrder(call.state());
  const bool notifies = call[kCallback] != 0;
  program->has_callback |= notifies;
  call.Record(
      With({Verb::kBuild, {program->object}}, {{Option::kNotify, notifies}}));
  call.Then([&call, notifies] {
    if (Known* built = call.At(0)) built->is_pending = notifies;
  });
}

// For a program that has kernels as soon as it exists.
void CreateBuilt(Call& call) {
  Create<Verb::kProgram, Kind::kProgram>(call);
  call.Then([&call] {
    if (const Known* program = call.Result()) {
      call.state().timeline.Add({Verb::kBuild, {program->object}});
    }
  });
}

void GetBuildInfo(Call& call) {
  Query(call);
  if (call[2] != CL_PROGRAM_BUILD_STATUS || call[4] == 0) return;
  call.Then([&call] {
    Known* const program = call.At(0, {Kind::kProgram});
    if (program != nullptr &&
        *call.Pointer<cl_build_status>(4) != CL_BUILD_IN_PROGRESS) {
      AwaitBuild(call, *program);
    }
  });
}

void CreateKernel(Call& call) {
  Known* const source = call.At(0, {Kind::kProgram, Kind::kKernel});
  if (source == nullptr) return call.Skip();
  AwaitBuild(call, *source);
  Known kernel = Like(Kind::kKernel);
  kernel.arguments = source->arguments;
  kernel.used_indices = source->used_indices;
  call.Make({Verb::kKernel, {source->object}}, kernel);
}

void CreateKernels(Call& call) {
  if (call[2] == 0) return Query(call);
  const auto kernels = std::span(call.Pointer<cl_kernel>(2), call[1]);
  const std::vector<cl_kernel> before(kernels.begin(), kernels.end());
  call.Then([&call, kernels, before] {
    Known* const program = call.At(0, {Kind::kProgram});
    if (program == nullptr) return call.Skip();
    AwaitBuild(call, *program);
    const cl_uint* const count = call.Pointer<cl_uint>(3);
    const Object source = program->object;
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      if (count != nullptr ? i >= *count : i > 0 && kernels[i] == before[i])
        break;
      Adopt(call, BitsOf(kernels[i]), {Verb::kKernel, {source}}, Kind::kKernel);
    }
  });
}

// The stand-in's first argument is left alone, since it writes there.
void Bind(Call& call, const Known* value) {
  Known* const kernel = call.At(0, {Kind::kKernel});
  if (kernel == nullptr) return;
  const auto position = static_cast<cl_uint>(call[1]);
  const bool is_new = !kernel->arguments.contains(position);
  if (value == nullptr && is_new) return Query(call);
  const bool is_linear = value == nullptr ||
                         value->object.kind == Kind::kBuffer ||
                         value->object.kind == Kind::kSvm;
  Known::Argument& argument = kernel->arguments[position];
  if (is_new && is_linear && kernel->used_indices + 1 < kArguments) {
    argument.index = ++kernel->used_indices;
  }
  if (argument.index == 0 || !is_linear)
    return is_new ? call.Skip() : Query(call);
  std::optional<Object> bound;
  if (value != nullptr) {
    bound = value->object;
    argument.handle = value->handle;
  }
  const bool is_stale = value != nullptr && value->count <= 0;
  if (std::exchange(argument.bound, bound) == bound && !is_stale)
    return Query(call);
  Step step = With({Verb::kArgument, {kernel->object}},
                   {{Option::kIndex, argument.index}});
  if (bound) step.operands.push_back(*bound);
  if (is_stale) call.KeepIfFailed();
  call.Record(step);
}

void SetArgument(Call& call) {
  std::uintptr_t bits = 0;
  if (call[2] == sizeof bits && call[3] != 0) {
    std::memcpy(&bits, call.Pointer<void>(3), sizeof bits);
  }
  const Known* const value = call.state().Find(bits);
  Bind(call,
       value != nullptr && value->object.kind != Kind::kSvm ? value : nullptr);
}

void Launch(Call& call) {
  Known* const kernel = call.At(1, {Kind::kKernel});
  if (kernel == nullptr) return SkipCommand(call);
  if (!std::exchange(kernel->was_launched, true)) MarkExitOrder(call.state());
  for (const auto& [position, argument] : kernel->arguments) {
    const Known* const bound = call.state().Find(argument.handle);
    if (argument.bound && (bound == nullptr || bound->count <= 0 ||
                           bound->object != argument.bound)) {
      call.KeepIfFailed();
    }
  }
  call.Enqueue(With({Verb::kLaunch, {kernel->object}},
                    {{Option::kMicroseconds, kernel->microseconds}}));
}

// Transfers.

// Where a command works in a buffer or in SVM.
struct Span {
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;  // Of each row.
  std::uint64_t rows = 0;   // 0 unless it is a rectangle.
  std::uint64_t pitch = 0;
};

// The slice pitch follows the row pitch. Of slices that do not follow on from
// each other, only the first is replayed.
Span Rectangle(const Call& call, std::size_t origin_at, std::size_t pitch_at) {
  const std::size_t* const origin = call.Pointer<std::size_t>(origin_at);
  const std::size_t* const region = call.Pointer<std::size_t>(5);
  if (origin == nullptr || region == nullptr) return {};
  const std::uint64_t pitch = call[pitch_at] != 0 ? call[pitch_at] : region[0];
  const std::uint64_t packed = pitch * region[1];
  const std::uint64_t slice =
      call[pitch_at + 1] != 0 ? call[pitch_at + 1] : packed;
  const std::uint64_t rows = region[1] * (slice == packed ? region[2] : 1);
  return {origin[2] * slice + origin[1] * pitch + origin[0], region[0],
          std::clamp<std::uint64_t>(rows, 1, kMostSide), pitch};
}

void Transfer(Call& call, Step step, const Known* memory, const Span& span) {
  if (memory == nullptr || span.bytes == 0) return SkipCommand(call);
  const bool takes_rest =
      span.rows == 0 && span.offset + span.bytes == memory->bytes;
  step.operands.insert(step.operands.begin(), memory->object);
  call.Enqueue(With(step, {{Option::kOffset, span.offset},
                           {Option::kSize, takes_rest ? 0 : span.bytes},
                           {Option::kRows, span.rows},
                           {Option::kPitch, span.pitch}}));
}

Step Blocking(Verb verb, std::uint64_t blocks) {
  return With({verb}, {{Option::kBlocking, blocks != 0}});
}

template <Verb kVerb>
void TransferBuffer(Call& call) {
  Transfer(call, Blocking(kVerb, call[2]), call.At(1, {Kind::kBuffer}),
           {call[3], call[4]});
}

template <Verb kVerb>
void TransferRectangle(Call& call) {
  Transfer(call, Blocking(kVerb, call[2]), call.At(1, {Kind::kBuffer}),
           Rectangle(call, 3, 6));
}

void TransferSvm(Call& call, const Step& step, std::uint64_t pointer,
                 std::uint64_t bytes) {
  const Known* const svm = call.state().FindSvm(pointer);
  Transfer(call, step, svm,
           {svm != nullptr ? pointer - svm->handle : 0, bytes});
}

// The script's image is flat and may be smaller, so the region is cut to fit.
void TransferImage(Call& call, Verb verb, std::size_t origin_at) {
  const Known* const image = call.At(1, {Kind::kImage});
  const std::size_t* const origin = call.Pointer<std::size_t>(origin_at);
  const std::size_t* const region = call.Pointer<std::size_t>(origin_at + 1);
  if (image == nullptr || origin == nullptr || region == nullptr) {
    return SkipCommand(call);
  }
  Step step = Blocking(verb, call[2]);
  step.operands = {image->object};
  const auto cut = [&](std::size_t axis, Option start, Option extent) {
    const std::uint64_t side = image->sides[axis];
    step[start] = std::min<std::uint64_t>(origin[axis], side - 1);
    step[extent] = region[axis] < side - step[start] ? region[axis] : 0;
  };
  cut(0, Option::kX, Option::kWidth);
  cut(1, Option::kY, Option::kHeight);
  call.Enqueue(step);
}

void Copy(Call& call, Span from, const Span& to) {
  const Known* const source = call.At(1, {Kind::kBuffer});
  const Known* const target = call.At(2, {Kind::kBuffer});
  // The model takes rectangles whose rows interleave to overlap.
  if (source == nullptr || target == nullptr || to.bytes == 0 ||
      (from.rows != 0 && source->root == target->root)) {
    return SkipCommand(call);
  }
  from.rows = std::min(from.rows, to.rows);
  Transfer(call,
           With({Verb::kCopy, {target->object}},
                {{Option::kTo, to.offset}, {Option::kToPitch, to.pitch}}),
           source, from);
}

void MapBuffer(Call& call) {
  const cl_map_flags flags = call[3] & 7;
  Transfer(call, With(Blocking(Verb::kMap, call[2]), {{Option::kFlags, flags}}),
           call.At(1, {Kind::kBuffer}), {call[4], call[5]});
  call.Then([&call, flags] {
    if (Known* buffer = call.At(1, {Kind::kBuffer})) {
      buffer->mappings.insert(
          {call.returned(), {call[4], flags > CL_MAP_READ}});
    }
  });
}

// Another kind's map is replayed as a transfer, and its unmap as a marker.
Verb MapAsTransfer(cl_map_flags flags) {
  return (flags & CL_MAP_READ) != 0 ? Verb::kRead : Verb::kWrite;
}

// What is mapped for writing gets a made-up value, which later reads must find.
void Unmap(Call& call) {
  Known* const buffer = call.At(1, {Kind::kBuffer});
  if (buffer == nullptr) return call.Enqueue({Verb::kMarker});
  Step step{Verb::kUnmap, {buffer->object}};
  if (const auto [first, end] = buffer->mappings.equal_range(call[2]);
      first != end) {
    const Known::Mapping& newest = std::prev(end)->second;
    step[Option::kOffset] = newest.offset;
    if (newest.writes)
      step[Option::kValue] = ++call.state().written_maps % 999 + 1;
    call.Then([&call] {
      Known* const mapped = call.At(1, {Kind::kBuffer});
      if (mapped == nullptr || !mapped->mappings.contains(call[2])) return;
      mapped->mappings.erase(std::prev(mapped->mappings.upper_bound(call[2])));
    });
  }
  call.Enqueue(step);
}

void CopySvm(Call& call) {
  const bool writes = call.state().FindSvm(call[2]) != nullptr;
  TransferSvm(call, Blocking(writes ? Verb::kWrite : Verb::kRead, call[1]),
              call[writes ? 2 : 3], call[4]);
}

// Waits and callbacks.

template <Verb kVerb>
void Drive(Call& call) {
  const Known* const queue = call.At(0, {Kind::kQueue});
  if (queue == nullptr) return call.Skip();
  call.state().unflushed.erase(queue->object.id);
  call.Record({kVerb, {queue->object}});
}

void WaitForEvents(Call& call) {
  if (call[1] == 0) return;
  Step step{Verb::kWait};
  for (cl_event event : std::span(call.Pointer<cl_event>(1), call[0])) {
    Known* const known = call.state().Find(BitsOf(event));
    if (known == nullptr || known->object.kind != Kind::kEvent) continue;
    if (known->count <= 0) call.KeepIfFailed();
    if (step.operands.size() == kMostListed) {
      call.state().timeline.Add(std::exchange(step, {Verb::kWait}));
    }
    known->is_pending = false;
    step.operands.push_back(known->object);
  }
  return step.operands.empty() ? call.Skip() : call.Record(step);
}

void GetEventInfo(Call& call) {
  Query(call);
  if (call[1] != CL_EVENT_COMMAND_EXECUTION_STATUS || call[3] == 0) return;
  call.Then([&call] {
    Known* const event = call.At(0, {Kind::kEvent});
    if (event == nullptr || event->count <= 0 ||
        *call.Pointer<cl_int>(3) != CL_COMPLETE ||
        !std::exchange(event->is_pending, false)) {
      return;
    }
    call.state().AddFlushes();
    call.state().timeline.Add({Verb::kPoll, {event->object}});
  });
}

void SetUserEvent(Call& call) {
  const Known* const event = call.At(0, {Kind::kEvent});
  if (event == nullptr) return call.Skip();
  call.Record(With({Verb::kSet, {event->object}},
                   {{Option::kError, call[1] != CL_COMPLETE}}));
}

void SetEventCallback(Call& call) {
  Known* const event = call.At(0, {Kind::kEvent});
  if (event != nullptr) event->has_callback = true;
  if (event == nullptr || call[1] != CL_COMPLETE) return call.Skip();
  call.Record({Verb::kCallback, {event->object}});
  // First, since the program's callback may release the event.
  if (event->count > 0 && !call.state().host.exit_has_begun()) {
    call.First([&call] { RecordCompletion(call.Pointer<_cl_event>(0)); });
  }
}

void SetDestructor(Call& call) {
  Known* const known =
      call.At(0, {Kind::kContext, Kind::kBuffer, Kind::kImage, Kind::kPipe});
  if (known == nullptr) return call.Skip();
  known->has_callback = true;
  call.Record({Verb::kDestructor, {known->object}});
}

template <Verb kVerb>
void Fence(Call& call) {
  call.Enqueue({kVerb});
}

struct NamedRule {
  std::string_view prefix;
  Call::Rule rule;
};

// The first whose prefix fits applies.
constexpr NamedRule kRules[] = {
    {"clRetain", Count<1>},
    {"clRelease", Count<-1>},
    {"clSVMFree", FreeSvm},

    {"clCreateSubDevices", CreateSubDevices},
    {"clCreateContextFromType", [](Call& call) { MakeContext(call, {}); }},
    {"clCreateContext",
     [](Call& call) {
       MakeContext(call,
                   {call.Pointer<cl_device_id>(2), call[2] != 0 ? call[1] : 0});
     }},
    {"clCreateCommandQueueWithProperties", CreateQueueWithProperties},
    {"clCreateCommandQueue", [](Call& call) { MakeQueue(call, call[2]); }},
    {"clCreateBufferWithProperties", CreateBuffer<2>},
    {"clCreateBuffer", CreateBuffer<1>},
    {"clCreateSubBuffer", CreateSubBuffer},
    {"clCreateImageWithProperties", CreateImage<2>},
    {"clCreateImage2D", CreateOldImage},
    {"clCreateImage3D", CreateOldImage},
    {"clCreateImage", CreateImage<1>},
    {"clCreatePipe", Create<Verb::kPipe, Kind::kPipe>},
    {"clCreateSampler", Create<Verb::kSampler, Kind::kSampler>},
    {"clCreateUserEvent", Create<Verb::kUserEvent, Kind::kEvent>},
    {"clCreateEventFrom", ImportEvent},
    {"clCreateFrom", Import<Verb::kBuffer, Kind::kBuffer>},
    {"clSVMAlloc", AllocateSvm},

    {"clCreateProgramWithBuiltInKernels", CreateBuilt},
    {"clCreateProgram", Create<Verb::kProgram, Kind::kProgram>},
    {"clBuildProgram", Build<4>},
    {"clCompileProgram", Build<7>},
    {"clLinkProgram", CreateBuilt},
    {"clGetProgramBuildInfo", GetBuildInfo},
    {"clCreateKernelsInProgram", CreateKernels},
    {"clCreateKernel", CreateKernel},
    {"clCloneKernel", CreateKernel},
    {"clSetKernelArgSVMPointer",
     [](Call& call) { Bind(call, call.state().FindSvm(call[2])); }},
    {"clSetKernelArg", SetArgument},
    {"clEnqueueNDRangeKernel", Launch},
    {"clEnqueueTask", Launch},

    {"clEnqueueReadBufferRect", TransferRectangle<Verb::kRead>},
    {"clEnqueueWriteBufferRect", TransferRectangle<Verb::kWrite>},
    {"clEnqueueReadBuffer", TransferBuffer<Verb::kRead>},
    {"clEnqueueWriteBuffer", TransferBuffer<Verb::kWrite>},
    {"clEnqueueReadImage",
     [](Call& call) { TransferImage(call, Verb::kRead, 3); }},
    {"clEnqueueWriteImage",
     [](Call& call) { TransferImage(call, Verb::kWrite, 3); }},
    {"clEnqueueFillBuffer",
     [](Call& call) {
       Transfer(call, {Verb::kFill}, call.At(1, {Kind::kBuffer}),
                {call[4], call[5]});
     }},
    {"clEnqueueCopyBufferToImage", SkipCommand},
    {"clEnqueueCopyBufferRect",
     [](Call& call) {
       Copy(call, Rectangle(call, 3, 6), Rectangle(call, 4, 8));
     }},
    {"clEnqueueCopyBuffer",
     [](Call& call) {
       Copy(call, {call[3], call[5]}, {call[4], call[5]});
     }},
    {"clEnqueueMapBuffer", MapBuffer},
    {"clEnqueueMapImage",
     [](Call& call) { TransferImage(call, MapAsTransfer(call[3]), 4); }},
    {"clEnqueueUnmapMemObject", Unmap},
    {"clEnqueueSVMMemcpy", CopySvm},
    {"clEnqueueSVMMemFill",
     [](Call& call) { TransferSvm(call, {Verb::kFill}, call[1], call[4]); }},
    {"clEnqueueSVMMap",
     [](Call& call) {
       TransferSvm(call, Blocking(MapAsTransfer(call[2]), call[1]), call[3],
                   call[4]);
     }},
    {"clEnqueueSVMUnmap", Fence<Verb::kMarker>},
    {"clEnqueueMarker", Fence<Verb::kMarker>},
    {"clEnqueueBarrier", Fence<Verb::kBarrier>},
    {"clEnqueueWaitForEvents", Fence<Verb::kBarrier>},
    {"clEnqueue", SkipCommand},

    {"clFlush", Drive<Verb::kFlush>},
    {"clFinish", Drive<Verb::kFinish>},
    {"clWaitForEvents", WaitForEvents},
    {"clGetEventInfo", GetEventInfo},
    {"clSetUserEventStatus", SetUserEvent},
    {"clSetEventCallback", SetEventCallback},
    {"clSetMemObjectDestructorCallback", SetDestructor},
    {"clSetContextDestructorCallback", SetDestructor},

    // The function that it returns does not pass the recorder.
    {"clGetExtensionFunctionAddress", Skip},
    {"clGet", Query},
    {"", Skip},
};

}  // namespace

Call::Rule RuleFor(std::string_view name) {
  return std::ranges::find_if(kRules,
                              [name](const NamedRule& it) {
                                return name.starts_with(it.prefix);
                              })
      ->rule;
}

}  // namespace clguard::scripts
