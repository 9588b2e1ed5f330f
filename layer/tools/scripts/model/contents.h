// What a memory object is known to hold.

#ifndef CLGUARD_LAYER_TOOLS_SCRIPTS_MODEL_CONTENTS_H_
#define CLGUARD_LAYER_TOOLS_SCRIPTS_MODEL_CONTENTS_H_

#include <cstdint>
#include <vector>

namespace clguard::scripts {

// Rows of bytes, which start `pitch` apart. On the host they lie packed.
struct Region {
  [[nodiscard]] std::uint64_t bytes() const { return row_bytes * rows; }
  [[nodiscard]] std::uint64_t end() const {
    return offset + pitch * (rows - 1) + row_bytes;
  }
  [[nodiscard]] Region Shifted(std::uint64_t by) const {
    return {offset + by, row_bytes, rows, pitch};
  }
  // Counts the gaps between rows too.
  [[nodiscard]] bool Overlaps(const Region& other) const {
    return offset < other.end() && other.offset < end();
  }

  std::uint64_t offset = 0;
  std::uint64_t row_bytes = 0;
  std::uint64_t rows = 1;
  std::uint64_t pitch = 0;
};

// Aligned 32-bit words that all have one value.
struct Run {
  bool operator==(const Run&) const = default;

  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  std::uint32_t value = 0;
};

// It forgets what is unaligned or in very many pieces, so a step has a bounded
// cost.
class Contents {
 public:
  // The runs of both count from the start of the packed rows.
  [[nodiscard]] std::vector<Run> Read(Region region) const;
  void Write(Region region, const std::vector<Run>& known);

 private:
  std::vector<Run> runs_;
};

}  // namespace clguard::scripts

#endif  // CLGUARD_LAYER_TOOLS_SCRIPTS_MODEL_CONTENTS_H_
