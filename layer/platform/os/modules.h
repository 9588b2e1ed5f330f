// The program and its libraries, and the code addresses in them.

#ifndef CLGUARD_LAYER_PLATFORM_OS_MODULES_H_
#define CLGUARD_LAYER_PLATFORM_OS_MODULES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#if defined(_MSC_VER)
#include <intrin.h>
#define CLGUARD_RETURN_ADDRESS() _ReturnAddress()
#else
#define CLGUARD_RETURN_ADDRESS() __builtin_return_address(0)
#endif

namespace clguard::platform {

using Address = std::uintptr_t;

struct Module {
  enum class Role : std::uint8_t {
    kProgram,
    kRuntime,  // The C and C++ runtime libraries, which start threads.
    kLoader,
    kLayer,
    kLibrary,
  };

  bool operator==(const Module&) const = default;

  std::string path;
  Address base = 0;  // What addr2line's offsets are relative to.
  Role role = Role::kLibrary;
};

// Does not wait for the OS loader's lock.
std::optional<Module> ModuleAt(Address address);

// Grows whenever a module is loaded.
std::uint64_t ModulesEverLoaded();

// Whether dlmopen has loaded this library apart from the program, with a C
// library of its own.
#if defined(_WIN32)
constexpr bool IsInSecondNamespace() { return false; }
#else
bool IsInSecondNamespace();
#endif

// Return addresses, innermost first, and at most 128. Returns how many it
// stored.
std::size_t CaptureStack(std::span<Address> frames);

// The address of `name` in every loaded module that exports it.
std::vector<void*> FindExports(const char* name);
// The address of `name` if the module at `address` exports it.
void* FindExport(Address address, const char* name);

// clGetPlatformIDs of the loader that the program uses. If none is loaded yet,
// loads the one beside this library, or else the system's.
void* FindLoaderEntry();

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_OS_MODULES_H_
