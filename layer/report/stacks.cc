#include "layer/report/stacks.h"

#include <algorithm>
#include <array>
#include <climits>
#include <map>
#include <memory>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "layer/platform/os/lock.h"
#include "layer/platform/stacks/symbols.h"
#include "layer/report/log.h"
#include "layer/settings.h"

namespace clguard::report {
namespace {

using platform::Address;
using platform::Guard;
using platform::SourcePlace;
using Role = platform::Module::Role;
namespace locks = platform::locks;

constexpr std::size_t kMostFrames = 48;

// Never changed or freed once it is stored.
struct Stack {
  std::vector<Address> native;  // Of the calls, from the program's outwards.
  std::vector<const SourcePlace*> script;
  std::size_t depth = 0;  // How many native frames are inside the script's.
  // Those, and then the script's as addresses. An interpreter's own frames vary
  // from one run of a line to the next, so they do not tell stacks apart.
  std::vector<Address> path;
};

struct Store {
  using Key = std::pair<std::vector<Address>, std::vector<const SourcePlace*>>;
  using KeyView =
      std::pair<std::span<const Address>, std::span<const SourcePlace* const>>;
  struct Less {
    using is_transparent = void;
    bool operator()(KeyView a, KeyView b) const {
      return std::ranges::equal(a.first, b.first)
                 ? std::ranges::lexicographical_compare(a.second, b.second)
                 : std::ranges::lexicographical_compare(a.first, b.first);
    }
  };
  std::map<Key, StackId, Less> ids;
  std::vector<const Stack*> stacks;  // By id - 1.
  std::set<SourcePlace> places;
};

Store& Stacks() ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::stacks) {
  static Store* const store = new Store;
  return *store;
}

const Stack& StackOf(StackId id) {
  const Guard guard(locks::stacks);
  return *Stacks().stacks[id - 1];
}

Stack MakeStack(std::span<const Address> returns, const Store::Key& key) {
  Stack stack{{}, key.second, 0, {}};
  for (std::size_t i = 0; i < returns.size(); ++i) {
    // A return address may already belong to the next line or function.
    const Address call = returns[i] - 1;
    if (stack.native.empty()) {
      const auto module = platform::ModuleAt(call);
      if (module &&
          (module->role == Role::kLoader || module->role == Role::kLayer)) {
        continue;
      }
    }
    stack.native.push_back(call);
    if (i < key.first.size()) stack.path.push_back(call);
  }
  stack.depth = stack.path.size();
  for (const SourcePlace* place : stack.script) {
    stack.path.push_back(reinterpret_cast<Address>(place));
  }
  return stack;
}

StackId Intern(std::span<const Address> returns) {
  const platform::ScriptStack script =
      CurrentSettings().stacks ? platform::CaptureScriptStack(returns)
                               : platform::ScriptStack();
  const auto inner =
      script.frames.empty() ? returns : returns.first(script.native_depth);
  Store::Key key;
  {
    const Guard guard(locks::stacks);
    Store& store = Stacks();
    const bool full = store.stacks.size() >= kLastStack;
    for (const SourcePlace& place : script.frames) {
      if (full && !store.places.contains(place)) return kNoStack;
      key.second.push_back(&*store.places.insert(place).first);
    }
    const auto known = store.ids.find(Store::KeyView(inner, key.second));
    if (known != store.ids.end()) return known->second;
    if (full) return kNoStack;
  }
  key.first.assign(inner.begin(), inner.end());
  auto stack = std::make_unique<Stack>(MakeStack(returns, key));
  const Guard guard(locks::stacks);
  Store& store = Stacks();
  if (store.stacks.size() >= kLastStack) return kNoStack;
  store.stacks.push_back(stack.get());
  std::ignore = stack.release();
  return store.ids.emplace(key, static_cast<StackId>(store.stacks.size()))
      .first->second;
}

// Folds the C library's and Rust's start-up code, and a thread's.
void FoldBelowMain(std::span<Frame> frames) {
  auto end = std::ranges::find_if(frames, [](const Frame& frame) {
    return frame.function == "main" ||
           absl::StartsWith(frame.function, "__libc_start_") ||
           absl::StrContains(frame.function, "__rust_begin_short_backtrace");
  });
  if (end != frames.end() && end->function == "main") ++end;
  while (end - frames.begin() > 1 &&
         (ShortName(end[-1].module).starts_with("libc.so") ||
          end[-1].function == "core::ops::function::FnOnce::call_once")) {
    --end;
  }
  for (; end != frames.end(); ++end) end->folded = true;
}

// Folds what has called a test: GoogleTest, pytest or unittest.
void FoldTestRunner(std::span<Frame> frames) {
  for (bool below = false; Frame & frame : frames.subspan(!frames.empty())) {
    below = below ||
            frame.function.starts_with("testing::internal::HandleExceptions") ||
            frame.function.starts_with("testing::internal::HandleSeh") ||
            absl::StrContains(frame.file, "/_pytest/") ||
            absl::StrContains(frame.file, "/pluggy/") ||
            frame.file.ends_with("/unittest/case.py");
    frame.folded |= below;
  }
}

}  // namespace

