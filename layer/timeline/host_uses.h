// Which of the program's memory a driver still needs. None of this asks a
// driver anything. A free or a change is a fault only while the use is certain.

#ifndef CLGUARD_LAYER_TIMELINE_HOST_USES_H_
#define CLGUARD_LAYER_TIMELINE_HOST_USES_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "layer/objects/host_region.h"
#include "layer/platform/hooks/heap_hooks.h"
#include "layer/report/stacks.h"
#include "layer/timeline/range_index.h"
#include "layer/timeline/timeline.h"

namespace clguard::timeline {

using objects::HostRegion;

struct HostRegistry;

enum class HostRole : std::uint8_t {
  kSource,
  kTarget,
  kArrayOfCommand,  // Of a CL_MEM_USE_HOST_PTR object, like the next.
  kArray,
  kCallbackData,
  kArgument,  // What may be a pointer, given to a kernel.
  kAnywhere,  // A command that may write where the layer cannot tell.
};

struct HostUseFacts {
  HostRole role;
  HostRegion region;
  const char* call = "";
  report::StackId stack = report::kNoStack;
  std::uintptr_t native_kernel = 0;  // The callback that gets this argument.
};

// The caller's stack if a setting wants it, unless too many were taken lately.
report::StackId StackForHostUse();

// A command's has a point. An array's and a callback's end with their owners.
// The end may free the program's memory, so no lock may be held then.
class HostUse : public Use, public std::enable_shared_from_this<HostUse> {
 public:
  enum class Memory : std::uint8_t {
    kThere,
    kHeldBack,  // The program has freed it, and the layer has not yet.
    kGone,
  };

  // Null if the region is empty. Throws std::bad_alloc.
  static std::shared_ptr<HostUse> Begin(const HostUseFacts& facts);
  HostUse(const HostUseFacts& what,
          std::optional<objects::Fingerprint> contents)
      : Use(contents.has_value()), facts(what), contents_(contents) {}
  ~HostUse() override;

  Memory memory() const { return memory_; }
  // Whether the program cannot know that it is over.
  bool IsCertain() const { return certain() && !excused_; }
  // The program may know.
  void Excuse();
  // The memory is no longer this use's: it has gone, or the driver has said
  // that it is done with it.
  void Abandon(Memory now);

  const HostUseFacts facts;
  platform::Relaxed<std::uintptr_t> callback;  // Whose data this is.

 private:
  friend struct HostRegistry;
  struct HeldBlock;
  using Index = RangeIndex<HostUse>;

  // A write's source is compared once, at the last moment that it is certain.
  void OnMayHaveEnded() override;

  const std::optional<objects::Fingerprint> contents_;
  std::atomic<Memory> memory_ = Memory::kThere;
  std::atomic<bool> excused_ = false;
  // These are guarded by locks::host_uses.
  HostRegistry* registry_ = nullptr;  // Not the current one in a forked child.
  Index* index_ = nullptr;
  bool being_compared_ = false;
  std::map<void*, std::shared_ptr<HeldBlock>> held_;
};

using HostUses = std::vector<std::shared_ptr<HostUse>>;

// Takes no lock. False in a child that the layer has not heard of yet, where a
// thread that is gone may hold one.
bool UsesAreThisProcesses();

// These throw std::bad_alloc.
HostUses UsesOf(platform::HeapBlock block);
HostUses AllHostUses();

// Returns the uses that were not excused yet. Throws std::bad_alloc.
HostUses ExcuseCommandsOn(const HostRegion& region);
// That memory has gone, and not through a free that the layer hears of.
void NoteGone(platform::HeapBlock block);
// The driver has destroyed the memory object that lay there.
void AbandonArray(const HostRegion& array);

// Before a command that writes there, or anywhere, is enqueued.
void CompareSourcesIn(const std::optional<HostRegion>& region);
// From now on, since any kernel may write to any memory.
void StopComparingSources();

// Makes the call when the uses that overlap the block have ended, which may be
// at once. Returns false if memory ran out.
bool FreeAfterUses(platform::HeapBlock block, const platform::FreeCall& call);
// Of the blocks that wait so, each counted as at least a page.
std::uint64_t BytesHeldBack();

// In a forked child, where the parent's commands do not run.
void ForgetHostUses();

}  // namespace clguard::timeline

#endif  // CLGUARD_LAYER_TIMELINE_HOST_USES_H_
