// A command touches all that it names and nothing else, whatever the size and
// the shape. Drivers choose another path for the large, the odd and the flat.

#include <algorithm>
#include <cstring>
#include <limits>
#include <string_view>
#include <type_traits>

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

bool DeviceHasFormat(const cl_image_format& wanted) {
  cl_uint count = 0;
  CHECK(clGetSupportedImageFormats(rig.context, CL_MEM_READ_WRITE,
                                   CL_MEM_OBJECT_IMAGE2D, 0, nullptr, &count));
  if (count == 0) return false;
  std::vector<cl_image_format> formats(count);
  CHECK(clGetSupportedImageFormats(rig.context, CL_MEM_READ_WRITE,
                                   CL_MEM_OBJECT_IMAGE2D, count, formats.data(),
                                   nullptr));
  return std::ranges::any_of(formats, [&](const cl_image_format& it) {
    return it.image_channel_order == wanted.image_channel_order &&
           it.image_channel_data_type == wanted.image_channel_data_type;
  });
}

struct ChannelOrder {
  cl_channel_order order;
  std::string_view channels;  // As they lie in memory.
};

// Fills the middle one of three pixels. `Given` is the type of the colour's
// components, and `Stored` that of the pixel's.
template <typename Given, typename Stored>
void ExpectFillsOfType(cl_channel_type type, const char* type_name) {
  constexpr ChannelOrder kOrders[] = {{CL_R, "R"},       {CL_A, "A"},
                                      {CL_RG, "RG"},     {CL_RGBA, "RGBA"},
                                      {CL_BGRA, "BGRA"}, {CL_ARGB, "ARGB"}};
  constexpr Stored kMost = std::numeric_limits<Stored>::max();
  std::array<Stored, 4> stored = {1, 50, kMost / 2, kMost / 4 * 3};
  std::array<Given, 4> colour{};
  if constexpr (std::is_signed_v<Stored>) stored[1] = -50;
  for (std::size_t i = 0; i < colour.size(); ++i) {
    if constexpr (std::is_floating_point_v<Given> &&
                  std::is_integral_v<Stored>) {
      // Every rounding that is allowed takes the quarter off again.
      colour[i] = (static_cast<Given>(stored[i]) + 0.25F) / kMost;
    } else {
      colour[i] = Given{stored[i]};
    }
  }
  for (const auto& [order, channels] : kOrders) {
    const cl_image_format format = {order, type};
    if (!DeviceHasFormat(format)) continue;
    const std::string name =
        "a fill of a CL_" + std::string(channels) + " image of " + type_name;
    Step(name);
    std::vector<Stored> expected(3 * channels.size(), 7);
    cl_mem image = CREATE(clCreateImage2D, rig.context, CL_MEM_COPY_HOST_PTR,
                          &format, 3, 1, 0, expected.data());
    for (std::size_t i = 0; i < channels.size(); ++i) {
      expected[channels.size() + i] =
          stored[std::string_view("RGBA").find(channels[i])];
    }
    const Region middle = {3, {1, 0, 0}, {1, 1, 1}};
    const Region all = {3, {}, {3, 1, 1}};
    std::vector<Stored> found(expected.size());
    CHECK(clEnqueueFillImage(rig.queue, image, colour.data(),
                             middle.origin.data(), middle.size.data(), 0,
                             nullptr, nullptr));
    CHECK(clEnqueueReadImage(rig.queue, image, CL_FALSE, all.origin.data(),
                             all.size.data(), 0, 0, found.data(), 0, nullptr,
                             nullptr));
    CHECK(clFinish(rig.queue));
    ExpectRight(found == expected, name);
    CHECK(clReleaseMemObject(image));
  }
}

