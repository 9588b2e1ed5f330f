// What becomes of the program's free of memory that a driver still needs.

#ifndef CLGUARD_LAYER_API_HOST_FREES_H_
#define CLGUARD_LAYER_API_HOST_FREES_H_

#include "layer/settings.h"

namespace clguard::api {

// At start-up. Only `guard` changes anything yet, and warns if it cannot.
void GuardHostMemory(HostMemory setting);

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_HOST_FREES_H_
