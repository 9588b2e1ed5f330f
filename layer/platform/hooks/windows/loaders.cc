#include "layer/platform/hooks/loaders.h"

#include "layer/platform/os/lock.h"
#include "layer/platform/os/windows/loaded_images.h"
#include "layer/platform/os/windows/pe_image.h"
#include "layer/platform/os/windows/win32.h"

namespace clguard::platform {
namespace {

std::pair<Address, Address> ExtentOf(const Module& module) {
  return {module.base, module.base + PeImage(module.base).Size()};
}

std::optional<OpenClLibrary> Identify(const Module& module) {
  using Kind = OpenClLibrary::Kind;
  const PeImage image(module.base);
  const bool is_loader =
      module.role == Module::Role::kLoader && image.IsIcdLoader();
  if (!is_loader && !image.IsIcdDriver()) return std::nullopt;
  return OpenClLibrary{is_loader ? Kind::kLoader : Kind::kDriver,
                       is_loader && image.HasText("OPENCL_LAYERS"), module.path,
                       module.base, ExtentOf(module)};
}

}  // namespace

std::vector<OpenClLibrary> OpenClLibraries() {
  std::vector<OpenClLibrary> libraries;
  ForEachModule([&](const Module& module) {
    if (auto library = Identify(module)) libraries.push_back(*library);
  });
  return libraries;
}

std::optional<OpenClLibrary> LoaderAt(Address address) {
  const std::optional<Module> module = ModuleAt(address);
  return module && module->role == Module::Role::kLoader &&
                 PeImage(module->base).IsIcdLoader()
             ? Identify(*module)
             : std::nullopt;
}

std::pair<Address, Address> PinModule(Address address) {
  const std::optional<Module> module =
      KeepLoaded(address) ? ModuleAt(address) : std::nullopt;
  return module ? ExtentOf(*module) : std::pair<Address, Address>();
}

// The exit hooks ask for the drivers when the program has ended.
void NoteLateDriver(Address /*address*/) {}

bool OverwriteWords(void** words, std::span<void* const> values) {
  const Guard guard(locks::patches);
  const auto write_all = [&](void* const* from) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (values[i] != nullptr && !WriteSlot(&words[i], from[i])) return false;
    }
    return true;
  };
  // The first round changes nothing, and shows that the second can.
  return write_all(words) && write_all(values.data());
}

}  // namespace clguard::platform
