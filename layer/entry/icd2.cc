#include "layer/entry/icd2.h"

#include "layer/platform/hooks/loaders.h"
#include "layer/platform/os/process.h"

namespace clguard::entry {

bool LoadersDataIsTable(cl_platform_id id) {
  cl_icd_dispatch data{};
  if (!platform::ReadMemory(LoadersDataOf(id), &data,
                            offsetof(cl_icd_dispatch, clEnqueueReadBuffer))) {
    return false;
  }
  // A driver that also serves older loaders has a full table to compare with.
  const auto* const own = *reinterpret_cast<cl_icd_dispatch**>(id);
  auto* const get_info = reinterpret_cast<void*>(data.clGetPlatformInfo);
  if (get_info == nullptr) return false;
  if (data.clGetPlatformInfo == own->clGetPlatformInfo) return true;

  const auto code = reinterpret_cast<platform::Address>(get_info);
  if (platform::LoaderAt(code)) return false;
  const auto find = reinterpret_cast<void*(CL_API_CALL*)(const char*)>(
      platform::FindExport(code, "clGetExtensionFunctionAddress"));
  if (find == nullptr) return false;
  const auto find_for =
      reinterpret_cast<void*(CL_API_CALL*)(cl_platform_id, const char*)>(
          find("clIcdGetFunctionAddressForPlatformKHR"));
  return find_for != nullptr && find_for(id, "clGetPlatformInfo") == get_info;
}

}  // namespace clguard::entry
