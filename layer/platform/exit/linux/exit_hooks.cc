// glibc's exit(), in order, and where the layer hears of it:
//
//   the exiting thread's thread_local destructors   began (main thread only)
//   exit handlers, newest first                     began, by the watch
//     ... down to the anchor, registered at init    driver_going (fallback)
//     ... down to the one that finalises libraries  Finalised()
//   handlers that were registered meanwhile         ended

#include "layer/platform/exit/exit_hooks.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <vector>

#include "layer/platform/exit/driver_end.h"
#include "layer/platform/exit/linux/deferral.h"
#include "layer/platform/exit/linux/exit_watch.h"
#include "layer/platform/hooks/linux/opened_names.h"
#include "layer/platform/os/linux/elf_image.h"
#include "layer/platform/os/linux/fork_guard.h"
#include "layer/platform/os/linux/libc.h"
#include "layer/platform/os/threads.h"

namespace clguard::platform {
namespace {

void Began(bool first);

struct Hooks {
  const ExitEvents events;
  const ExitList::RegisterFunction add =
      reinterpret_cast<ExitList::RegisterFunction>(
          LibcFunction("__cxa_atexit"));
  const ExitList::FinalizeFunction finalize =
      reinterpret_cast<ExitList::FinalizeFunction>(
          LibcFunction("__cxa_finalize"));
  ExitList list{add, finalize};
  ExitWatch watch{add, finalize, [] { Began(false); }};
  DriverRoots roots{};  // Fixed at start-up.

