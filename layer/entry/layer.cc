// The four functions that a loader looks for.

#include <CL/cl_icd.h>

#include <algorithm>
#include <cstring>

#include "clguard/clguard.h"
#include "layer/api/dispatch.h"
#include "layer/entry/behind.h"
#include "layer/entry/routes.h"
#include "layer/entry/startup.h"
#include "layer/platform/os/threads.h"
#include "layer/report/log.h"
#include "layer/shutdown/on_request.h"

#if !defined(_WIN32)
#include "layer/entry/loader_watch.h"
#endif

namespace clguard {
namespace {

// From cl_layer.h, which declares these functions as imports, and whose older
// versions lack two of them.
constexpr cl_uint kLayerApiVersion = 0x4240;
constexpr cl_uint kLayerName = 0x4241;
constexpr cl_uint kLayerApiVersion100 = 100;

constinit const objects::Dispatch kEmptyTable{};

template <class T>
cl_int Reply(const T& answer, size_t size, void* value, size_t* size_out) {
  if (value != nullptr) {
    if (size < sizeof answer) return CL_INVALID_VALUE;
    std::memcpy(value, &answer, sizeof answer);
  }
  if (size_out != nullptr) *size_out = sizeof answer;
  return CL_SUCCESS;
}

cl_int Init(cl_uint count, const cl_icd_dispatch* target, cl_uint* count_out,
            const cl_icd_dispatch** table_out, const void* loader) {
  if (target == nullptr || count_out == nullptr || table_out == nullptr) {
    return CL_INVALID_VALUE;
  }
  const cl_icd_dispatch* table = nullptr;
  report::IgnoringOom([&] {
    if (platform::IsDetaching()) return;
    table = entry::OnInitLayer(*target, count,
                               reinterpret_cast<platform::Address>(loader));
  });
  // A loader passes null slots through.
  *table_out = table != nullptr ? table : &kEmptyTable;
  *count_out = std::min(count, api::kSlotCount);
  return CL_SUCCESS;
}

}  // namespace
}  // namespace clguard

extern "C" {

CLGUARD_API cl_int CL_API_CALL clGetLayerInfo(cl_uint name, size_t size,
                                              void* value, size_t* size_out) {
  using clguard::Reply;
  switch (name) {
    case clguard::kLayerApiVersion:
      return Reply(clguard::kLayerApiVersion100, size, value, size_out);
    case clguard::kLayerName:
      return Reply("clguard " CLGUARD_VERSION, size, value, size_out);
    case clguard::kLayerIsGuarding:
      return Reply(cl_bool{clguard::IsGuarding()}, size, value, size_out);
    case clguard::entry::kQueryRoute:
      return Reply(clguard::entry::route.load(), size, value, size_out);
    case clguard::entry::kQueryOpenBehind:
      return Reply(&clguard::entry::OpenBehind, size, value, size_out);
#if !defined(_WIN32)
    case clguard::entry::kQueryBeforeDlopen:
      return Reply(&clguard::entry::BeforeDlopen, size, value, size_out);
#endif
    default:
      return CL_INVALID_VALUE;
  }
}

CLGUARD_API cl_int CL_API_CALL clInitLayer(cl_uint count,
                                           const cl_icd_dispatch* target,
                                           cl_uint* count_out,
                                           const cl_icd_dispatch** table_out) {
  return clguard::Init(count, target, count_out, table_out,
                       CLGUARD_RETURN_ADDRESS());
}

// The specification forbids exit handlers to a layer started this way, because
// the loader may unload it. This one cannot be unloaded, and pins the loader.
CLGUARD_API cl_int CL_API_CALL clInitLayerWithProperties(
    cl_uint count, const cl_icd_dispatch* target, cl_uint* count_out,
    const cl_icd_dispatch** table_out, const cl_properties* /*properties*/) {
  return clguard::Init(count, target, count_out, table_out,
                       CLGUARD_RETURN_ADDRESS());
}

CLGUARD_API cl_int CL_API_CALL clDeinitLayer() {
  if (clguard::IsGuarding() && !clguard::platform::IsDetaching()) {
    clguard::report::IgnoringOom(clguard::shutdown::OnLoaderGone);
  }
  return CL_SUCCESS;
}

}  // extern "C"
