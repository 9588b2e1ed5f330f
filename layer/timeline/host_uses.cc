// Any free may take locks::host_uses, the layer's own too. So nothing is freed
// under it: nodes leave their containers whole, and lists only grow.

#include "layer/timeline/host_uses.h"

#include <array>
#include <forward_list>

#include "layer/objects/allowance.h"
#include "layer/objects/lifetime.h"
#include "layer/objects/lookup.h"
#include "layer/platform/hooks/program_frees.h"
#include "layer/platform/os/lock.h"
#include "layer/platform/os/process.h"
#include "layer/report/finding.h"
#include "layer/report/log.h"
#include "layer/settings.h"

namespace clguard::timeline {
namespace {

using platform::Address;
using platform::Guard;
using platform::HeapBlock;
namespace locks = platform::locks;

constinit std::atomic<std::uint64_t> bytes_held_back = 0;
constinit std::atomic<std::int64_t> process = 0;
constinit std::atomic<bool> comparing = true;
constinit HostRegistry* host_registry ABSL_GUARDED_BY(locks::host_uses) =
    nullptr;

HeapBlock BlockOf(const HostRegion& region) {
  return {region.start, region.end() - region.start};
}

}  // namespace

// Each use that overlaps the block owns it.
struct HostUse::HeldBlock {
  ~HeldBlock() {
    if (call.function == nullptr) return;
    call();
    bytes_held_back -= bytes;
  }

  platform::FreeCall call{};
  std::uint64_t bytes = 0;
};

struct HostRegistry {
  using Index = HostUse::Index;
  using Member = Index HostRegistry::*;

  static bool Any(HeapBlock block, auto predicate)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::host_uses) {
    const auto in = [&](const Index& index) {
      return index.AnyOverlapping(block.start, block.start + block.size,
                                  predicate);
    };
    return host_registry != nullptr &&
           (in(host_registry->to_compare) || in(host_registry->written) ||
            in(host_registry->others) || in(host_registry->excused));
  }

  static HostUses Collect(HeapBlock block,
                          std::initializer_list<Member> where) {
    std::forward_list<std::shared_ptr<HostUse>> found;
    {
      const Guard guard(locks::host_uses);
      if (host_registry == nullptr) return {};
      for (const Member index : where) {
        (host_registry->*index)
            .AnyOverlapping(block.start, block.start + block.size,
                            [&](HostUse& use) {
                              // It may be waiting for this lock, to end.
                              found.emplace_front();
                              found.front() = use.weak_from_this().lock();
                              return false;
                            });
      }
    }
    found.remove(nullptr);
    return {found.begin(), found.end()};
  }

  // Whether only the program can change that memory.
  static bool IsProgramsAlone(const HostRegion& region) {
    const Guard guard(locks::host_uses);
    const auto has_any = [&](const Index& index) {
      return index.AnyOverlapping(region.start, region.end(),
                                  [](HostUse&) { return true; });
    };
    return host_registry == nullptr ||
           (host_registry->anywhere == 0 && !has_any(host_registry->written) &&
            !has_any(host_registry->excused));
  }

  static void Add(HostUse& use) {
    const HostRole role = use.facts.role;
    const HostRegion& region = use.facts.region;
    const Guard guard(locks::host_uses);
    platform::addresses_in_use.Reserve();
    if (host_registry == nullptr) {
      host_registry = new HostRegistry;
      process = platform::ProcessId();
    }
    HostRegistry& all = *(use.registry_ = host_registry);
    if (role == HostRole::kAnywhere) return void(++all.anywhere);
    // The block may be freed already, and last only for an earlier use.
    if (bytes_held_back != 0) {
      Any({region.start, 1}, [&](const HostUse& earlier) {
        use.held_.insert(earlier.held_.begin(), earlier.held_.end());
        use.memory_ = earlier.memory();
        return true;
      });
    }
    Index& index =
        use.contents_ ? all.to_compare
        : role == HostRole::kSource || role == HostRole::kCallbackData
            ? all.others
            : all.written;
    index.Add(region.start, region.end(), use);
    use.index_ = &index;
    platform::addresses_in_use.Add(region.start);
  }

