// A command touches all that it names and nothing else, whatever the size and
// the shape. Drivers choose another path for the large, the odd and the flat.

#include <algorithm>
#include <cstring>

#include "layer/tools/scenarios/programs/promises/store.h"

namespace clguard::scenarios {
namespace {

using Bytes = std::vector<unsigned char>;

// Unlike all earlier ones, and with no short period.
Bytes NewBytes(std::size_t size) {
  static std::uint64_t state = 1;
  std::vector<std::uint64_t> words(size / sizeof state + 1);
  for (std::uint64_t& word : words) word = state += 0x9E3779B97F4A7C15;
  Bytes bytes(size);
  std::memcpy(bytes.data(), words.data(), size);
  return bytes;
}

// A buffer, and what it must hold.
struct Mirrored {
  explicit Mirrored(std::size_t size)
      : expected(NewBytes(size)),
        memory(CREATE(clCreateBuffer, rig.context, CL_MEM_COPY_HOST_PTR, size,
                      expected.data())) {}
  Mirrored(const Mirrored&) = delete;
  Mirrored& operator=(const Mirrored&) = delete;
  ~Mirrored() { CHECK(clReleaseMemObject(memory)); }

  // From then on it expects what it found, so one fault is named once.
  bool Agrees() {
    Bytes found(expected.size());
    CHECK(clEnqueueReadBuffer(rig.queue, memory, CL_TRUE, 0, found.size(),
                              found.data(), 0, nullptr, nullptr));
    CHECK(clFinish(rig.queue));
    found.swap(expected);
    return found == expected;
  }

