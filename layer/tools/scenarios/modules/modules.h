// What the scenarios' shared libraries export.

#ifndef CLGUARD_LAYER_TOOLS_SCENARIOS_MODULES_MODULES_H_
#define CLGUARD_LAYER_TOOLS_SCENARIOS_MODULES_MODULES_H_

#include <atomic>

#include "layer/tools/scenarios/programs/os.h"

// A function of a module that was loaded at run time.
#define MODULE_FUNCTION(module, name) \
  reinterpret_cast<decltype(&(name))>(FindSymbol(module, #name))

namespace clguard::scenarios {

enum class Use { kRelease, kFinish, kRead, kBuild };

// The destructor of a plugin's static runs before those of a driver that was
// loaded earlier. The plugin's finalizer function runs after them.
enum class In { kStatic, kFinalizer };

// library.cc, which is built twice: to be linked, and as "plugin".

// Starts OpenCL, and has a destructor do `use`.
SCENARIO_EXPORT void LibraryUsesAtExit(Use use, In where = In::kStatic);
// Leaves a kernel running, whose callback adds one to `callbacks`.
SCENARIO_EXPORT void LibraryStartsWork(std::atomic<int>* callbacks);
// Starts OpenCL, computes and releases everything: now, or in that destructor.
SCENARIO_EXPORT void LibraryComputes();
SCENARIO_EXPORT void LibraryComputesAtExit();

// detaching_windows.cc, which is a part of the same two libraries.

enum class LateUse {
  kRelease,
  kQuery,
  kFinish,
  kWait,
  kUnmap,
  kUnmapAndFinish,
  kRead,
  kJoin,
};
enum class InFlight : bool { kNo, kYes };

// Starts OpenCL, and has a destructor do `use` and then release everything.
SCENARIO_EXPORT void LibraryUsesAtDetach(LateUse use, InFlight in_flight);

// bystander.cc

// Constructs a static, and so registers its destructor as an exit handler.
SCENARIO_EXPORT void BystanderMakesStatic();

// runtime.cc

// Leaves a kernel running, with a callback.
SCENARIO_EXPORT void RuntimeSubmits();

}  // namespace clguard::scenarios

#endif  // CLGUARD_LAYER_TOOLS_SCENARIOS_MODULES_MODULES_H_
