// Tells the layer how far the process's exit has come, and makes the drivers
// outlive the program.

#ifndef CLGUARD_LAYER_PLATFORM_EXIT_HOOKS_H_
#define CLGUARD_LAYER_PLATFORM_EXIT_HOOKS_H_

#include <optional>
#include <span>
#include <string>

#include "layer/platform/modules.h"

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

// Starts reporting `events`. `loader` is an address in the ICD loader, which
// stays loaded from now on. Call once. On Windows `ended` needs patches.
enum class MayPatch : bool { kNo, kYes };
void WatchForExit(const ExitEvents& events, Address loader, MayPatch may_patch);

// Holds back the exit handlers and destructors of the drivers that contain
// these addresses, of the loader and of the layers loaded so far, until
// RunDriverDestructors(). Otherwise changes nothing and returns the reason.
std::optional<std::string> DeferDrivers(std::span<const Address> drivers);

// Extends DeferDrivers() to libraries that the drivers have loaded since.
void DeferNewDriverModules();

void RunDriverDestructors();

// Call on each thread's first OpenCL call.
void WatchThisThread();

// Keeps `began` ahead of exit handlers that were registered since. kIfCheap is
// for frequent calls, and does nothing where that takes a search.
enum class Rearm : std::uint8_t { kAlways, kIfCheap };
void RearmExitWatch(Rearm when);

// On the exiting thread: whether `address` is unmapped, or in a stack frame
// that has returned.
bool IsDeadMemory(const void* address);

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_EXIT_HOOKS_H_
