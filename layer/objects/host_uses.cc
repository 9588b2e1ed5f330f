// Any free may take locks::host_uses, the layer's own too. So nothing is freed
// under it: nodes leave their containers whole, and lists only grow.

#include "layer/objects/host_uses.h"

#include <array>
#include <forward_list>
#include <map>
#include <set>

#include "layer/objects/allowance.h"
#include "layer/objects/handle_status.h"
#include "layer/objects/range_index.h"
#include "layer/platform/hooks/program_frees.h"
#include "layer/platform/os/lock.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/settings.h"

namespace clguard::objects {
namespace {

using host_uses_internal::certain_commands;
using platform::Address;
using platform::Guard;
using platform::HeapBlock;
namespace locks = platform::locks;
using UseEntry = HostUse::Entry;
using UseIndex = RangeIndex<UseEntry>;
using UseList = std::forward_list<std::shared_ptr<UseEntry>>;

constinit std::atomic<std::uint64_t> bytes_held_back = 0;
constinit std::atomic<bool> comparing = true;

}  // namespace

// Each use that overlaps the block owns it.
struct HeldBlock {
  ~HeldBlock() {
    if (call.function == nullptr) return;
    call();
    bytes_held_back -= bytes;
  }

  platform::FreeCall call{};
  std::uint64_t bytes = 0;
};

struct UseRegistry {
  // A use is in one of these, unless it is anywhere.
  UseIndex to_compare, written, others;
  std::size_t anywhere = 0;
  std::set<std::pair<Ticket, UseEntry*>> certain;  // Those of commands.
};

// The last five are guarded by locks::host_uses.
struct HostUse::Entry : HostUseFacts, std::enable_shared_from_this<Entry> {
  explicit Entry(const HostUseFacts& facts) : HostUseFacts(facts) {}

  std::optional<Fingerprint> contents;
  UseRegistry* registry = nullptr;  // Not the current one in a forked child.
  UseIndex* index = nullptr;
  bool being_compared = false;
  bool certain = false;
  bool blamed = false;
  std::map<void*, std::shared_ptr<HeldBlock>> held;
};

namespace {

constinit UseRegistry* use_registry ABSL_GUARDED_BY(locks::host_uses) = nullptr;

// Ends the watch on a source. If another thread is at it, this waits: once it
// returns, the program may change or free the memory.
void Compare(UseEntry& use) {
  if (!use.contents) return;
  bool is_mine = false;
  platform::WaitUntil(platform::Clock::time_point::max(), [&] {
    const Guard guard(locks::host_uses);
    if (use.index != &use_registry->to_compare) return true;
    return is_mine = !std::exchange(use.being_compared, true);
  });
  if (!is_mine) return;
  const bool changed = use.contents->DiffersFrom(use.region);
  {
    const Guard guard(locks::host_uses);
    auto node = use.index->Remove(use.region.start, use.region.end(), use);
    use.index = &use.registry->others;
    use.index->Add(std::move(node));
  }
  if (!changed) return;
  report::Report(
      {.kind = report::FindingKind::kChangedInUse,
       .call = use.call,
       .object = "host memory",
       .handle = reinterpret_cast<const void*>(use.region.start),
       .what = "was changed before the program had waited for this write",
       .action = "the device may have got either contents",
       .made = use.stack,
       .made_means = report::Origin::kEnqueued,
       .always_shows_stacks = true,
       .blames_caller = false});
}

void DoubtUse(UseEntry& use) {
  Compare(use);
  decltype(UseRegistry::certain)::node_type node;
  const Guard guard(locks::host_uses);
  if (!std::exchange(use.certain, false)) return;
  node = use.registry->certain.extract({use.command, &use});
  certain_commands = use_registry->certain.size();
}

bool AnyUseIn(Address from, Address to, auto predicate)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::host_uses) {
  return use_registry != nullptr &&
         (use_registry->to_compare.AnyOverlapping(from, to, predicate) ||
          use_registry->written.AnyOverlapping(from, to, predicate) ||
          use_registry->others.AnyOverlapping(from, to, predicate));
}

// Whether only the program can change that memory.
bool IsProgramsAlone(const HostRegion& region) {
  const Guard guard(locks::host_uses);
  return use_registry == nullptr ||
         (use_registry->anywhere == 0 &&
          !use_registry->written.AnyOverlapping(
              region.start, region.end(), [](UseEntry&) { return true; }));
}

bool IsWritten(HostRole role) {
  return role != HostRole::kSource && role != HostRole::kCallbackData;
}

}  // namespace

report::StackId StackForHostUse() {
  static constinit Allowance stacks(200);
  // A call from a new depth comes from a new place, and a hot loop elsewhere
  // must not cost it its stack.
  static constinit std::array<platform::Relaxed<bool>, 1024> depths_seen{};
  const char here = 0;
  auto& seen =
      depths_seen[reinterpret_cast<Address>(&here) / 16 % depths_seen.size()];
  if (seen() && !CurrentSettings().stacks && !stacks.Spend(1)) {
    return report::kNoStack;
  }
  seen.Set(true);
  return report::CaptureStack();
}

