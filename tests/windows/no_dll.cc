// Programs that exit with work in flight, and have no DLL that could use their
// objects afterwards.

#include <windows.h>

#include "layer/tools/scenarios/programs/rig.h"

namespace clguard::scenarios {
namespace {

void LeaveWork() {
  rig.Open();
  OnComplete(rig.EnqueueSlow(300), SayCallbackRan);
  rig.Flush();
}

SCENARIO("return") { LeaveWork(); }

SCENARIO("ExitProcess") {
  LeaveWork();
  ExitProcess(0);
}

}  // namespace
}  // namespace clguard::scenarios
