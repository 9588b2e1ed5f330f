#include "layer/platform/os/modules.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "layer/platform/os/linux/elf_image.h"
#include "layer/platform/os/linux/fork_guard.h"
#include "layer/platform/os/linux/made_once.h"

namespace clguard::platform {
namespace {

const std::string& ProgramPath() {
  return MadeOnce([] {
    std::string text(PATH_MAX, '\0');
    const bool read = readlink("/proc/self/exe", text.data(), PATH_MAX - 1) > 0;
    return std::string(read ? text.data() : "the program");
  });
}

Module::Role RoleOf(const ElfImage& image) {
  if (image.Contains(getauxval(AT_PHDR))) return Module::Role::kProgram;
  if (image.IsLoader()) return Module::Role::kLoader;
  if (image.Export("clGetLayerInfo")) return Module::Role::kLayer;
  return image.IsRuntime() ? Module::Role::kRuntime : Module::Role::kLibrary;
}

}  // namespace

std::optional<Module> ModuleAt(Address address) {
  std::optional<Module> module;
  const auto look_in = [&](const ElfImage& image) {
    if (!image.Contains(address)) return true;
    module = Module{std::string(image.path()), image.base(), RoleOf(image)};
    return false;
  };
  if (std::ranges::all_of(LastingImages(), look_in)) ForEachImage(look_in);
  if (module && module->path.empty()) module->path = ProgramPath();
  return module;
}

bool IsInSecondNamespace() {
  // A walk shows only the caller's namespace.
  return std::ranges::none_of(LastingImages(), [](const ElfImage& image) {
    return RoleOf(image) == Module::Role::kProgram;
  });
}

std::vector<void*> FindExports(const char* name) {
  std::vector<void*> addresses;
  ForEachImage([&](const ElfImage& image) {
    if (void* address = image.Export(name)) addresses.push_back(address);
    return true;
  });
  return addresses;
}

void* FindExport(Address address, const char* name) {
  void* found = nullptr;
  ForEachImage([&](const ElfImage& image) {
    if (!image.Contains(address)) return true;
    found = image.Export(name);
    return false;
  });
  return found;
}

void* FindLoaderEntry() {
  constexpr const char* kEntry = "clGetPlatformIDs";
  constexpr const char* kLoader = "libOpenCL.so.1";
  if (void* entry = dlsym(RTLD_DEFAULT, kEntry)) return entry;

  // One that a plugin or a Python extension brought, under any name.
  std::string loaded = kLoader;
  ForEachImage([&](const ElfImage& image) {
    const bool found = image.IsLoader() || image.NameStartsWith({"libOpenCL"});
    if (found) loaded = image.path();
    return !found;
  });
  void* loader = dlopen(loaded.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  const auto self = ModuleAt(reinterpret_cast<Address>(&FindLoaderEntry));
  if (loader == nullptr && self) {
    const std::string folder = self->path.substr(0, self->path.rfind('/') + 1);
    loader = dlopen((folder + kLoader).c_str(), RTLD_NOW);
  }
  if (loader == nullptr) loader = dlopen(kLoader, RTLD_NOW);
  return loader != nullptr ? dlsym(loader, kEntry) : nullptr;
}

}  // namespace clguard::platform
