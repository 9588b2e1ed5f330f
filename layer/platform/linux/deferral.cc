#include "layer/platform/linux/deferral.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <new>
#include <utility>
#include <vector>

#include "layer/platform/linux/driver_modules.h"
#include "layer/platform/lock.h"

namespace clguard::platform {
namespace {

constexpr std::size_t kMostModules = 512;
using Destructor = void (*)();

struct Handler {
  ExitList::Handler function;  // Null for an entry taken from glibc.
  ExitList::Entry entry;
};

struct DeferredModule {
  ElfImage image;
  std::vector<Destructor> destructors;  // In calling order.
};

// Guarded by Lock::kDeferred. Modules are only appended, and never move.
struct State {
  std::vector<Handler> handlers;  // Oldest first.
  std::vector<DeferredModule> modules;
  std::vector<std::size_t> finalised;
};

State& Deferred() {
  static State* const state = [] {
    auto* made = new State;
    made->modules.reserve(kMostModules);
    made->finalised.reserve(kMostModules);
    return made;
  }();
  return *state;
}

// Stands in for __cxa_atexit in the drivers.
int RegisterHandler(ExitList::Handler function, void* argument, void* module) {
  try {
    const Guard guard(Lock::kDeferred);
    Deferred().handlers.push_back({function, {0, 0, argument, module}});
    return 0;
  } catch (const std::bad_alloc&) {
    return -1;
  }
}

// An ELF destructor gets no argument, so each module needs a stub of its own.
[[gnu::noinline]] void NoteFinalised(std::size_t module) {
  const Guard guard(Lock::kDeferred);
  std::vector<std::size_t>& order = Deferred().finalised;
  if (std::find(order.begin(), order.end(), module) == order.end()) {
    order.push_back(module);
  }
}
template <std::size_t kModule>
void Stub() {
  NoteFinalised(kModule);
}
constexpr auto kStubs =
    []<std::size_t... kModule>(std::index_sequence<kModule...>) {
  return std::array<Destructor, kMostModules>{Stub<kModule>...};
}
(std::make_index_sequence<kMostModules>());

// Writes a set of words in other modules: all of them, or none.
class Patch {
 public:
  void Add(const ElfImage& image, Address* word, Address value) {
    words_.emplace_back(word, value);
    const auto address = reinterpret_cast<Address>(word);
    if (const int normal = image.Protection(address); !(normal & PROT_WRITE)) {
      pages_.emplace(address & ~(page_size_ - 1), normal);
    }
  }

  bool Apply() {
    const auto protect = [&](const auto& page, int extra) {
      return mprotect(reinterpret_cast<void*>(page.first), page_size_,
                      page.second | extra) == 0;
    };
    const auto refused = std::find_if_not(
        pages_.begin(), pages_.end(),
        [&](const auto& page) { return protect(page, PROT_WRITE); });
    if (refused == pages_.end()) {
      for (const auto& [word, value] : words_) {
        std::atomic_ref(*word).store(value);
      }
    }
    std::for_each(pages_.begin(), refused,
                  [&](const auto& page) { protect(page, 0); });
    return refused == pages_.end();
  }

