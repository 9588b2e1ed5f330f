// Preloaded, this makes the layer's allocations fail on request, and no one
// else's.

#include <dlfcn.h>
#include <execinfo.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstring>

extern "C" void* __libc_malloc(size_t size);

namespace {

// How many of the layer's allocations succeed before all fail. Negative: all.
std::atomic<long> allowed = -1;

// Whether the nearest caller outside the runtime libraries is the layer.
bool CalledByLayer() {
  void* frames[8];
  const int count = backtrace(frames, 8);
  for (int i = 0; i < count; ++i) {
    Dl_info module = {};
    if (dladdr(frames[i], &module) == 0) return false;
    const auto is = [&](const char* name) {
      return std::strstr(module.dli_fname, name) != nullptr;
    };
    if (!is("failing_malloc") && !is("libstdc++") && !is("libabsl"))
      return is("libclguard.so");
  }
  return false;
}

}  // namespace

#pragma GCC visibility push(default)

extern "C" void FailLayerAllocationsAfter(long count) {
  CalledByLayer();  // The first backtrace allocates.
  allowed = count;
}

extern "C" void* malloc(size_t size) {
  if (allowed >= 0 && CalledByLayer()) {
    long left = allowed;
    while (left > 0 && !allowed.compare_exchange_weak(left, left - 1)) {
    }
    if (left == 0) {
      errno = ENOMEM;
      return nullptr;
    }
  }
  return __libc_malloc(size);
}

#pragma GCC visibility pop
