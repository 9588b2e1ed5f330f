#include "layer/platform/hooks/loaders.h"

#include <dlfcn.h>

#include "layer/platform/hooks/linux/opened_names.h"
#include "layer/platform/hooks/linux/patch.h"
#include "layer/platform/os/linux/elf_image.h"

namespace clguard::platform {
namespace {

std::optional<OpenClLibrary> Identify(const ElfImage& image) {
  using Kind = OpenClLibrary::Kind;
  const bool is_loader = image.IsIcdLoader();
  // A driver may offer its entry only through the lookup.
  constexpr const char* kEntry = "clIcdGetPlatformIDsKHR";
  if (!is_loader && !image.Export(kEntry) &&
      !(image.Export("clGetExtensionFunctionAddress") && !image.IsLoader() &&
        image.HasText(kEntry))) {
    return std::nullopt;
  }
  return OpenClLibrary{is_loader ? Kind::kLoader : Kind::kDriver,
                       is_loader && image.HasText("OPENCL_LAYERS"),
                       std::string(image.path()), image.base(), image.Extent()};
}

// The view lasts only if the module is pinned.
std::optional<ElfImage> ImageHolding(Address address) {
  std::optional<ElfImage> found;
  ForEachImage([&](const ElfImage& image) {
    if (image.Contains(address)) found = image;
    return !found;
  });
  return found;
}

}  // namespace

std::vector<OpenClLibrary> OpenClLibraries() {
  std::vector<OpenClLibrary> libraries;
  ForEachImage([&](const ElfImage& image) {
    if (auto library = Identify(image)) libraries.push_back(*library);
    return true;
  });
  return libraries;
}

std::optional<OpenClLibrary> LoaderAt(Address address) {
  const std::optional<ElfImage> image = ImageHolding(address);
  return image && image->IsIcdLoader() ? Identify(*image) : std::nullopt;
}

std::pair<Address, Address> PinModule(Address address) {
  const std::optional<ElfImage> image = ImageHolding(address);
  if (!image || image->path().empty()) return {};
  dlopen(image->path().data(), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  return image->Extent();
}

void NoteLateDriver(Address address) {
  // As if a driver had opened it.
  const auto open = reinterpret_cast<decltype(&dlopen)>(
      OpenHookFor(reinterpret_cast<void*>(&dlopen)));
  const std::optional<ElfImage> image = ImageHolding(address);
  if (open != nullptr && image) open(image->path().data(), RTLD_LAZY);
}

bool OverwriteWords(void** words, std::span<void* const> values) {
  const auto image = ImageHolding(reinterpret_cast<Address>(words));
  Patch patch;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] == nullptr) continue;
    auto* const word = reinterpret_cast<Address*>(&words[i]);
    const auto value = reinterpret_cast<Address>(values[i]);
    if (image) {
      patch.Add(*image, word, value);
    } else {
      std::atomic_ref(*word).store(value);
    }
  }
  const Guard guard(locks::patches);
  return patch.Apply();
}

}  // namespace clguard::platform
