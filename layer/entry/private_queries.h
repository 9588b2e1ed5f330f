// Names for clGetLayerInfo, outside the registry's ranges, by which clguard's
// other files reach the layer. A name's answer never changes its type.

#ifndef CLGUARD_LAYER_ENTRY_PRIVATE_QUERIES_H_
#define CLGUARD_LAYER_ENTRY_PRIVATE_QUERIES_H_

#include <CL/cl_icd.h>

#include <atomic>

namespace clguard::entry {

// How the layer first got into the path of calls.
enum class Route : cl_uint { kNone, kLayer, kTables, kStandIn };
inline constexpr cl_uint kQueryRoute = 0x434C4702;

// Linux only. `caller` is about to call dlopen.
using BeforeDlopenFunction = void (*)(const void* caller);
inline constexpr cl_uint kQueryBeforeDlopen = 0x434C4703;

// Opens the library behind the stand-in that has `calls`, and returns where
// this call is to go. Sets `calls` once that holds for all later ones.
using OpenBehindFunction =
    const cl_icd_dispatch* (*)(std::atomic<const cl_icd_dispatch*>& calls);
inline constexpr cl_uint kQueryOpenBehind = 0x434C4705;  // 04 is retired.

// What only a stand-in exports.
inline constexpr const char* kStandInMark = "clguard_stand_in";

// The library that the stand-in forwards to.
inline constexpr const char* kOpenClVariable = "CLGUARD_OPENCL";
// Set for the preloaded library by `clguard run --isolate`.
inline constexpr const char* kIsolateVariable = "CLGUARD_ISOLATE";

using GetLayerInfo = cl_int CL_API_CALL(cl_uint, size_t, void*, size_t*);

// Zero if that copy of the layer does not know the name.
template <class T>
T Ask(GetLayerInfo* get_info, cl_uint name) {
  T answer{};
  if (get_info != nullptr) get_info(name, sizeof answer, &answer, nullptr);
  return answer;
}

}  // namespace clguard::entry

#endif  // CLGUARD_LAYER_ENTRY_PRIVATE_QUERIES_H_