  std::atomic<bool> deferring = false;
  std::atomic<bool> missed_a_module = false;
  // The counts when the drivers' modules were last looked for.
  std::atomic<std::uint64_t> modules_seen = 0;
  std::atomic<std::uint64_t> opens_seen = 0;
  std::atomic<ThreadId> exiting_thread = 0;
  std::atomic<bool> finalised = false;
  std::atomic<bool> has_client = false;
  // A forked child that has given no driver cause to load anything. Its exit
  // keeps off the list of modules, which a lost thread may have locked.
  std::atomic<bool> idle_child = false;
};
constinit std::atomic<Hooks*> hooks = nullptr;

std::optional<Address> FindExitFrame() {
  return FindFrame(LibcFunction("exit"));
}

void Began(bool first) {
  Hooks& state = *hooks;
  ThreadId nobody = 0;
  state.exiting_thread.compare_exchange_strong(nobody, CurrentThread());
  state.events.began(first || state.deferring);
}

// Whether glibc has yet to finalise the libraries. It registers that with no
// argument and no module, just before main, so not if a library's constructor
// calls exit().
bool FinalisersAreDue(ExitList& list) {
  struct Search final : ExitList::Taker {
    bool Offer(const ExitList::Entry& entry) override {
      found |= entry.argument == nullptr && entry.module == nullptr;
      return false;
    }
    bool found = false;
  } search;
  list.Take(search);
  return search.found;
}

// Those loaded after this one.
std::vector<Address> UpperLayers(const Hooks& state) {
  std::vector<Address> layers;
  for (void* entry : FindExports("clGetLayerInfo")) {
    const auto address = reinterpret_cast<Address>(entry);
    if (std::ranges::count(state.roots.addresses, address) == 0) {
      layers.push_back(address);
    }
  }
  return layers;
}

DriverModules CurrentDriverModules(const Hooks& state) {
  DriverRoots roots = state.roots;
  for (const Address layer : UpperLayers(state))
    roots.addresses.push_back(layer);
  return FindDriverModules(roots, DeferredModules());
}

const char* Defer(Hooks& state) {
  state.modules_seen = ModulesEverLoaded();
  state.opens_seen = OpenedCount();
  const Deferral deferral = DeferModules(CurrentDriverModules(state));
  if (deferral.some_still_loading) state.modules_seen = 0;
  if (deferral.has_client) state.has_client = true;
  return deferral.fault;
}

void Pin(Address address) {
  if (const auto module = ModuleAt(address);
      module && module->role != Module::Role::kProgram) {
    dlopen(module->path.c_str(), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  }
}

void OnEnded(void* /*argument*/, int status) {
  Hooks& state = *hooks;
  ReachDriverEnd(DriverEnd::kProgramEnded);
  // An upper layer outlives the program, whose late calls pass through it. But
  // its own last calls, such as a profiler's, need the objects still there.
  if (state.deferring && !state.idle_child) {
    try {
      RunDeferredHandlers(UpperLayers(state));
    } catch (const std::bad_alloc&) {  // Then they run with the drivers'.
    }
  }
  if (state.deferring && state.has_client) {
    RunDeferred(HeldHandlers::kAll);
    state.deferring = false;
    state.events.driver_going();
  }
  const int wanted = state.events.ended(status);
  // glibc carries on with the remaining handlers, under the new status.
  if (wanted != status) std::exit(wanted);
}

void OnAnchor(void* argument, int status) {
  Hooks& state = *hooks;
  Began(false);
  if (state.finalised) return;
  if (!state.deferring) {
    ReachDriverEnd(DriverEnd::kBegun);
    state.events.driver_going();
  } else if (!FinalisersAreDue(state.list)) {
    OnEnded(argument, status);
  }
}

// The layer is never unloaded, so this runs only at exit, among the other
// libraries' destructors.
[[gnu::destructor]] void Finalised() {
  Hooks* const state = hooks;
  if (state == nullptr) return;
  state->finalised = true;
  // If OpenCL started before main, the watch and the anchor are still to come.
  Began(false);
  if (!state->deferring) state->events.driver_going();
#if defined(__GLIBC__)
  if (state->add(OnEnded, state, nullptr) == 0) return;
#endif
  // Elsewhere the status is unknown and a handler registered now never runs.
  state->events.ended(EXIT_FAILURE);
}

void OnFork() {
  Hooks& state = *hooks;
  state.watch.AfterFork();
  state.idle_child = true;
  state.has_client = false;  // Its destructors would wait for lost threads.
  state.events.forked();
}

}  // namespace

bool InsideExit() { return FindExitFrame().has_value(); }

void WatchForExit(const ExitEvents& events, Address loader,
                  const DriverRoots& drivers, MayPatch /*may_patch*/) {
  auto* state = new Hooks{events};
  // The layer's own calls at exit go through the loader, and loading it again
  // would start a second chain of layers.
  Pin(loader);
  if (state->add == nullptr) return delete state;
  state->roots = drivers;
  ForEachImage([&](const ElfImage& image) {
    if (image.IsLoader() && image.Contains(loader)) {
      state->roots.addresses.push_back(loader);
    }
    for (const char* name : {"clGetLayerInfo", "clIcdGetPlatformIDsKHR"}) {
      if (void* entry = image.Export(name)) {
        state->roots.addresses.push_back(reinterpret_cast<Address>(entry));
      }
    }
    return true;
  });
  hooks = state;
  {
    const ForkGuard guard;
    state->add(OnAnchor, state, nullptr);
    state->watch.Register();
  }
  pthread_atfork(nullptr, nullptr, OnFork);
}

std::optional<std::string> HoldDriversBack() {
  if (hooks == nullptr) return "libc was not found";
  Hooks& state = *hooks;
  if (const ForkGuard guard; const char* fault = state.list.Open()) {
    return fault;
  }
  std::ranges::for_each(state.roots.addresses, Pin);
  PrepareDeferral(state.list);
  if (const char* fault = Defer(state)) return fault;
  state.deferring = true;
  return std::nullopt;
}

void HoldBackNewDriverModules() {
  if (!HoldsAnythingBack()) return;
  Hooks& state = *hooks;
  // The exiting thread frees the list's blocks as it goes.
  const ThreadId exiting = state.exiting_thread;
  if (exiting != 0 && (exiting != CurrentThread() || state.idle_child)) return;
  state.idle_child = false;
  if (exiting == 0 && ForkIsInTheWay()) return;
  if ((state.modules_seen != ModulesEverLoaded() || DriverHasOpenedMore()) &&
      Defer(state) != nullptr) {
    state.missed_a_module = true;
  }
}

bool DriverHasOpenedMore() {
  return HoldsAnythingBack() && hooks.load()->opens_seen != OpenedCount();
}

bool HoldsDriversBack() {
  return HoldsAnythingBack() && !hooks.load()->missed_a_module;
}

bool HoldsAnythingBack() { return hooks != nullptr && hooks.load()->deferring; }

void NoteContextMaker() {
  if (!HoldsAnythingBack() || AnyDriverIsClient()) return;
  std::array<Address, 32> frames{};
  const auto stack = std::span(frames).first(CaptureStack(frames));
  if (std::ranges::none_of(stack, IsDriverCode)) return;
  const auto caller = std::ranges::find_if(stack, [](Address frame) {
    const std::optional<Module> module = ModuleAt(frame);
    return !module || (module->role != Module::Role::kLayer &&
                       module->role != Module::Role::kLoader);
  });
  if (caller != stack.end() && IsDriverCode(*caller)) {
    hooks.load()->has_client = true;
  }
}

bool AnyDriverIsClient() {
  return hooks != nullptr && hooks.load()->has_client;
}

void RunHeldHandlers(HeldHandlers which) { RunDeferred(which); }

bool AnyInProgramCode(std::span<const Address> addresses) {
  if (hooks == nullptr) return true;
  const DriverModules drivers = CurrentDriverModules(*hooks);
  bool found = false;
  ForEachImage([&](const ElfImage& image) {
    // A compiled kernel is a library with no destructors.
    if (!drivers.contains(image.base()) && !image.IsRuntime() &&
        !image.Export("clGetLayerInfo") &&
        (image.HasDestructors() || image.path().empty())) {
      found = std::ranges::any_of(addresses, [&](Address address) {
        return (image.Protection(address) & PROT_EXEC) != 0;
      });
    }
    return !found;
  });
  return found;
}

void WatchThisThread() {
  // Registering this takes the loader's lock, which a library's constructor
  // may hold while it waits for a worker. So the main thread only.
  if (hooks == nullptr || !IsMainThread()) return;
  struct Sentinel {
    ~Sentinel() {
      if (InsideExit()) Began(true);
    }
  };
  static thread_local Sentinel sentinel;
}

void RearmExitWatch(Rearm when) {
  Hooks* const state = hooks;
  if (state == nullptr || state->exiting_thread != 0) return;
  if (state->deferring ? state->list.FollowedIsNewest()
                       : when == Rearm::kIfCheap) {
    return;
  }
  if (ForkIsInTheWay()) return;
  state->watch.MoveToTop(state->deferring ? &state->list : nullptr);
}

bool IsUnmapped(const void* address) {
  const auto value = reinterpret_cast<Address>(address);
  const auto page_size = static_cast<Address>(getpagesize());
  unsigned char resident = 0;
  void* const page = reinterpret_cast<void*>(value & ~(page_size - 1));
  return mincore(page, page_size, &resident) != 0 && errno == ENOMEM;
}

bool IsInReturnedFrame(const void* address) {
  const auto value = reinterpret_cast<Address>(address);
  // Frames above the call to exit() are whole: only their destructors are
  // skipped. What lies below has returned, and exit's own frames overwrite it.
  static thread_local const auto returned = [] {
    const std::optional<Address> callers = FindExitFrame();
    const auto [lowest, size] = OwnStack();
    return callers && *callers - lowest < size ? std::pair(lowest, *callers)
                                               : std::pair<Address, Address>();
  }();
  return value >= returned.first && value < returned.second;
}

}  // namespace clguard::platform
