// The OpenCL libraries in this process, known by what they export and contain.
// Their names say nothing: wheels rename loaders, and vendors name drivers
// libOpenCL.

#ifndef CLGUARD_LAYER_PLATFORM_HOOKS_LOADERS_H_
#define CLGUARD_LAYER_PLATFORM_HOOKS_LOADERS_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "layer/platform/os/modules.h"

namespace clguard::platform {

struct OpenClLibrary {
  enum class Kind : std::uint8_t { kLoader, kDriver };

  bool Contains(Address address) const {
    return address >= extent.first && address < extent.second;
  }

  Kind kind;
  bool has_layers;
  std::string path;
  Address base;
  std::pair<Address, Address> extent;
};

// The ICD loaders and ICD drivers, in load order.
std::vector<OpenClLibrary> OpenClLibraries();
std::optional<OpenClLibrary> LoaderAt(Address address);

// Whether a call of an ICD loader's is in progress on this thread.
inline bool IsInsideLoader() {
  std::array<Address, 128> frames;
  const std::size_t count = CaptureStack(frames);
  return std::any_of(frames.begin(), frames.begin() + count,
                     [](Address frame) { return LoaderAt(frame).has_value(); });
}

// Keeps the module at `address` loaded for good, and returns its extent.
std::pair<Address, Address> PinModule(Address address);

// Has the exit hooks take the module at `address` for a driver's, though it
// came after they were set up.
void NoteLateDriver(Address address);

// Stores those of `values` that are not null, all or none. The words may be
// read-only data of a module.
bool OverwriteWords(void** words, std::span<void* const> values);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_HOOKS_LOADERS_H_
