// The way down to the drivers, and what the layer must know about each.

#ifndef CLGUARD_LAYER_OBJECTS_DRIVERS_H_
#define CLGUARD_LAYER_OBJECTS_DRIVERS_H_

#include <cstdint>
#include <span>
#include <string>

#include "layer/objects/record.h"
#include "layer/objects/traits.h"
#include "layer/platform/os/modules.h"

namespace clguard::objects {

struct Dispatch : cl_icd_dispatch {
  // OpenCL 3.1's slot, for headers that end before it.
  void* room_for_one_more;
};

// The next layer or the loader. Both are written only while a loader starts the
// layer. The program's calls go through `next`, and the layer's own through
// `own`, which is the same unless the layer only observes.
inline constinit Dispatch next{};
inline constinit Dispatch own{};

// Whether the layer may add to the program's calls, or wrap its callbacks.
inline bool MayAct() { return own.clReleaseEvent == next.clReleaseEvent; }

struct Driver : Traits {
  cl_platform_id platform = nullptr;
  std::string name;
  std::string version_text;
  // 120 for OpenCL 1.2. A driver's table may end with its version's last call.
  int version = 100;
  // What its objects start with, and a function in there. The table may lie on
  // the heap, but the function is always in the driver's library.
  const cl_icd_dispatch* table = nullptr;
  platform::Address code = 0;
};

// Asks each platform for its name and version. Does not enumerate devices,
// which would start threads that a forked child then lacks.
// `more` are platforms that the way down may not list. If that is a driver and
// no loader, its handles need not have a table.
void DiscoverDrivers(std::span<const cl_platform_id> more = {},
                     bool is_driver = false);

// 120 for OpenCL 1.2.
int VersionOf(decltype(cl_icd_dispatch::clGetPlatformInfo) get_info,
              cl_platform_id platform);

// Without the entry at index 0, which stands for an unknown driver.
std::span<const Driver> Drivers();
bool AnyDriver(bool Traits::*trait);
const Driver& DriverAt(std::uint8_t index);
inline const Driver& DriverOf(const Record& record) {
  return DriverAt(record.driver());
}
std::uint8_t DriverIndex(cl_platform_id platform);

// Enough to release an object after its record has been reused.
struct Reference {
  explicit Reference(const Record& record)
      : handle(HandleOf(record)),
        parent(record.parent()),
        type(record.type()),
        driver(record.driver()),
        extension_family(record.Has(kExtensionFamily)) {}

  void* handle;
  const Record* parent;  // The caller keeps it held.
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

// Negative if the command failed or the query did. On GPU drivers this flushes
// or enqueues, so a correct program must not get here before exit.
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
