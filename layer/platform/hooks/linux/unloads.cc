#include "layer/platform/hooks/unloads.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "layer/platform/hooks/linux/patch.h"
#include "layer/platform/os/linux/libc.h"
#include "layer/platform/os/linux/module_graph.h"
#include "layer/platform/os/process.h"

namespace clguard::platform {
namespace {

constinit UnloadEvents unload_events{};  // Set before any hook can run.
constinit void* global_dlclose = nullptr;

// How often a module has been opened is private to the dynamic loader. So this
// opens the layer, which is never unloaded, and sees which word counts that.
using MapWords = std::array<std::uint32_t, 256>;
constinit std::optional<std::size_t> open_count_word;

std::optional<std::size_t> FindOpenCount() {
  const auto self = ModuleAt(reinterpret_cast<Address>(&FindOpenCount));
  std::array<MapWords, 3> seen{};
  for (MapWords& words : seen) {
    void* const map =
        self ? dlopen(self->path.c_str(), RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    if (!ReadMemory(map, words.data(), sizeof words)) return std::nullopt;
  }
  for (std::size_t i = 0; i < seen[0].size(); ++i) {
    if (seen[1][i] == seen[0][i] + 1 && seen[2][i] == seen[0][i] + 2) return i;
  }
  return std::nullopt;
}

bool StaysOpen(const void* handle) {
  return open_count_word &&
         static_cast<const std::uint32_t*>(handle)[*open_count_word] > 1;
}

// The bases of the modules that go if the one at `closed` does: it and what it
// needs, less what any other module needs.
std::vector<Address> GoingWith(Address closed) {
  const ModuleGraph graph;
  ModuleGraph::Set set;
  for (const auto& node : graph.nodes()) set.push_back(node.base == closed);
  set = graph.WithNeeds(std::move(set));
  set.flip();
  const ModuleGraph::Set staying = graph.WithNeeds(std::move(set));
  std::vector<Address> going;
  for (std::size_t i = 0; i < staying.size(); ++i) {
    const ModuleGraph::Node& node = graph.nodes()[i];
    if (node.base == closed && node.path.empty()) return {};  // The program.
    if (!staying[i]) going.push_back(node.base);
  }
  return going;
}

void Closing(void* handle) {
  const absl::Cleanup keep_errno = [saved = errno] { errno = saved; };
  std::optional<std::vector<Address>> going;
  unload_events.closing([&](Address base) {
    if (!going) {
      link_map* map = nullptr;
      if (StaysOpen(handle) || dlinfo(handle, RTLD_DI_LINKMAP, &map) != 0)
        return false;
      going = GoingWith(map->l_addr);
    }
    return std::count(going->begin(), going->end(), base) != 0;
  });
}

struct CloseHook {
  template <Next& kNext>
  static int Call(void* handle) {
    if (handle != nullptr) Closing(handle);
    return As<decltype(dlclose)>(kNext)(handle);
  }
};

// A module's last ELF destructor is replaced. That gets no argument, so each
// module needs a stub of its own.
struct Watched {
  std::atomic<Address> base;  // 0 if the stub is free.
  std::atomic<Address> destructor;
};
constinit std::array<Watched, 128> watched{};

[[gnu::noinline]] void AfterDestructors(Watched& module) {
  reinterpret_cast<void (*)()>(module.destructor.load())();
  if (!InsideUnload()) return;  // Exit unmaps nothing.
  unload_events.finalised(module.base);
  module.base = 0;
}

template <std::size_t kIndex>
void LastDestructor() {
  AfterDestructors(watched[kIndex]);
}

constexpr auto kLastDestructors =
    []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
  return std::array{LastDestructor<kIndex>...};
}
(std::make_index_sequence<watched.size()>());

bool ReplaceLastDestructor(const ElfImage& image)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::patches) {
  Address* word = image.FiniOffset();
  const Address bias = word != nullptr ? image.base() : 0;
  if (word == nullptr) word = image.FiniArray().data();
  if (word == nullptr) return false;
  for (std::size_t i = 0; i < watched.size(); ++i) {
    if (watched[i].base != 0) continue;
    watched[i].destructor = *word + bias;
    Patch patch;
    patch.Add(image, word,
              reinterpret_cast<Address>(kLastDestructors[i]) - bias);
    if (!patch.Apply()) return false;
    watched[i].base = image.base();
    return true;
  }
  return false;
}

}  // namespace

void ListenForUnloads(const UnloadEvents& events) {
  unload_events = events;
  open_count_word = FindOpenCount();
  global_dlclose = GlobalFunction("dlclose");
}

bool WatchForUnload(const Module& module) {
  if (unload_events.closing == nullptr) return false;
  bool replaced = false;
  // Whoever will close the module has opened it, and so is loaded by now.
  ForEachImage([&](const ElfImage& image) {
    const Guard guard(locks::patches);
    if (!IsRelocated(image)) return true;
    Patch patch;
    patch.Redirect(image, {"dlclose", HookFor<CloseHook>}, global_dlclose);
    patch.Apply();
    if (image.base() == module.base) replaced = ReplaceLastDestructor(image);
    return true;
  });
  return replaced;
}

}  // namespace clguard::platform