StackId CaptureStack() {
  if (KnownStack::known_ != kNoStack) return KnownStack::known_;
  std::array<Address, kMostFrames> returns;
  const std::size_t count = platform::CaptureStack(returns);
  StackId id = kNoStack;
  IgnoringOom([&] { id = Intern({returns.data(), count}); });
  return id;
}

Frame CallSite(StackId id) {
  if (id == kNoStack || StackOf(id).native.empty()) return {};
  const Address call = StackOf(id).native.front();
  const auto module = platform::ModuleAt(call).value_or(platform::Module());
  return {call, "", module.path, call - module.base};
}

std::vector<Frame> Resolve(StackId id) {
  std::vector<Frame> frames;
  if (id == kNoStack) return frames;
  const Stack& stack = StackOf(id);
  for (const SourcePlace* place : stack.script) {
    frames.push_back({0, place->function, "", 0, place->file, place->line});
  }
  for (std::size_t i = 0; i < stack.native.size(); ++i) {
    const Address call = stack.native[i];
    const auto module = platform::ModuleAt(call);
    for (const SourcePlace& place : module ? platform::SourceAt(call, *module)
                                           : std::vector<SourcePlace>(1)) {
      frames.push_back({call, place.function, module ? module->path : "",
                        module ? call - module->base : call, place.file,
                        place.line, true, i >= stack.depth});
    }
    frames.back().inlined = false;
  }
  FoldBelowMain(std::span(frames).subspan(stack.script.size()));
  FoldTestRunner(frames);
  return frames;
}

std::pair<int, int> Kinship(StackId one, StackId other) {
  if (one == kNoStack || other == kNoStack) return {INT_MIN, 0};
  const std::vector<Address>& a = StackOf(one).path;
  const std::vector<Address>& b = StackOf(other).path;
  // Deep stacks are cut short, each at another frame.
  const auto from = [](const auto& path, const auto& cut) {
    const auto found = std::find_first_of(path.rbegin(), path.rend(),
                                          cut.end() - !cut.empty(), cut.end());
    return found != path.rend() ? found : path.rbegin();
  };
  const auto [in_a, in_b] =
      std::mismatch(from(a, b), a.rend(), from(b, a), b.rend());
  return {-static_cast<int>(b.rend() - in_b),
          -static_cast<int>(a.rend() - in_a)};
}

std::string FormatStack(std::string_view title, std::span<const Frame> frames) {
  if (frames.empty()) return "";
  std::string text = absl::StrFormat("\n  %s at:", title);
  for (int number = 0; const Frame& frame : frames) {
    if (frame.folded) continue;
    absl::StrAppendFormat(&text, "\n    #%d ", number++);
    if (!frame.file.empty()) {
      text += frame.file;
      if (frame.line != 0) absl::StrAppendFormat(&text, ":%d", frame.line);
      text += " in ";
    }
    text += frame.function.empty() ? "??" : frame.function;
    if (frame.inlined) {
      text += " (inlined)";
    } else if (frame.address != 0 && frame.line == 0) {
      absl::StrAppendFormat(&text, " (%s+%#x)", frame.module, frame.offset);
    }
  }
  return text;
}

std::string_view ShortName(std::string_view path) {
  return path.substr(path.find_last_of("/\\") + 1);
}

}  // namespace clguard::report
