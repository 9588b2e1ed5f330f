// The way down to the drivers, and what the layer must know about each.

#ifndef CLGUARD_LAYER_OBJECTS_DRIVERS_H_
#define CLGUARD_LAYER_OBJECTS_DRIVERS_H_

#include <cstdint>
#include <span>
#include <string>

#include "layer/objects/record.h"

namespace clguard::objects {

struct Dispatch : cl_icd_dispatch {
  // OpenCL 3.1's slot, for headers that end before it.
  void* room_for_one_more;
};

// The next layer or the loader. Written only while a loader starts the layer.
inline constinit Dispatch next{};

struct Driver {
  cl_platform_id platform = nullptr;
  std::string name;
  std::string version_text;
  // 120 for OpenCL 1.2. A driver's table may end with its version's last call.
  int version = 100;

  // The specification lets the last release of a busy queue return at once,
  // but several drivers wait, and programs come to rely on that.
  bool release_may_wait = true;
  // An event keeps its queue usable.
  bool events_keep_queue = false;
  // Commands start without a flush.
  bool runs_unflushed = false;
  // Its threads still use a queue's sub-device a moment after clFinish, with no
  // reference to it.
  bool uses_devices_late = false;
  // clFinish does not wait for commands that were flushed earlier.
  bool finish_returns_early = false;
  // Has no threads: commands and callbacks run inside clFlush and the waits,
  // and nothing is safe from two threads at once.
  bool synchronous = false;
  // Keeps thread-local state that exit() destroys before any destructor runs.
  bool needs_live_thread = false;
};

// Asks each platform for its name and version. Does not enumerate devices,
// which would start threads that a forked child then lacks.
void DiscoverDrivers();

// Without the entry at index 0, which stands for an unknown driver.
std::span<const Driver> Drivers();
bool AnyDriver(bool Driver::*trait);
const Driver& DriverAt(std::uint8_t index);
inline const Driver& DriverOf(const Record& record) {
  return DriverAt(record.driver());
}
std::uint8_t DriverIndex(cl_platform_id platform);

// Enough to release an object after its record has been reused.
struct Reference {
  explicit Reference(const Record& record)
      : handle(HandleOf(record)),
        context(record.context() ? record.context()->key() : nullptr),
        type(record.type()),
        driver(record.driver()),
        extension_family(record.Has(kExtensionFamily)) {}

  void* handle;
  const void* context;
  Type type;
  std::uint8_t driver;
  bool extension_family;
};

cl_int DriverRetain(const Reference& object);
cl_int DriverRelease(const Reference& object);

// The driver's own count, or 0 if it has none to give. It may include internal
// references and is stale at once, so nothing unsafe may follow from it.
cl_uint DriverCount(const Reference& object);

// Null if it failed.
cl_event EnqueueMarker(cl_command_queue queue, const Driver& driver);

// Negative if the command failed or the query did.
cl_int EventStatus(cl_event event);

// One fixed-size answer from a clGet*Info function, or zero.
template <class T, class Function, class Object>
T Query(Function get_info, Object object, cl_uint name) {
  T value{};
  const cl_int result = get_info(object, name, sizeof value, &value, nullptr);
  return result == CL_SUCCESS ? value : T{};
}

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_DRIVERS_H_
