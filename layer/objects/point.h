#ifndef CLGUARD_LAYER_OBJECTS_POINT_H_
#define CLGUARD_LAYER_OBJECTS_POINT_H_

#include <bit>
#include <compare>
#include <cstdint>

namespace clguard::objects {

// Names a command or a user event. Records only store these; timeline.h says
// what they mean.
class Point {
 public:
  using LaneId = std::uint32_t;
  static constexpr LaneId kMostLanes = 1 << 20;
  static constexpr std::uint64_t kLastNumber = (std::uint64_t{1} << 44) - 1;

  // No point at all, which is on lane 0.
  constexpr Point() = default;
  constexpr Point(LaneId lane, std::uint64_t number)
      : bits_(std::uint64_t{lane} << kNumberBits | number) {}

  LaneId lane() const { return static_cast<LaneId>(bits_ >> kNumberBits); }
  std::uint64_t number() const { return bits_ & kLastNumber; }

  explicit operator bool() const { return bits_ != 0; }
  bool operator==(const Point&) const = default;
  std::strong_ordering operator<=>(const Point& other) const {
    return bits_ <=> other.bits_;
  }

 private:
  static constexpr int kNumberBits = std::countr_one(kLastNumber);
  std::uint64_t bits_ = 0;
};

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_POINT_H_
