// Someone else's layer: a pass-through one, or with LOGGING_LAYER one that has
// statics of its own. drivers.h describes them.

#include <CL/cl_icd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <type_traits>

#ifdef _WIN32
#define LAYER_EXPORT extern "C" __declspec(dllexport)
#else
#define LAYER_EXPORT extern "C" __attribute__((visibility("default")))
#endif

namespace {

constexpr cl_uint kSlots = sizeof(cl_icd_dispatch) / sizeof(void*);
cl_icd_dispatch target;
cl_icd_dispatch own;

#ifdef LOGGING_LAYER
std::atomic<bool> destroyed = false;

struct Counts {
  ~Counts() {
    destroyed = true;
    std::printf("logging layer: %d calls, %d releases\n", calls.load(),
                releases.load());
  }
  std::atomic<int> calls = 0;
  std::atomic<int> releases = 0;
} counts;

void Count(bool is_release) {
  if (destroyed) {
    std::fputs("logging layer: called after its destructor\n", stderr);
    std::abort();
  }
  ++counts.calls;
  if (is_release) ++counts.releases;
}
#else
void Count(bool /*is_release*/) {}
#endif

template <auto kSlot, bool kIsRelease, typename R, typename... Arguments>
R CL_API_CALL Forward(Arguments... arguments) {
  Count(kIsRelease);
  return (target.*kSlot)(arguments...);
}

template <auto kSlot, bool kIsRelease>
void Install() {
  // Another system's slots are untyped.
  if constexpr (!std::is_same_v<decltype(own.*kSlot), void*&>) {
    if (target.*kSlot != nullptr) own.*kSlot = Forward<kSlot, kIsRelease>;
  }
}

constexpr bool IsRelease(const char* name) {
  return std::equal(name, name + 5, "clRel");
}

}  // namespace

LAYER_EXPORT cl_int CL_API_CALL clGetLayerInfo(cl_uint name, size_t size,
                                               void* value, size_t* size_ret) {
  constexpr cl_uint kApiVersionQuery = 0x4240;
  constexpr cl_uint kApiVersion = 100;
  if (name != kApiVersionQuery ||
      (value != nullptr && size < sizeof kApiVersion)) {
    return CL_INVALID_VALUE;
  }
  if (value != nullptr) std::memcpy(value, &kApiVersion, sizeof kApiVersion);
  if (size_ret != nullptr) *size_ret = sizeof kApiVersion;
  return CL_SUCCESS;
}

LAYER_EXPORT cl_int CL_API_CALL clInitLayer(cl_uint count,
                                            const cl_icd_dispatch* next,
                                            cl_uint* count_ret,
                                            const cl_icd_dispatch** table_ret) {
  *count_ret = std::min(count, kSlots);
  std::memcpy(&target, next, *count_ret * sizeof(void*));
#define SLOT(name) Install<&cl_icd_dispatch::name, IsRelease(#name)>();
#include "tests/support/slots.def"
#undef SLOT
  *table_ret = &own;
  return CL_SUCCESS;
}

LAYER_EXPORT cl_int CL_API_CALL clInitLayerWithProperties(
    cl_uint count, const cl_icd_dispatch* next, cl_uint* count_ret,
    const cl_icd_dispatch** table_ret, const cl_properties* /*properties*/) {
  return clInitLayer(count, next, count_ret, table_ret);
}

LAYER_EXPORT cl_int CL_API_CALL clDeinitLayer() { return CL_SUCCESS; }
