// A small grid of ints, in any of the places where OpenCL keeps data.

#ifndef CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_PROMISES_STORE_H_
#define CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_PROMISES_STORE_H_

#include <array>
#include <cstdint>
#include <vector>

#include "layer/tools/scenarios/programs/promises/bench.h"

namespace clguard::scenarios {

// A row of 64, a square of 8 by 8, or a cube of 4 by 4 by 4. A pixel is one
// int.
using Grid = std::array<cl_int, 64>;

// Its items differ from each other, and from those of every earlier one.
Grid NewGrid();

using Triple = std::array<std::size_t, 3>;

// Some items of a grid.
struct Region {
  // Of the items in the grid, in order.
  [[nodiscard]] std::vector<std::size_t> Indices() const;

  std::size_t side = 0;  // The grid's width and height.
  Triple origin{};
  Triple size{};
};

enum class Place : std::uint8_t {
  kHost,
  kBuffer,
  kHostPtrBuffer,       // CL_MEM_USE_HOST_PTR, aligned to a page.
  kOddHostPtrBuffer,    // The same, unaligned, so that drivers keep a copy.
  kAllocHostPtrBuffer,  // CL_MEM_ALLOC_HOST_PTR.
  kReadOnlyBuffer,      // For kernels. The host may still write to it.
  kWriteOnlyBuffer,
  kSubBuffer,  // Some way into its parent.
  kImage2D,
  kHostPtrImage2D,
  kImage3D,
  kSvm,
};

const char* Name(Place place);
bool DeviceHas(Place place);
bool IsImage(Place place);

inline constexpr cl_image_format kImageFormat = {CL_RGBA, CL_UNSIGNED_INT8};

class Store {
 public:
  Store(Place where, const Grid& contents);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store();

  // Lets go of the memory objects. Read is then for the host and SVM only.
  void Release();

  // `contents` must last until the command has ended.
  void EnqueueWrite(cl_command_queue queue, const Grid& contents,
                    const WaitList& list, cl_event* event,
                    cl_bool blocking = CL_FALSE) const;

  // On rig.queue, so it waits for no other queue's commands.
  [[nodiscard]] Grid Read() const;

  // All of it, in the shape that its place has.
  [[nodiscard]] Region Whole() const;

  const Place place;
  cl_mem memory = nullptr;
  cl_mem parent = nullptr;
  std::size_t offset = 0;     // In the parent, in bytes.
  cl_int* pointer = nullptr;  // On the host or in SVM.
};

// True if results are ignored.
bool Same(const Grid& found, const Grid& expected);

}  // namespace clguard::scenarios

#endif  // CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_PROMISES_STORE_H_
