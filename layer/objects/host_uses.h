// Which of the program's memory a driver still needs, with
// CLGUARD_HOST_MEMORY=guard. None of this asks a driver anything.
//
// A use is *certain* while the program cannot know that it is over, and only
// then is a free or a change a fault. It ends when the layer learns that it is
// over. Where the program may learn that in a way that the layer cannot follow,
// it is *doubted* first: a free is then still held back, but nobody is blamed.
// A write's source is compared once, at the last moment that it is certain.

#ifndef CLGUARD_LAYER_OBJECTS_HOST_USES_H_
#define CLGUARD_LAYER_OBJECTS_HOST_USES_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "layer/objects/host_region.h"
#include "layer/objects/record.h"
#include "layer/platform/hooks/heap_hooks.h"

namespace clguard::objects {

enum class HostRole : std::uint8_t {
  kSource,
  kTarget,
  kArrayOfCommand,  // Of a CL_MEM_USE_HOST_PTR object, like the next.
  kArray,
  kCallbackData,
  kAnywhere,  // A command that may write where the layer cannot tell.
};

struct HostUseFacts {
  HostRole role;
  HostRegion region;
  const char* call = "";
  report::StackId stack = report::kNoStack;
  Ticket command{};  // Unless it is an array's or a callback's.
};

// The caller's stack, unless too many have been taken lately.
report::StackId StackForHostUse();

// One use, for as long as this lasts. Its end may free the program's memory and
// report a finding, so no lock may be held then.
class HostUse {
 public:
  struct Entry;

  HostUse() = default;
  // Empty if the region is, or memory ran out.
  explicit HostUse(const HostUseFacts& facts);
  HostUse(HostUse&&) noexcept = default;
  HostUse& operator=(HostUse&& other) noexcept {
    entry_.swap(other.entry_);
    return *this;
  }
  ~HostUse() {
    if (entry_ != nullptr) End();
  }

  void Doubt() const;

 private:
  void End();

  std::shared_ptr<Entry> entry_;
};

namespace host_uses_internal {
inline constinit std::atomic<std::size_t> certain_commands = 0;
void DoubtUpTo(std::optional<Ticket> last);
}  // namespace host_uses_internal

inline bool AnyCertainCommand() {
  return host_uses_internal::certain_commands != 0;
}

// The program is about to learn something from which the end of any command may
// follow, or that of one queue's commands up to `last`.
inline void DoubtCommands(std::optional<Ticket> last = std::nullopt) {
  if (AnyCertainCommand()) host_uses_internal::DoubtUpTo(last);
}
// The driver may change that memory, or take it away, once they are done.
void DoubtCommandsOn(const HostRegion& region);

// Spans the ending of commands that are known to be done. Two threads may learn
// of one at once, and neither goes on while the other is still ending its use.
class Learning {
 public:
  Learning() : counted_(AnyCertainCommand()) {
    if (counted_) ++threads_;
  }
  ~Learning() {
    if (counted_ && --threads_ != 0) WaitForOthers();
  }
  Learning(const Learning&) = delete;
  Learning& operator=(const Learning&) = delete;

  static void ForgetThreads() { threads_ = 0; }

 private:
  [[gnu::cold]] static void WaitForOthers();

  static inline constinit std::atomic<int> threads_ = 0;
  const bool counted_;
};

// Before a command that writes there, or anywhere, is enqueued.
void CompareSourcesIn(const std::optional<HostRegion>& region);
// From now on, since any kernel may write to any memory.
void StopComparingSources();

struct Claims {
  // A use that is certain. There is one for each free, however many apply.
  std::optional<HostUseFacts> fault;
  bool blamed = false;           // One is certain, or was when it was freed.
  bool up_to_program = false;    // One has no command whose end would end it.
  std::vector<Ticket> commands;  // The last of each queue's.
};
// Nothing if no use overlaps the block. Throws std::bad_alloc.
std::optional<Claims> ClaimsOn(platform::HeapBlock block);

// Makes the call when the uses that overlap the block have ended, which may be
// at once. Returns false if memory ran out.
bool FreeAfterUses(platform::HeapBlock block, const platform::FreeCall& call);
// Of the blocks that wait so, each counted as at least a page.
std::uint64_t BytesHeldBack();

// In a forked child, where the parent's commands do not run.
void ForgetHostUses();

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_HOST_USES_H_
