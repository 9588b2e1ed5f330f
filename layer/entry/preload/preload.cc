// libclguard_preload.so. It only stands in front of dlopen, and loads the layer
// when an ICD loader opens its first driver. So a process that never uses
// OpenCL loads nothing more, and it defines no OpenCL function that a program
// could mistake for a loader's.

#include <dlfcn.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string>

#include "layer/entry/preload/isolate.h"
#include "layer/entry/private_queries.h"
#include "layer/platform/os/linux/elf_image.h"

namespace clguard::entry {
namespace {

constexpr const char* kLayerName = "libclguard.so";

constinit std::atomic<BeforeDlopenFunction> tell_layer = nullptr;
constinit std::atomic<bool> warned = false;

// With links resolved, and before the program can leave a relative path behind.
const char* OwnPath() {
  static constinit char path[PATH_MAX]{};
  if (Dl_info self{}; path[0] == '\0' && dladdr(&tell_layer, &self) != 0 &&
                      realpath(self.dli_fname, path) == nullptr) {
    path[0] = '\0';
  }
  return path;
}

[[gnu::constructor]] void RememberOwnPath() {
  const int saved = errno;
  OwnPath();
  errno = saved;
}

void LoadLayer() {
  std::string path = OwnPath();
  path.replace(path.rfind('/') + 1, path.npos, kLayerName);
  if (void* layer = NextDlopen()(path.c_str(), RTLD_NOW)) {
    tell_layer = Ask<BeforeDlopenFunction>(
        reinterpret_cast<GetLayerInfo*>(dlsym(layer, "clGetLayerInfo")),
        kQueryBeforeDlopen);
  }
  const char* const error = dlerror();
  if (tell_layer == nullptr && !warned.exchange(true)) {
    std::fprintf(stderr, "clguard: warning: running unguarded: %s\n",
                 error != nullptr ? error : "the layer is of another version");
  }
}

enum class Caller { kOther, kLoader, kLoaderThatStartsLayer };

Caller Identify(const void* address) {
  Caller caller = Caller::kOther;
  if (!platform::ElfImage::ModuleExports(address, "clGetPlatformIDs")) {
    return caller;
  }
  platform::ForEachImage([&](const platform::ElfImage& image) {
    if (!image.Contains(reinterpret_cast<platform::Address>(address))) {
      return true;
    }
    if (!image.IsIcdLoader()) return false;
    const char* const layers = secure_getenv("OPENCL_LAYERS");
    caller = layers != nullptr && std::strstr(layers, kLayerName) != nullptr &&
                     image.HasText("OPENCL_LAYERS")
                 ? Caller::kLoaderThatStartsLayer
                 : Caller::kLoader;
    return false;
  });
  return caller;
}

[[gnu::noinline]] void BeforeOpen(const char* name, int flags,
                                  const void* address) {
  if (name == nullptr || (flags & RTLD_NOLOAD) != 0) return;
  const int saved = errno;
  try {
    const Caller caller = Identify(address);
    if (caller == Caller::kLoader && tell_layer == nullptr) LoadLayer();
    if (caller != Caller::kLoaderThatStartsLayer && tell_layer != nullptr) {
      tell_layer.load()(address);
    }
    if (caller != Caller::kOther) IsolateIfAsked(name, flags);
  } catch (const std::bad_alloc&) {  // Then dlopen will hardly succeed.
  }
  errno = saved;
}

}  // namespace
}  // namespace clguard::entry

#pragma GCC visibility push(default)
extern "C" {

// glibc finds the caller's RUNPATH and $ORIGIN through the return address, so
// the last line must become a jump. This file is always optimised for that.
void* dlopen(const char* name, int flags) noexcept {
  clguard::entry::BeforeOpen(name, flags, __builtin_return_address(0));
  return clguard::entry::NextDlopen()(name, flags);
}

// By this the layer knows that it will hear of every loader.
void clguard_preload() {}

// AddressSanitizer refuses to start behind any preloaded library, in case that
// replaces malloc. This one does not.
const char* __asan_default_options() { return "verify_asan_link_order=0"; }

}  // extern "C"
#pragma GCC visibility pop
