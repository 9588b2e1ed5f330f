// What the portable scenarios need from the operating system.

#ifndef CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_OS_H_
#define CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_OS_H_

#include <cstdint>

#ifdef _WIN32
#define SCENARIO_EXPORT extern "C" __declspec(dllexport)
#else
#define SCENARIO_EXPORT extern "C" __attribute__((visibility("default")))
#endif

namespace clguard::scenarios {

// Loads one of the libraries of modules/, such as "plugin", from beside the
// program. These end the scenario if they fail.
void* LoadModule(const char* name);
void* LoadOpenClLoader();
void* FindSymbol(void* module, const char* name);
void UnloadModule(void* module);

void SetVariable(const char* name, const char* value);

// Makes a crash in any destructor the process's status.
void ExposeLateCrashes();

// Undoes MALLOC_PERTURB_.
void LeaveFreedMemoryAlone();

// Each is 0 where it cannot be measured.
struct Usage {
  // Under a sanitizer, whose quarantine keeps freed memory, it is the heap's.
  std::int64_t resident_kib = 0;
  std::int64_t heap_bytes = 0;  // In use.
  std::int64_t threads = 0;
  std::int64_t files = 0;  // On Windows, handles.
};
Usage CurrentUsage();

}  // namespace clguard::scenarios

#endif  // CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_OS_H_
