// Tells the layer how far the process's exit has come, and makes the drivers
// outlive the program.

#ifndef CLGUARD_LAYER_PLATFORM_EXIT_EXIT_HOOKS_H_
#define CLGUARD_LAYER_PLATFORM_EXIT_EXIT_HOOKS_H_

#include <optional>
#include <string>
#include <vector>

#include "layer/platform/os/modules.h"

namespace clguard::platform {

struct ExitEvents {
  // Exit has begun on this thread. May come more than once. `first` is false
  // if exit handlers that a driver registered lately may have run already.
  void (*began)(bool first);
  // A driver's exit handlers are about to run, outside the layer's control.
  void (*driver_going)();
  // The program's last destructor has run. Returns the status to exit with.
  int (*ended)(int status);
  // This is a newly forked child.
  void (*forked)();
};

// Whether this thread is already on its way out of the process.
bool InsideExit();

struct DriverRoots {
  std::vector<Address> addresses;  // In each driver's library.
  // A module that exports one of these is a runtime that a driver needs.
  std::vector<const char*> runtime_exports;
};

// Starts reporting `events`. `loader` is an address in the ICD loader, which
// stays loaded from now on. Call once. On Windows `ended` needs patches.
enum class MayPatch : bool { kNo, kYes };
void WatchForExit(const ExitEvents& events, Address loader,
                  const DriverRoots& drivers, MayPatch may_patch);

// Holds back the exit handlers and destructors of the drivers, of all that they
// need, of the loader and of the layers, until RunHeldHandlers(). Otherwise
// changes nothing and returns the reason.
std::optional<std::string> HoldDriversBack();
// Extends that to libraries that the drivers have loaded since.
void HoldBackNewDriverModules();
// Cheap: whether a driver has called dlopen since then.
bool DriverHasOpenedMore();

// Whether the drivers will be whole when the program has ended, and whether any
// part of them will.
bool HoldsDriversBack();
bool HoldsAnythingBack();

// A driver may do its work on another, through the layer. Its destructors then
// need its objects and its threads. So if a module that is held back imports a
// call that makes a context, or is seen to make one, all that is held back runs
// before `ended`, while calls still work. From then on nothing is held back.
// Call the first of these when a context has been made.
void NoteContextMaker();
bool AnyDriverIsClient();
// Whether it lies in a module that is, or was, held back.
bool IsDriverCode(Address address);

enum class HeldHandlers : std::uint8_t {
  kStreams,  // Only those that flush the C++ library's standard streams.
  kShared,   // Also those of libraries that the program may use too.
  kAll,
};
// Runs each at most once, and takes none of the layer's locks.
void RunHeldHandlers(HeldHandlers which);

// Call on each thread's first OpenCL call.
void WatchThisThread();

// Keeps `began` ahead of exit handlers that were registered since. kIfCheap is
// for frequent calls, and does nothing where that takes a search.
enum class Rearm : std::uint8_t { kAlways, kIfCheap };
void RearmExitWatch(Rearm when);

bool IsUnmapped(const void* address);
// On the exiting thread, and of its own stack.
bool IsInReturnedFrame(const void* address);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_EXIT_EXIT_HOOKS_H_