HostUse::HostUse(const HostUseFacts& facts) {
  const HostRegion& region = facts.region;
  const bool anywhere = facts.role == HostRole::kAnywhere;
  if (!anywhere && (region.start == 0 || region.bytes() == 0 ||
                    region.end() <= region.start)) {
    return;
  }
  const bool of_command = facts.command.queue != 0;
  // A function that the layer does not wrap may wait for commands.
  const bool certain =
      !anywhere && !(of_command && MayBeMadeUnseen(Kind::kEvent));
  report::IgnoringOom([&] {
    platform::HookNewModules();
    auto entry = std::make_shared<Entry>(facts);
    if (facts.role == HostRole::kSource && certain && comparing &&
        IsProgramsAlone(region)) {
      entry->contents = Fingerprint::Take(region);
    }
    const Guard guard(locks::host_uses);
    platform::addresses_in_use.Reserve();
    if (use_registry == nullptr) use_registry = new UseRegistry;
    UseRegistry& all = *(entry->registry = use_registry);
    entry_ = entry;
    if (anywhere) return void(++all.anywhere);
    // The block may be freed already, and last only for an earlier use.
    if (bytes_held_back != 0) {
      AnyUseIn(region.start, region.start + 1, [&](const Entry& earlier) {
        entry->held.insert(earlier.held.begin(), earlier.held.end());
        return true;
      });
    }
    UseIndex& index = entry->contents         ? all.to_compare
                      : IsWritten(facts.role) ? all.written
                                              : all.others;
    index.Add(region.start, region.end(), *entry);
    entry->index = &index;
    platform::addresses_in_use.Add(region.start);
    if (certain && of_command) all.certain.emplace(facts.command, &*entry);
    entry->certain = certain;
    certain_commands = all.certain.size();
  });
}

void HostUse::Doubt() const {
  if (entry_ != nullptr) DoubtUse(*entry_);
}

void HostUse::End() {
  Entry& use = *entry_;
  DoubtUse(use);
  decltype(use.held) held;
  UseIndex::Node node;
  const Guard guard(locks::host_uses);
  if (use.role == HostRole::kAnywhere) --use.registry->anywhere;
  if (use.index == nullptr) return;
  node = std::exchange(use.index, nullptr)
             ->Remove(use.region.start, use.region.end(), use);
  platform::addresses_in_use.Remove(use.region.start);
  held.swap(use.held);
}

void host_uses_internal::DoubtUpTo(std::optional<Ticket> last) {
  const Ticket first = last ? Ticket{last->queue, 0} : Ticket{};
  // Other threads may go on adding to them.
  for (std::size_t left = certain_commands; left != 0; --left) {
    std::shared_ptr<UseEntry> use;
    {
      const Guard guard(locks::host_uses);
      const auto next = use_registry->certain.lower_bound({first, nullptr});
      if (next == use_registry->certain.end()) return;
      if (last && *last < next->first) return;
      use = next->second->shared_from_this();
    }
    DoubtUse(*use);
  }
}

void DoubtCommandsOn(const HostRegion& region) {
  UseList uses;
  if (!AnyCertainCommand()) return;
  report::IgnoringOom([&] {
    const Guard guard(locks::host_uses);
    AnyUseIn(region.start, region.end(), [&](UseEntry& use) {
      if (use.certain && use.command.queue != 0) {
        uses.push_front(use.shared_from_this());
      }
      return false;
    });
  });
  for (const auto& use : uses) DoubtUse(*use);
}

void Learning::WaitForOthers() {
  // Not for long: they may be in a driver that is waiting for this thread.
  constexpr std::chrono::milliseconds kPatience(2);
  if (!platform::WaitUntil(platform::Clock::now() + kPatience,
                           [] { return threads_ == 0; })) {
    DoubtCommands();
  }
}

void CompareSourcesIn(const std::optional<HostRegion>& region) {
  UseList uses;
  if (!AnyCertainCommand()) return;
  report::IgnoringOom([&] {
    const Guard guard(locks::host_uses);
    use_registry->to_compare.AnyOverlapping(
        region ? region->start : 0, region ? region->end() : UINTPTR_MAX,
        [&](UseEntry& use) {
          uses.push_front(use.shared_from_this());
          return false;
        });
  });
  for (const auto& use : uses) Compare(*use);
}

void StopComparingSources() {
  if (comparing && comparing.exchange(false)) CompareSourcesIn(std::nullopt);
}

std::optional<Claims> ClaimsOn(HeapBlock block) {
  Claims claims;
  std::map<std::uint64_t, Ticket> last;
  {
    const Guard guard(locks::host_uses);
    AnyUseIn(block.start, block.start + block.size, [&](UseEntry& use) {
      // A command's own use says more than its buffer's.
      if (use.certain && (!claims.fault || use.role < claims.fault->role)) {
        claims.fault = use;
      }
      claims.blamed |= (use.blamed |= use.certain);
      claims.up_to_program |= use.command.queue == 0;
      if (use.command.queue != 0) {
        Ticket& latest = last[use.command.queue];
        latest = std::max(latest, use.command);
      }
      return false;
    });
  }
  if (last.empty() && !claims.up_to_program) return std::nullopt;
  for (const auto& [queue, command] : last) claims.commands.push_back(command);
  return claims;
}

bool FreeAfterUses(HeapBlock block, const platform::FreeCall& call) {
  std::shared_ptr<HeldBlock> held;
  return report::IgnoringOom([&] {
    held = std::make_shared<HeldBlock>();
    const Guard guard(locks::host_uses);
    // If it is there already, this is a double free, and that one will do.
    if (AnyUseIn(block.start, block.start + block.size, [&](UseEntry& use) {
          return !use.held.try_emplace(call.block, held).second;
        })) {
      return;
    }
    held->call = call;
    held->bytes = std::max<std::uint64_t>(block.size, 4096);
    bytes_held_back += held->bytes;
  });
}

std::uint64_t BytesHeldBack() { return bytes_held_back; }

void ForgetHostUses() {
  const Guard guard(locks::host_uses);
  if (use_registry == nullptr) return;
  use_registry = new UseRegistry;
  certain_commands = 0;
  Learning::ForgetThreads();
}

}  // namespace clguard::objects
