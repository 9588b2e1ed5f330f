// The bytes of the program's memory that a command reads or writes.

#ifndef CLGUARD_LAYER_OBJECTS_HOST_REGION_H_
#define CLGUARD_LAYER_OBJECTS_HOST_REGION_H_

#include <cstddef>
#include <optional>

#include "layer/platform/os/modules.h"

namespace clguard::objects {

// Rows of equal length. What lies between them is not the command's.
struct HostRegion {
  static HostRegion Of(const void* pointer, std::size_t bytes) {
    return {reinterpret_cast<platform::Address>(pointer), bytes};
  }

  // A pitch of 0 means that nothing lies in between.
  static HostRegion Box(platform::Address start, std::size_t row,
                        std::size_t rows, std::size_t slices,
                        std::size_t row_pitch, std::size_t slice_pitch) {
    if (row_pitch == 0) row_pitch = row;
    if (slice_pitch == 0) slice_pitch = row_pitch * rows;
    if ((rows == 1 || row_pitch == row) &&
        (slices == 1 || slice_pitch == row * rows)) {
      return {start, row * rows * slices};
    }
    return {start, row, rows, row_pitch, slices, slice_pitch};
  }

  bool operator==(const HostRegion&) const = default;

  std::size_t bytes() const { return row * rows * slices; }
  platform::Address end() const {
    return start + (slices - 1) * slice_pitch + (rows - 1) * row_pitch + row;
  }

  platform::Address start = 0;
  std::size_t row = 0;
  std::size_t rows = 1;
  std::size_t row_pitch = 0;
  std::size_t slices = 1;
  std::size_t slice_pitch = 0;
};

// What a region held at one time.
class Fingerprint {
 public:
  // Covers every byte while that is cheap over all, else a sample. Nothing if
  // the memory cannot be read.
  static std::optional<Fingerprint> Take(const HostRegion& region);

  // False if it cannot be read any more.
  bool DiffersFrom(const HostRegion& region) const;

 private:
  Fingerprint(std::size_t hash, bool whole) : hash_(hash), whole_(whole) {}

  std::size_t hash_;
  bool whole_;
};

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_HOST_REGION_H_
