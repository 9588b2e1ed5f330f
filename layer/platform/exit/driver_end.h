// How far the drivers' own end would have come by now, if the layer did not
// hold it back.

#ifndef CLGUARD_LAYER_PLATFORM_EXIT_DRIVER_END_H_
#define CLGUARD_LAYER_PLATFORM_EXIT_DRIVER_END_H_

#include <atomic>
#include <cstdint>

namespace clguard::platform {

enum class DriverEnd : std::uint8_t {
  kAhead,
  // What they set up after they were loaded would be gone: a compiler's
  // statics, which are made at its first use.
  kLazyParts,
  kBegun,
  kProgramEnded,  // So whatever calls now is not the program.
};

// Set it before HoldDriversBack(). It costs an exit handler for each of theirs.
inline constinit std::atomic<bool> follows_driver_end = false;
inline constinit std::atomic<DriverEnd> driver_end = DriverEnd::kAhead;

inline void ReachDriverEnd(DriverEnd reached) {
  DriverEnd seen = driver_end;
  while (follows_driver_end && seen < reached &&
         !driver_end.compare_exchange_weak(seen, reached)) {
  }
}

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_EXIT_DRIVER_END_H_