  // To another index, or out. The caller frees the node outside the lock.
  static Index::Node Move(HostUse& use, Index* to)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::host_uses) {
    const HostRegion& region = use.facts.region;
    if (use.index_ == nullptr) return {};
    const Index* const gone = &use.registry_->gone;
    if (use.index_ != gone && (to == nullptr || to == gone)) {
      platform::addresses_in_use.Remove(region.start);
    }
    auto node =
        std::exchange(use.index_, to)->Remove(region.start, region.end(), use);
    if (to == nullptr) return node;
    to->Add(std::move(node));
    return {};
  }

  static bool HoldBack(HeapBlock block, const platform::FreeCall& call) {
    std::shared_ptr<HostUse::HeldBlock> held;
    return report::IgnoringOom([&] {
      held = std::make_shared<HostUse::HeldBlock>();
      const Guard guard(locks::host_uses);
      // If it is there already, this is a double free, and that one will do.
      if (Any(block, [&](HostUse& use) {
            use.memory_ = HostUse::Memory::kHeldBack;
            return !use.held_.try_emplace(call.block, held).second;
          })) {
        return;
      }
      held->call = call;
      held->bytes = std::max<std::uint64_t>(block.size, 4096);
      bytes_held_back += held->bytes;
    });
  }

  // So that no later search for what to excuse meets it again.
  static void SetAside(HostUse& use) {
    use.Excuse();
    const Guard guard(locks::host_uses);
    if (use.index_ != &use.registry_->gone)
      std::ignore = Move(use, &use.registry_->excused);
  }

  static void Compare(HostUse& use) { use.OnMayHaveEnded(); }

  Index to_compare, written, others, excused, gone;
  std::size_t anywhere = 0;
};

report::StackId StackForHostUse() {
  static constinit objects::Allowance stacks(200);
  // A call from a new depth comes from a new place, and a hot loop elsewhere
  // must not cost it its stack.
  static constinit std::array<platform::Relaxed<bool>, 1024> depths_seen{};
  if (objects::options.stack_when_released()) return report::CaptureStack();
  if (!objects::GuardsHostMemory()) return report::kNoStack;
  const char here = 0;
  auto& seen =
      depths_seen[reinterpret_cast<Address>(&here) / 16 % depths_seen.size()];
  if (seen() && !stacks.Spend(1)) return report::kNoStack;
  seen.Set(true);
  return report::CaptureStack();
}

std::shared_ptr<HostUse> HostUse::Begin(const HostUseFacts& facts) {
  const HostRegion& region = facts.region;
  const bool anywhere = facts.role == HostRole::kAnywhere;
  if (!anywhere && (region.start == 0 || region.bytes() == 0 ||
                    region.end() <= region.start)) {
    return nullptr;
  }
  platform::WatchFrees();
  // A function that the layer does not wrap may wait for commands.
  const bool excused =
      facts.role >= HostRole::kArgument ||
      (facts.role < HostRole::kArray && MayBeMadeUnseen(objects::Kind::kEvent));
  const bool compares = facts.role == HostRole::kSource && !excused &&
                        objects::GuardsHostMemory() && comparing &&
                        HostRegistry::IsProgramsAlone(region);
  auto use = std::make_shared<HostUse>(
      facts, compares ? objects::Fingerprint::Take(region) : std::nullopt);
  if (excused) use->excused_ = true;
  HostRegistry::Add(*use);
  return use;
}

HostUse::~HostUse() {
  Index::Node node;
  const Guard guard(locks::host_uses);
  if (facts.role == HostRole::kAnywhere && registry_) --registry_->anywhere;
  node = HostRegistry::Move(*this, nullptr);
}

