#include "layer/tools/scenarios/programs/promises/commands.h"

#include <algorithm>
#include <cstring>

namespace clguard::scenarios {
namespace {

constexpr std::size_t kInt = sizeof(cl_int);
constexpr cl_int kPattern = 0x11223344;

std::vector<Kind> AllKinds() {
  using enum Effect;
  using enum Place;
  // A command that lacks a source or a target has a buffer in its place.
  return {
      {"clEnqueueNDRangeKernel", CL_COMMAND_NDRANGE_KERNEL, kAdd, kBuffer,
       kBuffer},
      {"clEnqueueNDRangeKernel on a sub-buffer", CL_COMMAND_NDRANGE_KERNEL,
       kAdd, kBuffer, kSubBuffer},
      {"clEnqueueNDRangeKernel on SVM", CL_COMMAND_NDRANGE_KERNEL, kAdd,
       kBuffer, kSvm},
      {"clEnqueueTask", CL_COMMAND_TASK, kAdd, kBuffer, kBuffer},
      {"clEnqueueNativeKernel", CL_COMMAND_NATIVE_KERNEL, kAdd, kBuffer,
       kBuffer},
      {"clEnqueueReadBuffer", CL_COMMAND_READ_BUFFER, kCopy, kBuffer, kHost},
      {"clEnqueueWriteBuffer", CL_COMMAND_WRITE_BUFFER, kCopy, kHost, kBuffer},
      {"clEnqueueCopyBuffer", CL_COMMAND_COPY_BUFFER, kCopy, kBuffer, kBuffer},
      {"clEnqueueCopyBuffer on sub-buffers", CL_COMMAND_COPY_BUFFER, kCopy,
       kSubBuffer, kSubBuffer},
      {"clEnqueueFillBuffer", CL_COMMAND_FILL_BUFFER, kFill, kBuffer, kBuffer,
       120},
      {"clEnqueueReadBufferRect", CL_COMMAND_READ_BUFFER_RECT, kCopy, kBuffer,
       kHost},
      {"clEnqueueWriteBufferRect", CL_COMMAND_WRITE_BUFFER_RECT, kCopy, kHost,
       kBuffer},
      {"clEnqueueCopyBufferRect", CL_COMMAND_COPY_BUFFER_RECT, kCopy, kBuffer,
       kBuffer},
      {"clEnqueueMapBuffer", CL_COMMAND_MAP_BUFFER, kMap, kBuffer, kBuffer},
      {"clEnqueueUnmapMemObject", CL_COMMAND_UNMAP_MEM_OBJECT, kUnmap, kBuffer,
       kBuffer},
      // With the program's array as its memory, a driver is tempted to do these
      // at once, or not at all.
      {"clEnqueueReadBuffer on CL_MEM_USE_HOST_PTR", CL_COMMAND_READ_BUFFER,
       kCopy, kHostPtrBuffer, kHost},
      {"clEnqueueWriteBuffer on CL_MEM_USE_HOST_PTR", CL_COMMAND_WRITE_BUFFER,
       kCopy, kHost, kHostPtrBuffer},
      {"clEnqueueMapBuffer on CL_MEM_USE_HOST_PTR", CL_COMMAND_MAP_BUFFER, kMap,
       kHostPtrBuffer, kBuffer},
      {"clEnqueueUnmapMemObject on CL_MEM_USE_HOST_PTR",
       CL_COMMAND_UNMAP_MEM_OBJECT, kUnmap, kBuffer, kHostPtrBuffer},
      {"clEnqueueMigrateMemObjects", CL_COMMAND_MIGRATE_MEM_OBJECTS, kNone,
       kBuffer, kBuffer, 120},
      {"clEnqueueReadImage", CL_COMMAND_READ_IMAGE, kCopy, kImage2D, kHost},
      {"clEnqueueWriteImage", CL_COMMAND_WRITE_IMAGE, kCopy, kHost, kImage2D},
      {"clEnqueueCopyImage", CL_COMMAND_COPY_IMAGE, kCopy, kImage2D, kImage2D},
      {"clEnqueueCopyImage in 3D", CL_COMMAND_COPY_IMAGE, kCopy, kImage3D,
       kImage3D},
      {"clEnqueueFillImage", CL_COMMAND_FILL_IMAGE, kFill, kBuffer, kImage2D},
      {"clEnqueueCopyImageToBuffer", CL_COMMAND_COPY_IMAGE_TO_BUFFER, kCopy,
       kImage2D, kBuffer},
      {"clEnqueueCopyBufferToImage", CL_COMMAND_COPY_BUFFER_TO_IMAGE, kCopy,
       kBuffer, kImage2D},
      {"clEnqueueMapImage", CL_COMMAND_MAP_IMAGE, kMap, kImage2D, kBuffer},
      {"clEnqueueSVMMemcpy", CL_COMMAND_SVM_MEMCPY, kCopy, kSvm, kHost},
      {"clEnqueueSVMMemFill", CL_COMMAND_SVM_MEMFILL, kFill, kBuffer, kSvm},
      {"clEnqueueSVMMap", CL_COMMAND_SVM_MAP, kMap, kSvm, kBuffer},
      {"clEnqueueSVMUnmap", CL_COMMAND_SVM_UNMAP, kUnmap, kBuffer, kSvm},
      {"clEnqueueSVMMigrateMem", CL_COMMAND_SVM_MIGRATE_MEM, kNone, kBuffer,
       kSvm, 210},
      {"clEnqueueSVMFree", CL_COMMAND_SVM_FREE, kCall, kBuffer, kSvm},
      {"clEnqueueMarkerWithWaitList", CL_COMMAND_MARKER, kNone, kBuffer,
       kBuffer, 120},
      {"clEnqueueBarrierWithWaitList", CL_COMMAND_BARRIER, kNone, kBuffer,
       kBuffer, 120},
  };
}

bool DeviceLacks(const Kind& kind) {
  if (kind.type == CL_COMMAND_NATIVE_KERNEL) {
    return (AskDevice<cl_bitfield>(CL_DEVICE_EXECUTION_CAPABILITIES) &
            CL_EXEC_NATIVE_KERNEL) == 0;
  }
  return !HasVersion(kind.version) || !DeviceHas(kind.from) ||
         !DeviceHas(kind.to);
}

// Eight items, elsewhere in the source than in the target.
Region RegionOf(const Kind& kind, bool is_source) {
  const Place place = is_source ? kind.from : kind.to;
  if (kind.type == CL_COMMAND_TASK) return {64, {}, {1, 1, 1}};
  if (place == Place::kImage3D || kind.type == CL_COMMAND_READ_BUFFER_RECT ||
      kind.type == CL_COMMAND_WRITE_BUFFER_RECT ||
      kind.type == CL_COMMAND_COPY_BUFFER_RECT) {
    return {4, is_source ? Triple{1, 0, 2} : Triple{2, 2, 1}, {2, 2, 2}};
  }
  if (IsImage(place) || kind.type == CL_COMMAND_READ_IMAGE ||
      kind.type == CL_COMMAND_WRITE_IMAGE) {
    return {8, is_source ? Triple{1, 2, 0} : Triple{3, 5, 0}, {4, 2, 1}};
  }
  return {64, {is_source ? 4U : 20U, 0, 0}, {8, 1, 1}};
}

Triple InBytes(const Triple& items) {
  return {items[0] * kInt, items[1], items[2]};
}

}  // namespace

bool Kind::CanBlock() const {
  return effect == Effect::kMap || from == Place::kHost || to == Place::kHost;
}

const std::vector<Kind>& Kinds() {
  static const std::vector<Kind> kinds = [] {
    std::vector<Kind> all = AllKinds();
    std::erase_if(all, DeviceLacks);
    // A first launch may take a compiler's time, and then shows nothing early.
    for (const Kind& kind : all) {
      if (kind.effect != Effect::kAdd || kind.to != Place::kBuffer) continue;
      Subject first(kind);
      first.Enqueue(rig.queue, {}, nullptr);
      CHECK(clFinish(rig.queue));
    }
    return all;
  }();
  return kinds;
}

const Kind& KindOf(cl_command_type type) {
  return *std::ranges::find(Kinds(), type, &Kind::type);
}

Subject::Subject(const Kind& its_kind)
    : kind((Step(its_kind.name), its_kind)),
      source(kind.from, source_data_),
      target(kind.to, target_data_),
      from_(RegionOf(kind, true)),
      to_(RegionOf(kind, false)) {
  given_.from_origin = from_.origin;
  given_.to_origin = to_.origin;
  given_.size = IsImage(kind.from) ? from_.size : to_.size;
  given_.from_bytes = InBytes(from_.origin);
  given_.to_bytes = InBytes(to_.origin);
  given_.size_bytes = InBytes(to_.size);
  given_.pattern = kPattern;
  std::array<unsigned char, kInt> channels{};
  std::memcpy(channels.data(), &kPattern, kInt);
  std::ranges::copy(channels, given_.colour.begin());
  given_.native = {target.memory, to_.origin[0], to_.size[0]};
  given_.memory = target.memory;
  given_.pointer = target.pointer;

  if (kind.effect == Effect::kAdd && kind.type != CL_COMMAND_NATIVE_KERNEL) {
    kernel_ = CREATE(clCreateKernel, rig.program, "add_one");
    if (kind.to == Place::kSvm) {
      CHECK(clSetKernelArgSVMPointer(kernel_, 0, target.pointer));
    } else {
      SetArgument(kernel_, 0, target.memory);
    }
  }
  if (kind.effect == Effect::kUnmap) {
    Map(rig.queue, CL_TRUE);
    CHECK(clFinish(rig.queue));
    std::fill_n(mapped_, to_.size[0], kPattern);
  }
}

Subject::~Subject() {
  if (mapped_ != nullptr) {
    CHECK(Unmap(rig.queue, 0, nullptr, nullptr));
    CHECK(clFinish(rig.queue));
  }
  ReleaseKernel();
}

void Subject::ReleaseKernel() {
  if (kernel_ != nullptr) CHECK(clReleaseKernel(kernel_));
  kernel_ = nullptr;
}

// The target, for writing.
void Subject::Map(cl_command_queue queue, cl_bool blocking) {
  if (kind.to == Place::kSvm) {
    mapped_ = target.pointer + to_.origin[0];
    CHECK(clEnqueueSVMMap(queue, blocking, CL_MAP_WRITE, mapped_,
                          to_.size[0] * kInt, 0, nullptr, nullptr));
    return;
  }
  mapped_ = static_cast<cl_int*>(
      CREATE(clEnqueueMapBuffer, queue, target.memory, blocking, CL_MAP_WRITE,
             to_.origin[0] * kInt, to_.size[0] * kInt, 0, nullptr, nullptr));
}

cl_int Subject::Unmap(cl_command_queue queue, cl_uint count,
                      const cl_event* list, cl_event* event) {
  const Store& store = kind.effect == Effect::kMap ? source : target;
  const cl_int error =
      store.place == Place::kSvm
          ? clEnqueueSVMUnmap(queue, mapped_, count, list, event)
          : clEnqueueUnmapMemObject(queue, store.memory, mapped_, count, list,
                                    event);
  if (error == CL_SUCCESS) mapped_ = nullptr;
  return error;
}

void Subject::Rewind(cl_command_queue queue) {
  if (kind.effect != Effect::kMap && kind.effect != Effect::kUnmap) return;
  // Two maps of one range must not be open together, even in the queue.
  CHECK(clFinish(queue));
  if (kind.effect == Effect::kMap) {
    CHECK(Unmap(queue, 0, nullptr, nullptr));
  } else {
    Map(queue, CL_FALSE);
  }
  CHECK(clFinish(queue));
}

void Subject::Feed(cl_command_queue queue, const WaitList& list,
                   cl_event* event) {
  const bool feeds_target = kind.WritesFromHost() ||
                            kind.effect == Effect::kFill ||
                            kind.effect == Effect::kAdd;
  Grid& data = feeds_target ? target_data_ : source_data_;
  data = NewGrid();
  (feeds_target ? target : source).EnqueueWrite(queue, data, list, event);
}

cl_int Subject::Call(cl_command_queue queue, cl_uint count,
                     const cl_event* list, cl_event* event, cl_bool blocking) {
  Parameters& given = given_;
  const std::size_t from = from_.Indices().front();
  const std::size_t to = to_.Indices().front();
  constexpr std::size_t kBytesMoved = 8 * kInt;
  constexpr std::size_t kRow = 4 * kInt;  // Of the cube.
  constexpr std::size_t kSlice = 4 * kRow;
  constexpr std::size_t kSquareRow = 8 * kInt;
  cl_int error = CL_SUCCESS;
  switch (kind.type) {
    case CL_COMMAND_NDRANGE_KERNEL:
      return clEnqueueNDRangeKernel(queue, kernel_, 1, given.to_origin.data(),
                                    given.size.data(), nullptr, count, list,
                                    event);
    case CL_COMMAND_TASK:
      return clEnqueueTask(queue, kernel_, count, list, event);
    case CL_COMMAND_NATIVE_KERNEL: {
      const void* place = &given.native.items;
      return clEnqueueNativeKernel(
          queue,
          [](void* arguments) {
            const auto& [items, first, size] =
                *static_cast<Parameters::Native*>(arguments);
            std::for_each_n(static_cast<cl_int*>(items) + first, size,
                            [](cl_int& item) { ++item; });
          },
          &given.native, sizeof given.native, 1, &given.memory, &place, count,
          list, event);
    }
    case CL_COMMAND_READ_BUFFER:
      return clEnqueueReadBuffer(queue, source.memory, blocking, from * kInt,
                                 kBytesMoved, target.pointer + to, count, list,
                                 event);
    case CL_COMMAND_WRITE_BUFFER:
      return clEnqueueWriteBuffer(queue, target.memory, blocking, to * kInt,
                                  kBytesMoved, source.pointer + from, count,
                                  list, event);
    case CL_COMMAND_COPY_BUFFER:
      return clEnqueueCopyBuffer(queue, source.memory, target.memory,
                                 from * kInt, to * kInt, kBytesMoved, count,
                                 list, event);
    case CL_COMMAND_FILL_BUFFER:
      return clEnqueueFillBuffer(queue, target.memory, &given.pattern, kInt,
                                 to * kInt, kBytesMoved, count, list, event);
    case CL_COMMAND_READ_BUFFER_RECT:
      return clEnqueueReadBufferRect(
          queue, source.memory, blocking, given.from_bytes.data(),
          given.to_bytes.data(), given.size_bytes.data(), kRow, kSlice, kRow,
          kSlice, target.pointer, count, list, event);
    case CL_COMMAND_WRITE_BUFFER_RECT:
      return clEnqueueWriteBufferRect(
          queue, target.memory, blocking, given.to_bytes.data(),
          given.from_bytes.data(), given.size_bytes.data(), kRow, kSlice, kRow,
          kSlice, source.pointer, count, list, event);
    case CL_COMMAND_COPY_BUFFER_RECT:
      return clEnqueueCopyBufferRect(
          queue, source.memory, target.memory, given.from_bytes.data(),
          given.to_bytes.data(), given.size_bytes.data(), kRow, kSlice, kRow,
          kSlice, count, list, event);
    case CL_COMMAND_MAP_BUFFER:
      mapped_ = static_cast<cl_int*>(clEnqueueMapBuffer(
          queue, source.memory, blocking, CL_MAP_READ, from * kInt, kBytesMoved,
          count, list, event, &error));
      return error;
    case CL_COMMAND_MIGRATE_MEM_OBJECTS:
      return clEnqueueMigrateMemObjects(queue, 1, &given.memory, 0, count, list,
                                        event);
    case CL_COMMAND_READ_IMAGE:
      return clEnqueueReadImage(queue, source.memory, blocking,
                                given.from_origin.data(), given.size.data(),
                                kSquareRow, 0, target.pointer + to, count, list,
                                event);
    case CL_COMMAND_WRITE_IMAGE:
      return clEnqueueWriteImage(queue, target.memory, blocking,
                                 given.to_origin.data(), given.size.data(),
                                 kSquareRow, 0, source.pointer + from, count,
                                 list, event);
    case CL_COMMAND_COPY_IMAGE:
      return clEnqueueCopyImage(
          queue, source.memory, target.memory, given.from_origin.data(),
          given.to_origin.data(), given.size.data(), count, list, event);
    case CL_COMMAND_FILL_IMAGE:
      return clEnqueueFillImage(queue, target.memory, given.colour.data(),
                                given.to_origin.data(), given.size.data(),
                                count, list, event);
    case CL_COMMAND_COPY_IMAGE_TO_BUFFER:
      return clEnqueueCopyImageToBuffer(
          queue, source.memory, target.memory, given.from_origin.data(),
          given.size.data(), to * kInt, count, list, event);
    case CL_COMMAND_COPY_BUFFER_TO_IMAGE:
      return clEnqueueCopyBufferToImage(queue, source.memory, target.memory,
                                        from * kInt, given.to_origin.data(),
                                        given.size.data(), count, list, event);
    case CL_COMMAND_MAP_IMAGE:
      mapped_ = static_cast<cl_int*>(clEnqueueMapImage(
          queue, source.memory, blocking, CL_MAP_READ, given.from_origin.data(),
          given.size.data(), &row_pitch_, nullptr, count, list, event, &error));
      return error;
    case CL_COMMAND_SVM_MEMCPY:
      return clEnqueueSVMMemcpy(queue, blocking, target.pointer + to,
                                source.pointer + from, kBytesMoved, count, list,
                                event);
    case CL_COMMAND_SVM_MEMFILL:
      return clEnqueueSVMMemFill(queue, target.pointer + to, &given.pattern,
                                 kInt, kBytesMoved, count, list, event);
    case CL_COMMAND_SVM_MAP:
      error =
          clEnqueueSVMMap(queue, blocking, CL_MAP_READ, source.pointer + from,
                          kBytesMoved, count, list, event);
      if (error == CL_SUCCESS) mapped_ = source.pointer + from;
      return error;
    case CL_COMMAND_SVM_MIGRATE_MEM:
      return clEnqueueSVMMigrateMem(queue, 1,
                                    const_cast<const void**>(&given.pointer),
                                    nullptr, 0, count, list, event);
    case CL_COMMAND_SVM_FREE:
      // The callback leaves the memory to the store, and counts a call that
      // names other memory as too many.
      freed_.expected = target.pointer;
      return clEnqueueSVMFree(
          queue, 1, &given.pointer,
          [](cl_command_queue, cl_uint size, void** pointers, void* data) {
            auto& freed = *static_cast<Freed*>(data);
            freed.calls += size == 1 && *pointers == freed.expected ? 1 : 2;
          },
          &freed_, count, list, event);
    case CL_COMMAND_MARKER:
      return clEnqueueMarkerWithWaitList(queue, count, list, event);
    case CL_COMMAND_BARRIER:
      return clEnqueueBarrierWithWaitList(queue, count, list, event);
    default:
      return Unmap(queue, count, list, event);
  }
}

cl_int Subject::TryEnqueue(cl_command_queue queue, const WaitList& list,
                           cl_event* event, cl_bool blocking) {
  return Call(queue, CountOf(list), FirstOf(list), event, blocking);
}

void Subject::Enqueue(cl_command_queue queue, const WaitList& list,
                      cl_event* event, cl_bool blocking) {
  CheckCall(TryEnqueue(queue, list, event, blocking), kind.name.c_str());
}

void Subject::ChangeParameters() {
  // Still valid, so that a late look gives wrong data rather than a crash.
  const Triple one = {1, 1, 1};
  given_ = {.from_origin = {},
            .to_origin = {},
            .size = one,
            .from_bytes = {},
            .to_bytes = {},
            .size_bytes = one,
            .pattern = 0,
            .colour = {},
            .native = {},
            .memory = rig.buffer,
            .pointer = nullptr};
  if (kernel_ != nullptr) SetArgument(kernel_, 0, source.memory);
}

const Deletions& Subject::WatchMemory() const {
  std::vector<cl_mem> used;
  if (kind.effect == Effect::kCopy || kind.effect == Effect::kMap) {
    used = {source.memory, source.parent};
  }
  if (kind.effect != Effect::kMap && kind.type != CL_COMMAND_MARKER &&
      kind.type != CL_COMMAND_BARRIER) {
    used.insert(used.end(), {target.memory, target.parent});
  }
  auto& deletions = Lasting<Deletions>();
  for (cl_mem memory : used) {
    if (memory != nullptr) deletions.Watch(memory);
  }
  return deletions;
}

bool Subject::EndsOnHost() const {
  return kind.to == Place::kHost || kind.effect == Effect::kMap ||
         kind.effect == Effect::kCall;
}

bool Subject::HasLeftTrace() const {
  if (kind.effect == Effect::kCall) return freed_.calls != 0;
  return kind.effect <= Effect::kAdd &&
         !Same(target.Read(), first_target_data_);
}

bool Subject::HasRightResult() const {
  // Like any callback, it may come a little later.
  if (kind.effect == Effect::kCall) {
    return Eventually([this] { return freed_.calls != 0; }) &&
           freed_.calls == 1;
  }
  const std::vector<std::size_t> from = from_.Indices();
  const std::vector<std::size_t> to = to_.Indices();
  if (kind.effect == Effect::kMap) {
    const std::size_t width = from_.size[0];
    for (std::size_t i = 0; i < from.size() && !IgnoringResults(); ++i) {
      const std::size_t at = i / width * (row_pitch_ / kInt) + i % width;
      if (mapped_[at] != source_data_[from[i]]) return false;
    }
    return true;
  }
  Grid expected = target_data_;
  for (std::size_t i = 0; i < to.size(); ++i) {
    cl_int& item = expected[to[i]];
    if (kind.effect == Effect::kCopy) {
      item = source_data_[from[i]];
    } else if (kind.effect == Effect::kAdd) {
      ++item;
    } else if (kind.effect != Effect::kNone) {
      item = kPattern;
    }
  }
  return Same(target.Read(), expected);
}

}  // namespace clguard::scenarios
