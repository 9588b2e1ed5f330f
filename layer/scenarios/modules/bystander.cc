// A library that has nothing to do with OpenCL. If it is taken for a part of
// the driver, its destructor runs late, when its code is gone.

#include "layer/scenarios/programs/scenario.h"

namespace clguard::scenarios {
namespace {

const Destructor global{[] { NowInMilliseconds(); }};

}  // namespace
}  // namespace clguard::scenarios