 private:
  Address page_size_ = static_cast<Address>(getpagesize());
  std::vector<std::pair<Address*, Address>> words_;
  std::map<Address, int> pages_;  // With their normal protection.
};

DeferredModule PlanPatch(const ElfImage& image, Destructor stub, Patch& patch) {
  DeferredModule module{image, {}};
  for (Address* slot : image.ImportSlots("__cxa_atexit")) {
    patch.Add(image, slot, reinterpret_cast<Address>(&RegisterHandler));
  }
  const std::span<Address> array = image.FiniArray();
  for (auto entry = array.rbegin(); entry != array.rend(); ++entry) {
    module.destructors.push_back(reinterpret_cast<Destructor>(*entry));
    patch.Add(image, &*entry, reinterpret_cast<Address>(stub));
  }
  if (Address* offset = image.FiniOffset()) {
    module.destructors.push_back(
        reinterpret_cast<Destructor>(image.base() + *offset));
    patch.Add(image, offset, reinterpret_cast<Address>(stub) - image.base());
  }
  return module;
}

// Also waits until another thread has finished loading the module.
bool Pin(const DriverModule& module) {
  void* handle =
      dlopen(module.path.c_str(), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  link_map* map = nullptr;
  return handle != nullptr && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 &&
         map->l_addr == module.image.base();
}

// Requires Lock::kDeferred.
bool IsDeferred(const DriverModule& module) {
  const auto& modules = Deferred().modules;
  return std::any_of(modules.begin(), modules.end(), [&](const auto& known) {
    return known.image.base() == module.image.base();
  });
}

// Requires Lock::kDeferred.
void TakeHandlers(ExitList& list) {
  struct DriverEntries final : ExitList::Taker {
    bool Offer(const ExitList::Entry& entry) override {
      // Entries come in runs of thousands from one module.
      if (entry.module != last_module) {
        const auto& modules = Deferred().modules;
        last_module = entry.module;
        last_taken =
            std::any_of(modules.begin(), modules.end(), [&](const auto& known) {
              return known.image.Contains(
                  reinterpret_cast<Address>(entry.module));
            });
      }
      if (last_taken) Deferred().handlers.push_back({nullptr, entry});
      return last_taken;
    }
    void* last_module = nullptr;
    bool last_taken = false;
  } taker;

  std::vector<Handler>& handlers = Deferred().handlers;
  const auto known = static_cast<std::ptrdiff_t>(handlers.size());
  list.Take(taker);
  std::reverse(handlers.begin() + known, handlers.end());
}

// Newest first. A handler may register more.
template <class Predicate>
void RunHandlers(ExitList& list, Predicate wanted) {
  while (true) {
    Handler handler;
    {
      const Guard guard(Lock::kDeferred);
      std::vector<Handler>& handlers = Deferred().handlers;
      const auto found =
          std::find_if(handlers.rbegin(), handlers.rend(), wanted);
      if (found == handlers.rend()) return;
      handler = *found;
      handlers.erase(std::next(found).base());
    }
    if (handler.function != nullptr) {
      handler.function(handler.entry.argument, 0);
    } else {
      list.Run(handler.entry);
    }
  }
}

}  // namespace

const char* DeferModules(ExitList& list, std::span<const Address> roots) {
  std::vector<DriverModule> found = FindDriverModules(roots);
  {
    const Guard guard(Lock::kDeferred);
    std::erase_if(found, IsDeferred);
  }
  if (found.empty()) return nullptr;
  for (const DriverModule& module : found) {
    if (!module.path.empty() && !Pin(module)) {
      return "a driver's library could not be pinned";
    }
  }

  const Guard guard(Lock::kDeferred);
  std::erase_if(found, IsDeferred);
  std::vector<DeferredModule>& modules = Deferred().modules;
  if (modules.size() + found.size() > kMostModules) {
    return "the drivers have too many libraries";
  }
  Patch patch;
  std::vector<DeferredModule> planned;
  for (const DriverModule& module : found) {
    const Destructor stub = kStubs[modules.size() + planned.size()];
    planned.push_back(PlanPatch(module.image, stub, patch));
  }
  if (!patch.Apply()) return "a driver's tables could not be made writable";
  std::move(planned.begin(), planned.end(), std::back_inserter(modules));
  TakeHandlers(list);
  return nullptr;
}

void RunDeferredHandlers(ExitList& list, std::span<const Address> modules) {
  for (const Address inside : modules) {
    RunHandlers(list, [&](const Handler& handler) {
      const auto owner = reinterpret_cast<Address>(handler.entry.module);
      const auto& all = Deferred().modules;
      const auto module = std::find_if(all.begin(), all.end(), [&](auto& each) {
        return each.image.Contains(inside);
      });
      return module != all.end() && module->image.Contains(owner);
    });
  }
}

void RunDeferred(ExitList& list) {
  const auto all = [](const Handler&) { return true; };
  RunHandlers(list, all);
  for (const std::size_t module : Deferred().finalised) {
    for (const Destructor destructor : Deferred().modules[module].destructors) {
      destructor();
    }
    RunHandlers(list, all);
  }
}

}  // namespace clguard::platform
