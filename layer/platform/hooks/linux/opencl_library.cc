#include "layer/platform/hooks/opencl_library.h"

#include <dlfcn.h>
#include <unistd.h>

#include "layer/platform/hooks/linux/patch.h"
#include "layer/platform/hooks/loaders.h"

namespace clguard::platform {
namespace {

// Where the dynamic linker looks on the program's behalf, less its cache.
std::vector<std::string> SearchFolders() {
  std::vector<std::string> folders;
#if defined(__GLIBC__)
  void* const handle = dlopen(nullptr, RTLD_LAZY);
  Dl_serinfo size{};
  if (handle == nullptr || dlinfo(handle, RTLD_DI_SERINFOSIZE, &size) != 0) {
    return folders;
  }
  std::vector<Dl_serinfo> list(size.dls_size / sizeof size + 1, size);
  if (dlinfo(handle, RTLD_DI_SERINFO, list.data()) != 0) return folders;
  const Dl_serpath* const paths = list.front().dls_serpath;
  for (const Dl_serpath& path : std::span(paths, size.dls_cnt)) {
    folders.emplace_back(path.dls_name);
  }
#endif
  return folders;
}

}  // namespace

std::vector<std::string> OpenClOnSearchPath() {
  std::vector<std::string> files;
  for (const std::string& folder : SearchFolders()) {
    for (const char* name : {"/libOpenCL.so.1", "/libOpenCL.so"}) {
      const std::string file = folder + name;
      if (access(file.c_str(), F_OK) == 0) files.push_back(file);
    }
  }
  return files;
}

void* OpenLibrary(const std::string& path, std::string& error) {
  void* const library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NODELETE);
  if (library == nullptr) error = dlerror();
  return library;
}

void* FunctionIn(void* library, const char* name) {
  void* const function = dlsym(library, name);
  dlerror();  // A failed lookup must not show in the program's.
  return function;
}

bool IsIcdLoader(Address address) { return LoaderAt(address).has_value(); }

void BindToItself(Address address) {
  ForEachImage([&](const ElfImage& image) {
    if (!image.Contains(address)) return true;
    Patch patch;
    for (const auto& [word, function] : image.OwnSlots("cl")) {
      patch.Add(image, word, function);
    }
    const Guard guard(locks::patches);
    patch.Apply();
    return false;
  });
}

}  // namespace clguard::platform
