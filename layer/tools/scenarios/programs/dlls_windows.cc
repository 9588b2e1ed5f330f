// Programs whose DLL uses OpenCL in its destructor. Windows detaches the newest
// DLL first, so a linked one comes after the driver, and one that is loaded
// once OpenCL has started comes before it.

#include "layer/tools/scenarios/modules/modules.h"
#include "layer/tools/scenarios/programs/rig.h"

namespace clguard::scenarios {
namespace {

void InLoadedDll(LateUse use, InFlight in_flight) {
  Platforms();
  MODULE_FUNCTION(LoadModule("plugin"), LibraryUsesAtDetach)(use, in_flight);
}

#define DLL_SCENARIOS(name, use, in_flight)                 \
  SCENARIO("linked-dll-" name) {                            \
    LibraryUsesAtDetach(LateUse::use, InFlight::in_flight); \
  }                                                         \
  SCENARIO("loaded-dll-" name) {                            \
    InLoadedDll(LateUse::use, InFlight::in_flight);         \
  }

DLL_SCENARIOS("releases", kRelease, kNo)
DLL_SCENARIOS("queries", kQuery, kNo)
DLL_SCENARIOS("finishes", kFinish, kNo)
DLL_SCENARIOS("waits", kWait, kNo)
DLL_SCENARIOS("unmaps", kUnmap, kNo)
DLL_SCENARIOS("finishes-work", kFinish, kYes)
DLL_SCENARIOS("waits-for-work", kWait, kYes)
DLL_SCENARIOS("unmaps-and-finishes", kUnmapAndFinish, kNo)
DLL_SCENARIOS("reads", kRead, kNo)
DLL_SCENARIOS("joins-worker", kJoin, kNo)

}  // namespace
}  // namespace clguard::scenarios
