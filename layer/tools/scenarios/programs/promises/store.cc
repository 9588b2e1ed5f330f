#include "layer/tools/scenarios/programs/promises/store.h"

#include <algorithm>
#include <memory>
#include <numeric>

namespace clguard::scenarios {
namespace {

// It is never freed: a driver may use it for a while after a release, and a
// broken one for longer.
cl_int* NewHostGrid(const Grid& contents, std::size_t alignment,
                    std::size_t skipped) {
  auto& block = Lasting<std::vector<cl_int>>();
  block.resize(contents.size() + alignment / sizeof(cl_int) + skipped);
  void* start = block.data();
  std::size_t room = block.size() * sizeof(cl_int);
  cl_int* const items = static_cast<cl_int*>(std::align(
                            alignment, sizeof contents, start, room)) +
                        skipped;
  std::ranges::copy(contents, items);
  return items;
}

}  // namespace

Grid NewGrid() {
  static cl_int next = 0x01020304;
  Grid grid;
  std::iota(grid.begin(), grid.end(), next += 1000);
  return grid;
}

std::vector<std::size_t> Region::Indices() const {
  std::vector<std::size_t> indices;
  for (std::size_t z = origin[2]; z < origin[2] + size[2]; ++z) {
    for (std::size_t y = origin[1]; y < origin[1] + size[1]; ++y) {
      for (std::size_t x = origin[0]; x < origin[0] + size[0]; ++x) {
        indices.push_back((z * side + y) * side + x);
      }
    }
  }
  return indices;
}

const char* Name(Place place) {
  constexpr const char* kNames[] = {"host memory",
                                    "a buffer",
                                    "a CL_MEM_USE_HOST_PTR buffer",
                                    "an unaligned CL_MEM_USE_HOST_PTR buffer",
                                    "a CL_MEM_ALLOC_HOST_PTR buffer",
                                    "a CL_MEM_READ_ONLY buffer",
                                    "a CL_MEM_WRITE_ONLY buffer",
                                    "a sub-buffer",
                                    "a 2D image",
                                    "a CL_MEM_USE_HOST_PTR image",
                                    "a 3D image",
                                    "SVM"};
  return kNames[static_cast<int>(place)];
}

bool IsImage(Place place) {
  return place >= Place::kImage2D && place <= Place::kImage3D;
}

bool DeviceHas(Place place) {
  // The embedded profile may have images, but none in three dimensions.
  if (place == Place::kImage3D) {
    return HasImages() &&
           AskDevice<std::size_t>(CL_DEVICE_IMAGE3D_MAX_DEPTH) != 0;
  }
  return IsImage(place) ? HasImages() : place != Place::kSvm || HasSvm();
}

Store::Store(Place where, const Grid& contents) : place(where) {
  constexpr std::size_t kPage = 4096;
  cl_mem_flags flags = CL_MEM_READ_WRITE;
  if (place == Place::kHost) {
    pointer = NewHostGrid(contents, sizeof(cl_int), 0);
    return;
  }
  if (place == Place::kHostPtrBuffer || place == Place::kHostPtrImage2D) {
    pointer = NewHostGrid({}, kPage, 0);
  } else if (place == Place::kOddHostPtrBuffer) {
    pointer = NewHostGrid({}, kPage, 1);
  } else if (place == Place::kAllocHostPtrBuffer) {
    flags |= CL_MEM_ALLOC_HOST_PTR;
  } else if (place == Place::kReadOnlyBuffer) {
    flags = CL_MEM_READ_ONLY;
  } else if (place == Place::kWriteOnlyBuffer) {
    flags = CL_MEM_WRITE_ONLY;
  }
  if (pointer != nullptr) flags |= CL_MEM_USE_HOST_PTR;

  if (place == Place::kSvm) {
    pointer = static_cast<cl_int*>(rig.NewSvm(sizeof contents));
  } else if (place == Place::kSubBuffer) {
    offset = AskDevice<cl_uint>(CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8;
    parent = CREATE(clCreateBuffer, rig.context, flags,
                    2 * offset + sizeof contents, nullptr);
    const cl_buffer_region region = {offset, sizeof contents};
    memory = CREATE(clCreateSubBuffer, parent, flags,
                    CL_BUFFER_CREATE_TYPE_REGION, &region);
  } else if (IsImage(place)) {
    const bool is_cube = place == Place::kImage3D;
    cl_image_desc shape = {};
    shape.image_type = is_cube ? CL_MEM_OBJECT_IMAGE3D : CL_MEM_OBJECT_IMAGE2D;
    shape.image_width = shape.image_height = Whole().side;
    shape.image_depth = is_cube ? Whole().side : 0;
    memory = CREATE(clCreateImage, rig.context, flags, &kImageFormat, &shape,
                    pointer);
  } else {
    memory =
        CREATE(clCreateBuffer, rig.context, flags, sizeof contents, pointer);
  }
  EnqueueWrite(rig.queue, contents, {}, nullptr, CL_TRUE);
  CHECK(clFinish(rig.queue));
}

Store::~Store() {
  Release();
  if (place == Place::kSvm) clSVMFree(rig.context, pointer);
}

void Store::Release() {
  if (memory != nullptr) CHECK(clReleaseMemObject(memory));
  if (parent != nullptr) CHECK(clReleaseMemObject(parent));
  memory = parent = nullptr;
}

Region Store::Whole() const {
  if (place == Place::kImage3D) return {4, {}, {4, 4, 4}};
  return IsImage(place) ? Region{8, {}, {8, 8, 1}} : Region{64, {}, {64, 1, 1}};
}

void Store::EnqueueWrite(cl_command_queue queue, const Grid& contents,
                         const WaitList& list, cl_event* event,
                         cl_bool blocking) const {
  const Region all = Whole();
  if (place == Place::kSvm) {
    CHECK(clEnqueueSVMMemcpy(queue, blocking, pointer, contents.data(),
                             sizeof contents, CountOf(list), FirstOf(list),
                             event));
  } else if (IsImage(place)) {
    CHECK(clEnqueueWriteImage(queue, memory, blocking, all.origin.data(),
                              all.size.data(), 0, 0, contents.data(),
                              CountOf(list), FirstOf(list), event));
  } else {
    CHECK(clEnqueueWriteBuffer(queue, memory, blocking, 0, sizeof contents,
                               contents.data(), CountOf(list), FirstOf(list),
                               event));
  }
}

Grid Store::Read() const {
  Grid grid{};
  const Region all = Whole();
  if (place == Place::kHost) {
    std::copy_n(pointer, grid.size(), grid.begin());
    return grid;
  }
  if (place == Place::kSvm) {
    CHECK(clEnqueueSVMMemcpy(rig.queue, CL_TRUE, grid.data(), pointer,
                             sizeof grid, 0, nullptr, nullptr));
  } else if (IsImage(place)) {
    CHECK(clEnqueueReadImage(rig.queue, memory, CL_TRUE, all.origin.data(),
                             all.size.data(), 0, 0, grid.data(), 0, nullptr,
                             nullptr));
  } else {
    CHECK(clEnqueueReadBuffer(rig.queue, memory, CL_TRUE, 0, sizeof grid,
                              grid.data(), 0, nullptr, nullptr));
  }
  // A read that does not block is for its own scenario to name.
  CHECK(clFinish(rig.queue));
  return grid;
}

bool Same(const Grid& found, const Grid& expected) {
  return found == expected || IgnoringResults();
}

}  // namespace clguard::scenarios
