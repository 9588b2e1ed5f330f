#include "layer/report/finding.h"

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "layer/platform/os/lock.h"
#include "layer/platform/os/process.h"
#include "layer/report/log.h"
#include "layer/report/report_files.h"
#include "layer/report/suppressions.h"
#include "layer/settings.h"

namespace clguard::report {
namespace {

using platform::Guard;
namespace locks = platform::locks;

// Past these, further call sites of a kind share one group, and further stacks
// are looked at anew each time.
constexpr std::size_t kMostGroups = 8192;
constexpr std::size_t kMostStacks = kLastStack;

constexpr std::size_t kSuppressed = SIZE_MAX;

// Kind, call, object, variant, whether it is a notice, and where: a call site,
// or a whole stack.
using Key = std::tuple<FindingKind, std::string_view, std::string_view,
                       std::int32_t, bool, std::uintptr_t>;

Key KeyOf(const Finding& finding, std::uintptr_t where) {
  return {finding.kind,    finding.call,   finding.object,
          finding.variant, finding.notice, where};
}

struct State {
  std::vector<FindingGroup> groups;
  std::map<Key, std::size_t> group_of_site;
  std::map<Key, std::size_t> group_of_stack;  // Or kSuppressed.
  std::uint64_t suppressed = 0;
  std::shared_ptr<const Suppressions> suppressions;
  Listener listener = nullptr;
  void* listener_data = nullptr;
};

State& Findings() ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::findings) {
  static State* const state = new State;
  return *state;
}

std::string Message(const Finding& finding, const std::string& module) {
  // Whatever the layer would do about a call, observe mode does not.
  const std::string_view action =
      finding.blames_caller && CurrentSettings().mode == Mode::kObserve
          ? "forwarded the call"
          : finding.action;
  std::string text =
      absl::StrFormat("%s: %s: ", Info(finding.kind).name, finding.call);
  if (finding.handle != nullptr) {
    absl::StrAppendFormat(&text, "%s %p ", finding.object, finding.handle);
  }
  text += finding.what;
  if (!module.empty()) {
    absl::StrAppendFormat(&text, " (%s %s)",
                          finding.blames_caller                 ? "called from"
                          : finding.made_means == Origin::kMade ? "made in"
                                                                : "enqueued in",
                          ShortName(module));
  }
  absl::StrAppendFormat(
      &text, "; %s. %s.", action,
      finding.remedy.empty() ? Info(finding.kind).remedy : finding.remedy);
  return text;
}

// A group that is new, or whose count has doubled.
struct Change {
  std::size_t index;
  FindingGroup group;
};

std::optional<Change> Count(std::size_t index, const Finding& finding)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::findings) {
  if (index == kSuppressed) {
    if (finding.kind != FindingKind::kGrowth) {
      Findings().suppressed += finding.count;
    }
    return std::nullopt;
  }
  FindingGroup& group = Findings().groups[index];
  if (finding.kind == FindingKind::kGrowth) {
    // It gives the site's totals anew.
    group.count = finding.count;
    group.bytes = finding.bytes;
    group.message = Message(finding, group.module);
    return Change{index, group};
  }
  group.count += finding.count;
  group.bytes += finding.bytes;
  group.repeated = finding.kind != FindingKind::kLeak;
  if (!std::has_single_bit(group.count)) return std::nullopt;
  return Change{index, group};
}

std::shared_ptr<const Suppressions> CurrentSuppressions() {
  const Guard guard(locks::findings);
  return Findings().suppressions;
}

// Handles a stack that has not been seen with this finding.
std::optional<Change> AddStack(const Finding& finding, StackId stack,
                               const Key& stack_key, bool& is_new) {
  const auto suppressions = CurrentSuppressions();
  const bool stacks = CurrentSettings().stacks || finding.always_shows_stacks;
  const Frame site = CallSite(stack);
  std::vector<Frame> frames;
  if (stacks || suppressions) frames = Resolve(stack);
  const bool suppressed =
      suppressions && suppressions->Match(finding.kind, frames);

  FindingGroup group{finding.kind,
                     finding.call,
                     finding.object,
                     site.module,
                     Message(finding, site.module),
                     finding.notice,
                     finding.count,
                     finding.bytes,
                     false,
                     finding.made_means,
                     {},
                     {},
                     {},
                     {}};
  if (stacks && !suppressed) {
    if (finding.blames_caller) group.made = Resolve(finding.made);
    (finding.blames_caller ? group.misused : group.made) = std::move(frames);
    group.released = Resolve(finding.released);
    for (const StackId retain : finding.retained) {
      group.retained.push_back(Resolve(retain));
    }
  }

  const Guard guard(locks::findings);
  State& state = Findings();
  // With no stacks to show, the findings of one call site would read the same,
  // unless they are totals.
  Key site_key = stacks || !finding.blames_caller
                     ? stack_key
                     : KeyOf(finding, site.address);
  if (state.groups.size() >= kMostGroups &&
      !state.group_of_site.contains(site_key)) {
    site_key = {finding.kind, "", "", 0, finding.notice, 0};
  }
  const auto known = state.group_of_site.find(site_key);
  std::size_t index = suppressed ? kSuppressed : state.groups.size();
  if (!suppressed && known != state.group_of_site.end()) index = known->second;
  is_new = index == state.groups.size();
  if (is_new) {
    state.groups.push_back(group);
    state.group_of_site.emplace(site_key, index);
  }
  if (state.group_of_stack.size() < kMostStacks) {
    state.group_of_stack.emplace(stack_key, index);
  }
  return is_new ? Change{index, std::move(group)} : Count(index, finding);
}

