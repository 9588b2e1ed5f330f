// Windows runs a DLL's constructors and destructors under its loader lock. No
// thread can start meanwhile, not even a watchdog, and at exit none is left.

#ifndef CLGUARD_LAYER_SHUTDOWN_LOADER_LOCK_H_
#define CLGUARD_LAYER_SHUTDOWN_LOADER_LOCK_H_

#include <string>

#include "layer/objects/drivers.h"

namespace clguard::shutdown {

// Whether it is known to start nothing and to finish nothing without them.
bool NeedsItsThreads(const objects::Driver& driver);

// The file name of the DLL whose constructor or destructor this thread is in.
std::string LibraryBeingRun();

// Before a call that may be the first to ask for a platform's devices. Warns if
// it will hang.
void BeforeDevicesStart(const char* call, cl_platform_id platform);
void BeforeDevicesStart(const char* call,
                        const cl_context_properties* properties);

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_LOADER_LOCK_H_
