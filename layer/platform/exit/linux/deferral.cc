#include "layer/platform/exit/linux/deferral.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "layer/platform/exit/driver_end.h"
#include "layer/platform/hooks/linux/opened_names.h"
#include "layer/platform/hooks/linux/patch.h"
#include "layer/platform/os/linux/fork_guard.h"
#include "layer/platform/os/linux/libc.h"
#include "layer/platform/os/threads.h"

namespace clguard::platform {
namespace {

constexpr std::size_t kMostModules = 512;
using Destructor = void (*)();

// std::ios_base::Init::~Init. The last of these flushes std::cout.
constexpr const char* kStreamCloser = "_ZNSt8ios_base4InitD1Ev";

// ThreadSanitizer wraps each exit handler, which hides the closers. So the
// program's std::cout is also flushed by name.
constinit void** standard_output = nullptr;
using Flush = void (*)(void**);
constinit Flush flush_stream = nullptr;

void FlushStandardOutput() {
  if (!flush_stream || !standard_output || *standard_output == nullptr) return;
  try {
    flush_stream(standard_output);
  } catch (...) {  // As the closer does.
  }
}

struct HeldModule {
  bool Contains(const void* address) const {
    return reinterpret_cast<Address>(address) - extent.first <
           extent.second - extent.first;
  }