// If another thread is at it, this waits: once it returns, the program may
// change or free the memory.
void HostUse::OnMayHaveEnded() {
  if (!contents_) return;
  bool is_mine = false;
  platform::WaitUntil(platform::Clock::time_point::max(), [&] {
    const Guard guard(locks::host_uses);
    if (index_ != &host_registry->to_compare) return true;
    return is_mine = !std::exchange(being_compared_, true);
  });
  if (!is_mine) return;
  const bool changed = contents_->DiffersFrom(facts.region);
  {
    const Guard guard(locks::host_uses);
    std::ignore = HostRegistry::Move(*this, &registry_->others);
  }
  if (!changed) return;
  report::Report(
      {.kind = report::FindingKind::kChangedInUse,
       .call = facts.call,
       .object = "host memory",
       .handle = reinterpret_cast<const void*>(facts.region.start),
       .what = "was changed before the program had waited for this write",
       .action = "the device may have got either contents",
       .made = facts.stack,
       .made_means = report::Origin::kEnqueued,
       .always_shows_stacks = true,
       .blames_caller = false});
}

void HostUse::Excuse() {
  OnMayHaveEnded();
  excused_ = true;
}

void HostUse::Abandon(Memory now) {
  decltype(held_) held;
  Index::Node node;
  // Waits for a comparison, but starts none: the memory may be gone already.
  platform::WaitUntil(platform::Clock::time_point::max(), [&] {
    const Guard guard(locks::host_uses);
    if (being_compared_ && index_ == &registry_->to_compare) return false;
    memory_ = now;
    node = HostRegistry::Move(
        *this, now == Memory::kGone ? &registry_->gone : nullptr);
    held.swap(held_);
    return true;
  });
}

bool UsesAreThisProcesses() { return process == platform::ProcessId(); }

HostUses UsesOf(HeapBlock block) {
  return HostRegistry::Collect(
      block, {&HostRegistry::to_compare, &HostRegistry::written,
              &HostRegistry::others, &HostRegistry::excused});
}

HostUses AllHostUses() {
  return HostRegistry::Collect(
      {0, UINTPTR_MAX},
      {&HostRegistry::to_compare, &HostRegistry::written, &HostRegistry::others,
       &HostRegistry::excused, &HostRegistry::gone});
}

HostUses ExcuseCommandsOn(const HostRegion& region) {
  HostUses uses = HostRegistry::Collect(
      BlockOf(region), {&HostRegistry::to_compare, &HostRegistry::written,
                        &HostRegistry::others});
  std::erase_if(uses, [](const auto& use) { return !use->point(); });
  for (const auto& use : uses) HostRegistry::SetAside(*use);
  return uses;
}

void NoteGone(HeapBlock block) {
  report::IgnoringOom([&] {
    for (const auto& use : UsesOf(block)) use->Abandon(HostUse::Memory::kGone);
  });
}

void AbandonArray(const HostRegion& array) {
  report::IgnoringOom([&] {
    for (const auto& use : UsesOf(BlockOf(array))) {
      const HostUseFacts& facts = use->facts;
      if ((facts.role == HostRole::kArray ||
           facts.role == HostRole::kArrayOfCommand) &&
          facts.region.start == array.start) {
        use->Abandon(HostUse::Memory::kThere);
      }
    }
  });
}

void CompareSourcesIn(const std::optional<HostRegion>& region) {
  if (!objects::GuardsHostMemory() || !AnyCertainUse()) return;
  report::IgnoringOom([&] {
    for (const auto& use : HostRegistry::Collect(
             region ? BlockOf(*region) : HeapBlock{0, UINTPTR_MAX},
             {&HostRegistry::to_compare})) {
      HostRegistry::Compare(*use);
    }
  });
}

void StopComparingSources() {
  if (comparing && comparing.exchange(false)) CompareSourcesIn(std::nullopt);
}

bool FreeAfterUses(HeapBlock block, const platform::FreeCall& call) {
  return HostRegistry::HoldBack(block, call);
}

std::uint64_t BytesHeldBack() { return bytes_held_back; }

void ForgetHostUses() {
  const Guard guard(locks::host_uses);
  if (host_registry != nullptr) host_registry = new HostRegistry;
  process = platform::ProcessId();
}

}  // namespace clguard::timeline