  Bytes expected;
  cl_mem memory;
};

void ExpectRight(bool is_right, const std::string& command) {
  Promise(is_right || IgnoringResults(), command + " gave wrong data");
}

PROMISES("transfers-take-any-size") {
  for (const std::size_t size :
       {1U, 3U, 4095U, 4097U, 65'537U, (4U << 20) + 5}) {
    const std::string of = " of " + std::to_string(size) + " bytes";
    Step("transfers" + of);
    Mirrored first(size + 67);
    Mirrored second(size + 67);
    ExpectRight(first.Agrees() && second.Agrees(), "CL_MEM_COPY_HOST_PTR" + of);

    Bytes host = NewBytes(size + 2);
    CHECK(clEnqueueWriteBuffer(rig.queue, first.memory, CL_FALSE, 13, size,
                               &host[1], 0, nullptr, nullptr));
    std::memcpy(&first.expected[13], &host[1], size);
    ExpectRight(first.Agrees(), "a write" + of);

    Bytes wanted = host;
    CHECK(clEnqueueReadBuffer(rig.queue, second.memory, CL_FALSE, 3, size,
                              &host[1], 0, nullptr, nullptr));
    CHECK(clFinish(rig.queue));
    std::memcpy(&wanted[1], &second.expected[3], size);
    ExpectRight(host == wanted, "a read" + of);

    CHECK(clEnqueueCopyBuffer(rig.queue, first.memory, second.memory, 7, 29,
                              size, 0, nullptr, nullptr));
    std::memcpy(&second.expected[29], &first.expected[7], size);
    ExpectRight(second.Agrees(), "a copy" + of);

    void* const mapped =
        CREATE(clEnqueueMapBuffer, rig.queue, second.memory, CL_TRUE,
               CL_MAP_READ | CL_MAP_WRITE, 11, size, 0, nullptr, nullptr);
    ExpectRight(std::memcmp(mapped, &second.expected[11], size) == 0,
                "a map" + of);
    std::memcpy(mapped, host.data(), size);
    std::memcpy(&second.expected[11], host.data(), size);
    CHECK(clEnqueueUnmapMemObject(rig.queue, second.memory, mapped, 0, nullptr,
                                  nullptr));
    ExpectRight(second.Agrees(), "a write through a map" + of);

    if (!HasVersion(120)) continue;
    const unsigned char pattern = 0xA7;
    CHECK(clEnqueueFillBuffer(rig.queue, first.memory, &pattern, 1, 5, size, 0,
                              nullptr, nullptr));
    std::memset(&first.expected[5], pattern, size);
    ExpectRight(first.Agrees(), "a fill" + of);
  }
}

// Where a box of bytes lies in memory. A pitch of 0 leaves no gaps.
struct Layout {
  [[nodiscard]] std::size_t Start(const Triple& box, std::size_t y,
                                  std::size_t z) const {
    const std::size_t real_row = row != 0 ? row : box[0];
    const std::size_t real_slice = slice != 0 ? slice : real_row * box[1];
    return (origin[2] + z) * real_slice + (origin[1] + y) * real_row +
           origin[0];
  }

  Triple origin;
  std::size_t row;
  std::size_t slice;
};

void CopyBox(const Triple& box, const Bytes& from, const Layout& in_from,
             Bytes& to, const Layout& in_to) {
  for (std::size_t z = 0; z < box[2]; ++z) {
    for (std::size_t y = 0; y < box[1]; ++y) {
      std::memcpy(&to[in_to.Start(box, y, z)], &from[in_from.Start(box, y, z)],
                  box[0]);
    }
  }
}

constexpr std::size_t kRoomForBoxes = 1024;

PROMISES("rectangles-follow-their-pitches") {
  const Triple box = {6, 3, 2};
  const std::pair<Layout, const char*> layouts[] = {
      {{{1, 1, 1}, 16, 80}, "both pitches"},
      {{{2, 0, 2}, 12, 48}, "narrower pitches"},
      {{{3, 0, 1}, 20, 0}, "only a row pitch"},
      {{{0, 0, 1}, 0, 0}, "no pitches"}};
  for (const auto& [from, from_name] : layouts) {
    for (const auto& [to, to_name] : layouts) {
      const std::string how =
          std::string(" from ") + from_name + " to " + to_name;
      Step("rectangles" + how);
      Mirrored first(kRoomForBoxes);
      Mirrored second(kRoomForBoxes);
      Bytes host = NewBytes(kRoomForBoxes);
      CHECK(clEnqueueWriteBufferRect(
          rig.queue, first.memory, CL_FALSE, to.origin.data(),
          from.origin.data(), box.data(), to.row, to.slice, from.row,
          from.slice, host.data(), 0, nullptr, nullptr));
      CopyBox(box, host, from, first.expected, to);
      ExpectRight(first.Agrees(), "clEnqueueWriteBufferRect" + how);

      CHECK(clEnqueueCopyBufferRect(rig.queue, first.memory, second.memory,
                                    from.origin.data(), to.origin.data(),
                                    box.data(), from.row, from.slice, to.row,
                                    to.slice, 0, nullptr, nullptr));
      CopyBox(box, first.expected, from, second.expected, to);
      ExpectRight(second.Agrees(), "clEnqueueCopyBufferRect" + how);

      Bytes wanted = host;
      CHECK(clEnqueueReadBufferRect(
          rig.queue, second.memory, CL_FALSE, from.origin.data(),
          to.origin.data(), box.data(), from.row, from.slice, to.row, to.slice,
          host.data(), 0, nullptr, nullptr));
      CHECK(clFinish(rig.queue));
      CopyBox(box, second.expected, from, wanted, to);
      ExpectRight(host == wanted, "clEnqueueReadBufferRect" + how);
    }
  }
}

void ExpectImageToFollowPitches(cl_mem_object_type type,
                                const std::string& name) {
  Step(name);
  const bool is_flat = type == CL_MEM_OBJECT_IMAGE2D;
  const auto in_bytes = [](Triple pixels) {
    pixels[0] *= sizeof(cl_int);
    return pixels;
  };
  const Layout roomy = {{}, 32, is_flat ? 0 : 192U};
  const Layout packed = {{}, 16, 64};
  const Triple whole = {4, 4, is_flat ? 1 : 4U};
  cl_image_desc shape = {};
  shape.image_type = type;
  shape.image_width = shape.image_height = 4;
  shape.image_depth = shape.image_array_size = whole[2];
  shape.image_row_pitch = roomy.row;
  shape.image_slice_pitch = roomy.slice;
  Bytes host = NewBytes(kRoomForBoxes);
  cl_mem image = CREATE(clCreateImage, rig.context, CL_MEM_COPY_HOST_PTR,
                        &kImageFormat, &shape, host.data());
  Bytes pixels(kRoomForBoxes);
  CopyBox(in_bytes(whole), host, roomy, pixels, packed);
  const auto agrees = [&] {
    Bytes found(kRoomForBoxes);
    CHECK(clEnqueueReadImage(rig.queue, image, CL_TRUE, packed.origin.data(),
                             whole.data(), 0, 0, found.data(), 0, nullptr,
                             nullptr));
    CHECK(clFinish(rig.queue));
    found.swap(pixels);
    return found == pixels;
  };
  ExpectRight(agrees(), "creating " + name + " with pitches");

  const Triple origin = {1, 2, is_flat ? 0 : 1U};
  const Triple part = {3, 2, is_flat ? 1 : 2U};
  const Layout in_image = {in_bytes(origin), packed.row, packed.slice};
  host = NewBytes(kRoomForBoxes);
  CHECK(clEnqueueWriteImage(rig.queue, image, CL_FALSE, origin.data(),
                            part.data(), roomy.row, roomy.slice, host.data(), 0,
                            nullptr, nullptr));
  CopyBox(in_bytes(part), host, roomy, pixels, in_image);
  ExpectRight(agrees(), "a write to " + name + " with pitches");

  Bytes wanted = host = NewBytes(kRoomForBoxes);
  CHECK(clEnqueueReadImage(rig.queue, image, CL_FALSE, origin.data(),
                           part.data(), roomy.row, roomy.slice, host.data(), 0,
                           nullptr, nullptr));
  CHECK(clFinish(rig.queue));
  CopyBox(in_bytes(part), pixels, in_image, wanted, roomy);
  ExpectRight(host == wanted, "a read of " + name + " with pitches");
  CHECK(clReleaseMemObject(image));
}

PROMISES("images-follow-their-pitches") {
  Needs(HasImages(), "images");
  ExpectImageToFollowPitches(CL_MEM_OBJECT_IMAGE2D, "a 2D image");
  ExpectImageToFollowPitches(CL_MEM_OBJECT_IMAGE2D_ARRAY, "an image array");
  if (DeviceHas(Place::kImage3D)) {
    ExpectImageToFollowPitches(CL_MEM_OBJECT_IMAGE3D, "a 3D image");
  }
}

PROMISES("launches-cover-their-range") {
  // Each work-item marks its own byte of a cube.
  const char* text = R"(
kernel void mark(global uchar* cube) {
  cube[(get_global_id(2) * 8 + get_global_id(1)) * 8 + get_global_id(0)] +=
      get_work_dim() + 4 * get_local_id(0) + 16 * get_group_id(0);
})";
  cl_program program =
      CREATE(clCreateProgramWithSource, rig.context, 1, &text, nullptr);
  CHECK(clBuildProgram(program, 1, &rig.device, "", nullptr, nullptr));
  cl_kernel mark = CREATE(clCreateKernel, program, "mark");
  std::size_t most = 0;
  CHECK(clGetKernelWorkGroupInfo(mark, rig.device, CL_KERNEL_WORK_GROUP_SIZE,
                                 sizeof most, &most, nullptr));
  // One size for all, since a driver may compile for each.
  const Triple group = {std::min<std::size_t>(most, 2), 1, 1};
  const Region ranges[] = {{8, {1, 0, 0}, {510, 1, 1}},
                           {8, {2, 1, 0}, {4, 5, 1}},
                           {8, {1, 3, 2}, {6, 2, 3}}};
  cl_uint dimensions = 0;
  for (const Region& range : ranges) {
    const std::string name =
        "a launch in " + std::to_string(++dimensions) + "D";
    Step(name);
    Mirrored cube(512);
    SetArgument(mark, 0, cube.memory);
    CHECK(clEnqueueNDRangeKernel(rig.queue, mark, dimensions,
                                 range.origin.data(), range.size.data(),
                                 group.data(), 0, nullptr, nullptr));
    std::size_t item = 0;
    for (const std::size_t index : range.Indices()) {
      const std::size_t x = item++ % range.size[0];
      cube.expected[index] += static_cast<unsigned char>(
          dimensions + 4 * (x % group[0]) + 16 * (x / group[0]));
    }
    ExpectRight(cube.Agrees(), name);
  }
}

}  // namespace
}  // namespace clguard::scenarios