  Address base = 0;
  std::pair<Address, Address> extent;
  Tie tie = Tie::kOwn;
  std::vector<Destructor> destructors;  // In calling order.
  Patch without_constructors;
  std::atomic<std::size_t> turn = 0;  // At exit. 0 until the loader asks.
  std::atomic<bool> unloaded = false;
  HeldModule* earlier = nullptr;  // That had the same stub.
};

struct Handler {
  ExitList::Handler function;  // Null for an entry taken from glibc.
  ExitList::Entry entry;
  std::atomic<bool> has_run = false;
  Handler* older = nullptr;
};

// Both only grow, so that anyone may read them.
constinit std::array<std::atomic<HeldModule*>, kMostModules> held_modules{};
constinit std::atomic<Handler*> newest_handler = nullptr;
constinit std::atomic<std::size_t> turns = 0;

// Each copy of the stream closer, as it is and as glibc stores it.
constinit std::array<std::atomic<Address>, 16> closers{}, stored_closers{};

// Set at start-up.
constinit ExitList* exit_list = nullptr;
constinit void *global_atexit = nullptr, *global_open = nullptr,
               *global_close = nullptr;

template <class Predicate>
HeldModule* FindHeld(Predicate wanted) {
  for (HeldModule* module : held_modules) {
    if (module == nullptr) break;
    if (!module->unloaded && wanted(*module)) return module;
  }
  return nullptr;
}

HeldModule* HeldAt(const void* address) {
  return FindHeld(
      [&](const HeldModule& each) { return each.Contains(address); });
}

// Null if memory ran out.
Handler* Push(ExitList::Handler function, const ExitList::Entry& entry) {
  auto* const handler = new (std::nothrow) Handler{function, entry};
  if (handler == nullptr) return nullptr;
  handler->older = newest_handler;
  while (!newest_handler.compare_exchange_weak(handler->older, handler)) {
  }
  return handler;
}

// Leaves a mark in glibc's list, to learn when the handler would have run.
template <DriverEnd kReached>
void MarkPlaceOf(Handler* handler) {
  if (handler == nullptr || !follows_driver_end) return;
  const ExitList::Handler mark = [](void* held, int /*status*/) {
    // Its module may have been unloaded since.
    if (!static_cast<Handler*>(held)->has_run) ReachDriverEnd(kReached);
  };
  reinterpret_cast<ExitList::RegisterFunction>(global_atexit)(mark, handler,
                                                              nullptr);
}

bool ClosesStreams(const Handler& handler) {
  return handler.function != nullptr
             ? std::count(closers.begin(), closers.end(),
                          reinterpret_cast<Address>(handler.function)) != 0
             : std::count(stored_closers.begin(), stored_closers.end(),
                          handler.entry.function) != 0;
}

// Newest first. A handler may register more.
template <class Predicate>
void RunHandlers(Predicate wanted) {
  Handler* head = newest_handler;
  for (Handler* handler = head; handler != nullptr;) {
    if (!handler->has_run && wanted(*handler) &&
        !handler->has_run.exchange(true)) {
      if (handler->function != nullptr) {
        handler->function(handler->entry.argument, 0);
      } else {
        exit_list->Run(handler->entry);
      }
    }
    handler = newest_handler != head ? head = newest_handler : handler->older;
  }
}

void RunHandlersOf(const HeldModule& module) {
  RunHandlers([&](const Handler& handler) {
    return module.Contains(handler.entry.module);
  });
}

struct AtExitHook {
  template <Next& /*kNext*/>
  static int Call(ExitList::Handler function, void* argument, void* module) {
    Handler* const handler = Push(function, {0, 0, argument, module});
    MarkPlaceOf<DriverEnd::kLazyParts>(handler);
    return handler != nullptr ? 0 : -1;
  }
};

// Once the loader has asked for the destructors, it would unmap a module
// without them, and they would then run in empty space.
struct LateCloseHook {
  template <Next& kNext>
  static int Call(void* handle) {
    return turns != 0 ? 0 : As<decltype(dlclose)>(kNext)(handle);
  }
};

// glibc takes a module whose stub it has called for one that was never
// constructed. So a dlopen of anything that needs it, such as a kernel that the
// driver has just compiled, would run its constructors on live objects.
void DisableConstructors() {
  // The lock's holder may have been lost in a fork, or interrupted by a signal.
  if (!WaitUntil(Clock::now() + std::chrono::milliseconds(100),
                 [] { return !locks::patches.IsHeld(); })) {
    return;
  }
  FindHeld([](HeldModule& module) {
    const Guard guard(locks::patches);
    module.without_constructors.Apply();
    return false;
  });
}

// An ELF destructor gets no argument, so each module needs a stub of its own.
[[gnu::noinline]] void OnFinalise(HeldModule& module) {
  if (module.turn != 0 || module.unloaded) return;
  if (turns != 0 || !InsideUnload()) {
    module.turn = ++turns;
    if (module.tie == Tie::kOwn) ReachDriverEnd(DriverEnd::kBegun);
    // By now glibc has waited for any dlopen that was under way.
    if (module.turn == 1) DisableConstructors();
    return;
  }
  for (const Destructor destructor : module.destructors) destructor();
  RunHandlersOf(module);
  module.unloaded = true;
}
template <std::size_t kModule>
void Stub() {
  OnFinalise(*held_modules[kModule]);
}
constexpr auto kStubs =
    []<std::size_t... kModule>(std::index_sequence<kModule...>) {
  return std::array<Destructor, kMostModules>{Stub<kModule>...};
}
(std::make_index_sequence<kMostModules>());

void NoteStreamCloser(Address function) {
  for (std::size_t i = 0; i < closers.size() && function != 0; ++i) {
    if (closers[i] == function) return;
    if (closers[i] != 0) continue;
    stored_closers[i] =
        exit_list->AsStored(reinterpret_cast<ExitList::Handler>(function));
    closers[i] = function;
    return;
  }
}

std::unique_ptr<HeldModule> PlanPatch(const ElfImage& image, Destructor stub,
                                      Patch& patch) {
  auto module = std::make_unique<HeldModule>();
  module->base = image.base();
  module->extent = image.Extent();
  patch.Redirect(image, {"__cxa_atexit", HookFor<AtExitHook>}, global_atexit);
  patch.Redirect(image, {"dlopen", OpenHookFor}, global_open);
  patch.Redirect(image, {"dlclose", HookFor<LateCloseHook>}, global_close);
  const std::span<Address> array = image.FiniArray();
  for (auto entry = array.rbegin(); entry != array.rend(); ++entry) {
    module->destructors.push_back(reinterpret_cast<Destructor>(*entry));
    patch.Add(image, &*entry, reinterpret_cast<Address>(stub));
  }
  if (Address* offset = image.FiniOffset()) {
    module->destructors.push_back(
        reinterpret_cast<Destructor>(image.base() + *offset));
    patch.Add(image, offset, reinterpret_cast<Address>(stub) - image.base());
  }
  if (Address* size = image.InitArraySize()) {
    module->without_constructors.Add(image, size, 0);
  }
  if (Address* offset = image.InitOffset()) {
    void (*const nothing)(int, char**, char**) = [](int, char**, char**) {};
    module->without_constructors.Add(
        image, offset, reinterpret_cast<Address>(nothing) - image.base());
  }
  return module;
}

// Its first calls may come while the loader starts, before the layer is there.
bool MakesContexts(const ElfImage& image) {
  return !image.Export("clGetLayerInfo") &&
         (!image.ImportSlots("clCreateContext").empty() ||
          !image.ImportSlots("clCreateContextFromType").empty());
}

// Inside ForEachImage, so that none of them is unmapped meanwhile.
Deferral PatchImages(std::span<const ElfImage> images,
                     const DriverModules& modules) {
  Deferral result;
  const Guard guard(locks::patches);
  Patch patch;
  std::vector<std::pair<std::size_t, std::unique_ptr<HeldModule>>> planned;
  std::size_t slot = 0;
  for (const ElfImage& image : images) {
    if (!image.HasDestructors() || FindHeld([&](const HeldModule& held) {
          return held.base == image.base();
        })) {
      continue;
    }
    if (!IsRelocated(image)) {
      result.some_still_loading = true;
      continue;
    }
    while (slot < kMostModules && held_modules[slot] != nullptr &&
           !held_modules[slot].load()->unloaded) {
      ++slot;
    }
    if (slot == kMostModules) return {"the drivers have too many libraries"};
    planned.emplace_back(slot, PlanPatch(image, kStubs[slot], patch));
    result.has_client |= MakesContexts(image);
    planned.back().second->tie = modules.at(image.base());
    ++slot;
  }
  // A stub needs its module from the moment that it is in place.
  for (auto& [index, module] : planned) {
    module->earlier = held_modules[index];
    held_modules[index] = module.release();
  }
  if (patch.Apply()) return result;
  for (const auto& each : planned)
    held_modules[each.first].load()->unloaded = true;
  return {"a driver's tables could not be made writable"};
}

// Returns the newest handler that it took from a driver's own module, if
// the drivers' end is followed.
Handler* TakeHandlers() {
  struct DriverEntries final : ExitList::Taker {
    bool Offer(const ExitList::Entry& entry) override {
      // Entries come in runs of thousands from one module.
      if (std::exchange(last_module, entry.module) != entry.module) {
        last_taken = HeldAt(entry.module) != nullptr;
      }
      if (last_taken) taken.push_back(entry);
      return last_taken;
    }
    void* last_module = nullptr;
    bool last_taken = false;
    std::vector<ExitList::Entry> taken;
  } taker;
  const Guard guard(locks::patches);
  exit_list->Take(taker);
  Handler* own = nullptr;
  std::for_each(taker.taken.rbegin(), taker.taken.rend(), [&](auto& entry) {
    Handler* const handler = Push(nullptr, entry);
    const HeldModule* const module =
        follows_driver_end ? HeldAt(entry.module) : nullptr;
    if (module != nullptr && module->tie == Tie::kOwn) own = handler;
  });
  return own;
}

}  // namespace

void PrepareDeferral(ExitList& list) {
  exit_list = &list;
  global_atexit = LibcFunction("__cxa_atexit");
  standard_output = static_cast<void**>(dlsym(RTLD_DEFAULT, "_ZSt4cout"));
  flush_stream = reinterpret_cast<Flush>(dlsym(RTLD_DEFAULT, "_ZNSo5flushEv"));
  global_open = dlsym(RTLD_DEFAULT, "dlopen");
  global_close = dlsym(RTLD_DEFAULT, "dlclose");
}

DriverModules DeferredModules() {
  DriverModules modules;
  FindHeld([&](const HeldModule& module) {
    modules[module.base] = module.tie;
    return false;
  });
  return modules;
}

bool IsDriverCode(Address address) {
  return HeldAt(reinterpret_cast<void*>(address)) != nullptr;
}

Deferral DeferModules(const DriverModules& modules) {
  Deferral result;
  const DriverModules known = DeferredModules();
  // The outer walk holds the list still, and its lock is recursive.
  ForEachImage([&](const ElfImage&) {
    std::vector<ElfImage> images;
    std::vector<Address> found_closers;
    ForEachImage([&](const ElfImage& image) {
      found_closers.push_back(
          reinterpret_cast<Address>(image.Export(kStreamCloser)));
      if (modules.contains(image.base()) && !known.contains(image.base())) {
        images.push_back(image);
      }
      return true;
    });
    result = PatchImages(images, modules);
    for (const ElfImage& image : images) {
      for (const Address* slot : image.ImportSlots(kStreamCloser)) {
        found_closers.push_back(*slot);
      }
    }
    std::ranges::for_each(found_closers, NoteStreamCloser);
    return false;
  });
  if (result.fault != nullptr) return result;
  // Those were registered by the call that loaded their modules, so the top of
  // the list is as good as their place.
  if (Handler* const own = TakeHandlers()) {
    const ForkGuard guard;
    known.empty() ? MarkPlaceOf<DriverEnd::kBegun>(own)
                  : MarkPlaceOf<DriverEnd::kLazyParts>(own);
  }
  return result;
}

void RunDeferredHandlers(std::span<const Address> modules) {
  for (const Address inside : modules) {
    if (const HeldModule* module = HeldAt(reinterpret_cast<void*>(inside))) {
      RunHandlersOf(*module);
    }
  }
}

void RunDeferred(HeldHandlers which) {
  const auto runs = [&](const HeldModule* module) {
    return which == HeldHandlers::kAll ||
           (which == HeldHandlers::kShared && module != nullptr &&
            module->tie == Tie::kShared);
  };
  const auto wanted = [&](const Handler& handler) {
    return which == HeldHandlers::kAll || ClosesStreams(handler) ||
           runs(HeldAt(handler.entry.module));
  };
  RunHandlers(wanted);
  for (std::size_t turn = 1; turn <= turns; ++turn) {
    HeldModule* const module =
        FindHeld([&](const HeldModule& each) { return each.turn == turn; });
    if (module == nullptr || !runs(module)) continue;
    const Handler* const before = newest_handler;
    for (const Destructor destructor : std::exchange(module->destructors, {})) {
      destructor();
    }
    if (newest_handler != before) RunHandlers(wanted);
  }
  if (which != HeldHandlers::kAll) FlushStandardOutput();
}

}  // namespace clguard::platform
