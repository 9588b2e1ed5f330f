#include "layer/platform/stacks/symbols.h"

#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>

#include "absl/strings/str_replace.h"
#include "layer/platform/os/linux/elf_image.h"
#include "layer/platform/os/linux/quiet_io.h"
#include "layer/platform/os/process.h"

#if defined(CLGUARD_BACKTRACE_HEADER)
#include CLGUARD_BACKTRACE_HEADER
#include "absl/debugging/internal/demangle.h"
#else
#include "absl/debugging/symbolize.h"
#include "layer/platform/os/linux/fork_guard.h"
#endif

namespace clguard::platform {
namespace {

using NameSpace = std::array<char, 1024>;

std::string WithoutDecoration(std::string_view name) {
  // Abseil prints no parameters, only their parentheses.
  if (name.ends_with("()")) name.remove_suffix(2);
  // Rust adds a hash, which changes from build to build, and escapes signs.
  constexpr std::size_t kHash = sizeof "::h0123456789abcdef" - 1;
  if (name.size() > kHash && name.substr(name.size() - kHash, 3) == "::h" &&
      name.find_last_not_of("0123456789abcdef") == name.size() - kHash + 2) {
    name.remove_suffix(kHash);
    return absl::StrReplaceAll(
        std::string(name.substr(name.starts_with("_$") ? 1 : 0)),
        {{"::_$LT$", "::<"},
         {"::_$u7b$", "::{"},
         {"$LT$", "<"},
         {"$GT$", ">"},
         {"$LP$", "("},
         {"$RP$", ")"},
         {"$RF$", "&"},
         {"$BP$", "*"},
         {"$C$", ","},
         {"$u20$", " "},
         {"$u5b$", "["},
         {"$u5d$", "]"},
         {"$u7b$", "{"},
         {"$u7d$", "}"},
         {"..", "::"}});
  }
  return std::string(name);
}

#if defined(CLGUARD_BACKTRACE_HEADER)

std::string Demangled(const char* symbol) {
  if (symbol == nullptr) return "";
  NameSpace name;
  // Suppressions hold names as Abseil spells them.
  return WithoutDecoration(
      absl::debugging_internal::Demangle(symbol, name.data(), name.size())
          ? name.data()
          : symbol);
}

void IgnoreError(void* /*data*/, const char* /*message*/, int /*number*/) {}

// libbacktrace reads the modules that are loaded at its first lookup, and
// cannot free what it has read. A module that comes later needs a new state.
struct DebugInfo {
  std::vector<std::pair<Address, std::string>> modules;
  backtrace_state* state = nullptr;
  int number = 0;
  const DebugInfo* older = nullptr;
};

backtrace_state* StateFor(const Module& module) {
  constexpr int kMostStates = 16;
  static constinit std::atomic<const DebugInfo*> newest = nullptr;
  const std::pair<Address, std::string> wanted{
      module.base, module.role == Module::Role::kProgram ? "" : module.path};
  const DebugInfo* const known = newest;
  if (known != nullptr) {
    if (std::ranges::count(known->modules, wanted) != 0) return known->state;
    if (known->number == kMostStates) return nullptr;
  }
  DebugInfo made{.modules = {}, .number = known ? known->number + 1 : 1};
  ForEachImage([&](const ElfImage& image) {
    made.modules.emplace_back(image.base(), image.path());
    return true;
  });
  made.state = backtrace_create_state(nullptr, 1, IgnoreError, nullptr);
  auto* const added = new DebugInfo(std::move(made));
  while (!newest.compare_exchange_weak(added->older, added)) {
  }
  return added->state;
}

#endif

}  // namespace

#if defined(CLGUARD_BACKTRACE_HEADER)

static std::vector<SourcePlace> SourceIn(backtrace_state* state,
                                         Address address) {
  // The texts last as long as the state. Nothing may throw through C.
  struct Lookup {
    struct Place {
      const char* function;
      const char* file;
      int line;
    };
    std::array<Place, 32> places{};
    std::size_t count = 0;
    const char* symbol = nullptr;
  } lookup;
  if (state != nullptr) {
    const ForkGuard guard;  // A first lookup walks the modules.
    backtrace_pcinfo(
        state, address,
        [](void* data, Address, const char* file, int line, const char* name) {
          auto& found = *static_cast<Lookup*>(data);
          found.count = std::min(found.count + 1, found.places.size());
          found.places[found.count - 1] = {name, file, line};
          return 0;
        },
        IgnoreError, &lookup);
    backtrace_syminfo(
        state, address,
        [](void* data, Address, const char* name, Address, Address) {
          static_cast<Lookup*>(data)->symbol = name;
        },
        IgnoreError, &lookup);
  }
  std::vector<SourcePlace> places;
  for (const auto& place : std::span(lookup.places.data(),
                                     std::max<std::size_t>(lookup.count, 1))) {
    places.push_back(
        {Demangled(place.function), place.file ? place.file : "", place.line});
  }
  // The debug information has no qualified name for a local function.
  if (lookup.symbol) places.back().function = Demangled(lookup.symbol);
  return places;
}

std::vector<SourcePlace> SourceAt(Address address, const Module& module) {
  const QuietIo quiet;
  return SourceIn(StateFor(module), address);
}

std::vector<SourcePlace> SourceInFile(const std::string& path, Address offset) {
  static auto* const states = new std::map<std::string, backtrace_state*>;
  const auto [known, is_new] = states->try_emplace(path);
  if (is_new) {
    known->second =
        backtrace_create_state(known->first.c_str(), 0, IgnoreError, nullptr);
  }
  // libbacktrace takes the file for this program's, and puts it in its place
  // unless it has a fixed one.
  std::string header;
  ReadFile(path, header, sizeof(ElfW(Ehdr)));
  const std::size_t type = offsetof(ElfW(Ehdr), e_type);
  const bool moves = header.size() > type && header[type] == ET_DYN;
  const Address base = ModuleAt(getauxval(AT_PHDR)).value_or(Module()).base;
  return SourceIn(known->second, offset + (moves ? base : 0));
}

#else

std::vector<SourcePlace> SourceInFile(const std::string&, Address) {
  return {SourcePlace()};
}

std::vector<SourcePlace> SourceAt(Address address, const Module& /*module*/) {
  const QuietIo quiet;
  NameSpace name;
  const bool found = absl::Symbolize(reinterpret_cast<void*>(address),
                                     name.data(), name.size());
  return {{found ? WithoutDecoration(name.data()) : "", "", 0}};
}

#endif

}  // namespace clguard::platform