void TellListener(FindingKind kind, const std::string& text) {
  Listener listener = nullptr;
  void* data = nullptr;
  {
    const Guard guard(locks::findings);
    listener = Findings().listener;
    data = Findings().listener_data;
  }
  if (listener != nullptr) listener(Info(kind).name.data(), text.c_str(), data);
}

}  // namespace

std::optional<FindingKind> ParseFindingKind(std::string_view name) {
  const std::string lower = absl::AsciiStrToLower(std::string(name));
  const auto found =
      std::find_if(kFindingKinds.begin(), kFindingKinds.end(),
                   [&](const auto& kind) { return kind.name == lower; });
  if (found == kFindingKinds.end()) return std::nullopt;
  return static_cast<FindingKind>(found - kFindingKinds.begin());
}

void Report(const Finding& finding) {
  IgnoringOom([&] {
    const StackId stack = !finding.blames_caller        ? finding.made
                          : finding.misused != kNoStack ? finding.misused
                                                        : CaptureStack();
    const Key key = KeyOf(finding, stack);
    std::optional<Change> change;
    bool seen = false;
    {
      const Guard guard(locks::findings);
      const auto known = Findings().group_of_stack.find(key);
      seen = known != Findings().group_of_stack.end();
      if (seen) change = Count(known->second, finding);
    }
    bool is_new = false;
    if (!seen) change = AddStack(finding, stack, key, is_new);
    if (!change) return;
    const std::string text =
        is_new ? WithStacks(change->group) : change->group.message;
    if (is_new || finding.kind == FindingKind::kGrowth) Log(text);
    // The call, or the listener, may be about to end the process.
    StoreFinding(change->index, change->group);
    if (is_new && !finding.notice) TellListener(finding.kind, text);
  });
}

std::string WithStacks(const FindingGroup& group) {
  std::string text = group.message + FormatStack("misused", group.misused) +
                     FormatStack("last released", group.released) +
                     FormatStack(Name(group.made_means), group.made);
  for (const std::vector<Frame>& frames : group.retained) {
    text += FormatStack("retained and not released", frames);
  }
  return text;
}

std::optional<std::string> Describe(const Finding& leak) {
  FindingGroup group{};
  group.made = Resolve(leak.made);
  if (const auto suppressions = CurrentSuppressions();
      suppressions && suppressions->Match(leak.kind, group.made)) {
    return std::nullopt;
  }
  group.message = Message(leak, CallSite(leak.made).module);
  for (const StackId retain : leak.retained) {
    group.retained.push_back(Resolve(retain));
  }
  return WithStacks(group);
}

void LogRepeats() {
  for (const FindingGroup& group : Groups()) {
    if (!group.repeated) continue;
    Log(absl::StrFormat("%s: %s%s%s happened %d times", Info(group.kind).name,
                        group.call, group.module.empty() ? "" : " from ",
                        ShortName(group.module), group.count));
  }
}

std::vector<FindingGroup> Groups() {
  const Guard guard(locks::findings);
  return Findings().groups;
}

std::uint64_t FindingCount(std::optional<FindingKind> kind) {
  const Guard guard(locks::findings);
  std::uint64_t count = 0;
  for (const FindingGroup& group : Findings().groups) {
    if (!group.notice && (!kind || group.kind == kind)) count += group.count;
  }
  return count;
}

std::uint64_t SuppressedCount() {
  const Guard guard(locks::findings);
  return Findings().suppressed;
}

std::vector<SuppressionLine> UnusedSuppressions() {
  const Guard guard(locks::findings);
  const auto& suppressions = Findings().suppressions;
  return suppressions ? suppressions->Unused() : std::vector<SuppressionLine>();
}

void ForgetFindings() {
  const Guard guard(locks::findings);
  State& state = Findings();
  state.groups.clear();
  state.group_of_site.clear();
  state.group_of_stack.clear();
  state.suppressed = 0;
}

void SetListener(Listener listener, void* data) {
  const Guard guard(locks::findings);
  Findings().listener = listener;
  Findings().listener_data = data;
}

void LoadSuppressions() {
  const std::string& path = CurrentSettings().suppressions;
  std::shared_ptr<const Suppressions> loaded;
  if (!path.empty()) {
    std::string text;
    if (const std::error_code error =
            platform::ReadFile(path, text, Suppressions::kMostBytes)) {
      Warn(absl::StrFormat("cannot read the suppressions in %s: %s", path,
                           error == std::errc::file_too_large
                               ? "it is larger than 1 MiB"
                               : error.message()));
      text.clear();
    }
    loaded = std::make_shared<Suppressions>(text);
    for (const std::string& fault : loaded->faults()) {
      Warn(absl::StrFormat("%s: %s", path, fault));
    }
  }
  const Guard guard(locks::findings);
  Findings().suppressions = loaded;
  Findings().group_of_stack.clear();
}

}  // namespace clguard::report
