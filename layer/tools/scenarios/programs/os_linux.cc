#include <dlfcn.h>
#include <malloc.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "layer/tools/scenarios/programs/os.h"
#include "layer/tools/scenarios/programs/scenario.h"

namespace clguard::scenarios {
namespace {

void* OrFail(void* result) {
  if (result == nullptr) Fail(dlerror());
  return result;
}

std::int64_t HeapInUse() {
#ifdef __GLIBC__
  // Its successor came with glibc 2.33, and an int is enough here.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  const struct mallinfo heap = mallinfo();
#pragma GCC diagnostic pop
  return std::int64_t{heap.uordblks} + heap.hblkhd;
#else
  return 0;
#endif
}

}  // namespace

void* LoadModule(const char* name) {
  // Not by run path: a sanitizer's dlopen would not look there.
  const std::filesystem::path path =
      std::filesystem::read_symlink("/proc/self/exe")
          .replace_filename("libscenario_" + std::string(name) + ".so");
  return OrFail(dlopen(path.c_str(), RTLD_NOW));
}

void* LoadOpenClLoader() { return OrFail(dlopen("libOpenCL.so.1", RTLD_NOW)); }

void* FindSymbol(void* module, const char* name) {
  return OrFail(dlsym(module, name));
}

void UnloadModule(void* module) {
  if (dlclose(module) != 0) Fail(dlerror());
}

void SetVariable(const char* name, const char* value) {
  setenv(name, value, 1);
}

void ExposeLateCrashes() {}

void LeaveFreedMemoryAlone() {
#ifdef M_PERTURB
  mallopt(M_PERTURB, 0);
#endif
}

Usage CurrentUsage() {
  std::FILE* status = std::fopen("/proc/self/status", "r");
  if (status == nullptr) Unsupported("/proc is not mounted");
  Usage usage;
  for (char line[256]; std::fgets(line, sizeof line, status) != nullptr;) {
    std::sscanf(line, "VmRSS: %" SCNd64, &usage.resident_kib);
    std::sscanf(line, "Threads: %" SCNd64, &usage.threads);
  }
  std::fclose(status);
  usage.files =
      std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  static const auto sanitizers_heap = reinterpret_cast<std::size_t (*)()>(
      dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes"));
  if (sanitizers_heap == nullptr) {
    usage.heap_bytes = HeapInUse();
  } else {
    usage.heap_bytes = static_cast<std::int64_t>(sanitizers_heap());
    usage.resident_kib = usage.heap_bytes >> 10;
  }
  return usage;
}

}  // namespace clguard::scenarios