PROMISES("image-fills-follow-the-format") {
  Needs(HasImages(), "images");
  ExpectFillsOfType<cl_float, cl_uchar>(CL_UNORM_INT8, "CL_UNORM_INT8");
  ExpectFillsOfType<cl_float, cl_ushort>(CL_UNORM_INT16, "CL_UNORM_INT16");
  ExpectFillsOfType<cl_float, cl_float>(CL_FLOAT, "CL_FLOAT");
  ExpectFillsOfType<cl_int, cl_char>(CL_SIGNED_INT8, "CL_SIGNED_INT8");
  ExpectFillsOfType<cl_int, cl_short>(CL_SIGNED_INT16, "CL_SIGNED_INT16");
  ExpectFillsOfType<cl_int, cl_int>(CL_SIGNED_INT32, "CL_SIGNED_INT32");
  ExpectFillsOfType<cl_uint, cl_uchar>(CL_UNSIGNED_INT8, "CL_UNSIGNED_INT8");
  ExpectFillsOfType<cl_uint, cl_ushort>(CL_UNSIGNED_INT16, "CL_UNSIGNED_INT16");
  ExpectFillsOfType<cl_uint, cl_uint>(CL_UNSIGNED_INT32, "CL_UNSIGNED_INT32");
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

// One byte changes at a time, since a driver may skip what looks unchanged.
void ExpectValuesToArriveWhole() {
  // A loop over an argument would crash the compiler of rusticl 22.3.
  const char* text = R"(
typedef struct { uchar16 first, second, third, fourth, fifth; } Block;
kernel void echo(global uchar* out, uchar a, uchar4 b, uchar16 c, Block d) {
  out[0] = a;
  vstore4(b, 0, out + 1);
  vstore16(c, 0, out + 5);
  vstore16(d.first, 0, out + 21);
  vstore16(d.second, 1, out + 21);
  vstore16(d.third, 2, out + 21);
  vstore16(d.fourth, 3, out + 21);
  vstore16(d.fifth, 4, out + 21);
})";
  constexpr std::size_t kStarts[] = {0, 1, 5, 21, 101};  // And the last's end.
  Step("arguments of several sizes");
  cl_program program =
      CREATE(clCreateProgramWithSource, rig.context, 1, &text, nullptr);
  CHECK(clBuildProgram(program, 1, &rig.device, "", nullptr, nullptr));
  cl_kernel echo = CREATE(clCreateKernel, program, "echo");
  Mirrored out(kStarts[4]);
  Bytes values = NewBytes(kStarts[4]);
  const auto set = [&](cl_uint i) {
    const Bytes value(values.data() + kStarts[i],
                      values.data() + kStarts[i + 1]);
    CHECK(clSetKernelArg(echo, i + 1, value.size(), value.data()));
  };
  SetArgument(echo, 0, out.memory);
  for (cl_uint i = 0; i < 4; ++i) set(i);
  for (cl_uint i = 0; i < 4; ++i) {
    for (std::size_t at = kStarts[i]; at < kStarts[i + 1]; ++at) {
      ++values[at];
      set(i);
      CHECK(clEnqueueTask(rig.queue, echo, 0, nullptr, nullptr));
      out.expected = values;
      if (!Promise(out.Agrees() || IgnoringResults(),
                   "a launch had wrong arguments after one byte of " +
                       std::to_string(kStarts[i + 1] - kStarts[i]) +
                       " had changed")) {
        return;
      }
    }
  }
}

PROMISES("arguments-arrive-whole") {
  ExpectValuesToArriveWhole();
  if (!HasSvm()) return;
  Step("arguments that point into SVM");
  cl_kernel add = CREATE(clCreateKernel, rig.program, "add_one");
  for (const std::size_t offset : {1U, 16U, 32U, 47U}) {
    Grid expected = NewGrid();
    const Store store(Place::kSvm, expected);
    CHECK(clSetKernelArgSVMPointer(add, 0, store.pointer + offset));
    CHECK(rig.Launch(add));
    std::for_each_n(&expected[offset], kItems, [](cl_int& it) { ++it; });
    Promise(Same(store.Read(), expected),
            "an argument that points into SVM lost its offset");
  }
}

}  // namespace
}  // namespace clguard::scenarios
