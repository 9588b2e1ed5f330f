// The driver is opened with RTLD_DEEPBIND before the loader opens it.
//
// That flag alone also hides what the program has replaced in the C and C++
// runtimes. With its own malloc, the driver would pass libc's free a block from
// the program's allocator; and it would see the dead originals of `environ` and
// std::cerr, which the linker copies into programs. So those symbols are put in
// front of the driver, in a scope library.

#include "layer/entry/preload/isolate.h"

#include <gnu/lib-names.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#include "layer/entry/preload/scope_library.h"
#include "layer/entry/private_queries.h"
#include "layer/platform/os/linux/elf_file.h"

namespace clguard::entry {
namespace {

using platform::ElfFile;

// OPENCL_LAYERS between colons, saved because loaders cut the variable up.
constinit const std::string* layers = nullptr;

[[gnu::constructor]] void SaveLayers() {
  const char* list = std::getenv("OPENCL_LAYERS");
  if (list != nullptr && std::getenv(kIsolateVariable) != nullptr) {
    layers = new std::string(":" + std::string(list) + ":");
  }
}

bool IsLayer(const std::string& name) {
  return layers != nullptr &&
         layers->find(":" + name + ":") != std::string::npos;
}

const char* PathOf(void* library) {
  const link_map* module = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, &module);
  return module->l_name;
}

// The runtimes' symbols that this process finds somewhere else first.
Addresses ReplacedRuntimeSymbols() {
  Addresses replaced;
  for (const char* name : {LIBC_SO, LIBGCC_S_SO, "libstdc++.so.6"}) {
    void* runtime = NextDlopen()(name, RTLD_LAZY | RTLD_NOLOAD);
    if (runtime == nullptr) continue;
    const ElfFile file(PathOf(runtime));
    for (const ElfFile::Symbol& symbol : file.Symbols()) {
      if (!symbol.defined || symbol.is_thread_local) continue;
      const std::string key(symbol.name);
      const void* original = dlsym(runtime, key.c_str());
      const void* in_use = dlsym(RTLD_DEFAULT, key.c_str());
      if (original != nullptr && in_use != nullptr && in_use != original) {
        replaced[key] = in_use;
      }
    }
    dlclose(runtime);
  }
  return replaced;
}

// Returns why it failed, or null.
const char* OpenIsolated(const char* driver, int flags) {
  if (dlsym(RTLD_DEFAULT, "__interceptor_dlopen") != nullptr) {
    return "the program's sanitizer forbids RTLD_DEEPBIND";
  }
  const ElfFile libc(PathOf(NextDlopen()(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD)));
  if (libc.header() == nullptr) return "the C library's file cannot be read";
  const std::string bytes =
      ScopeLibrary(*libc.header(), ReplacedRuntimeSymbols(), driver);

  // The file stays open: glibc knows libraries by name, so the next one must
  // get another number. A debugger would take /proc/self to mean itself.
  const int file = memfd_create("clguard-scope", MFD_CLOEXEC);
  if (file < 0 || write(file, bytes.data(), bytes.size()) < 0) {
    return std::strerror(errno);
  }
  const std::string path =
      "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(file);
  return NextDlopen()(path.c_str(), flags | RTLD_DEEPBIND) == nullptr
             ? dlerror()
             : nullptr;
}

}  // namespace

void IsolateIfAsked(const char* name, int flags) {
  if (secure_getenv(kIsolateVariable) == nullptr || IsLayer(name)) return;
  if (const char* reason = OpenIsolated(name, flags)) {
    std::fprintf(stderr, "clguard: warning: %s is not isolated: %s\n", name,
                 reason);
  }
}

}  // namespace clguard::entry
