// What a command does to memory, and how sure the layer is of that.

#ifndef CLGUARD_LAYER_CHECKS_ACCESS_H_
#define CLGUARD_LAYER_CHECKS_ACCESS_H_

#include <memory>
#include <string>

#include "absl/container/inlined_vector.h"
#include "layer/checks/call.h"
#include "layer/checks/clock.h"
#include "layer/checks/regions.h"

namespace clguard::checks {

struct Mapping;
struct Signature;
struct View;

enum class Effect : std::uint8_t { kReads, kMayWrite, kWrites };

// For a transfer, `sure` is all of `span`. A kernel could go anywhere in its
// argument, and its source may show a part that it is sure to touch.
struct Footprint {
  bool operator==(const Footprint&) const = default;
  // All that it could touch.
  const Region& reach() const { return is_only_sure ? sure : span; }

  Region span;
  Region sure;
  Effect effect = Effect::kReads;
  bool happens = true;        // Somewhere in the span.
  bool is_only_sure = false;  // It touches nothing else.
};

inline Footprint Exactly(const Region& region, Effect effect) {
  return {region, region, effect};
}

// Whether they touch the same byte while one writes, if they can.
std::optional<Certainty> Conflict(const Footprint& one, const Footprint& other);

struct Access : Footprint {
  std::shared_ptr<const View> view;  // Null for plain host memory.
  int argument = -1;
  bool reads_first = false;  // Though it may write too.
  // For `buffer-overrun`.
  std::uint64_t stores_up_to = 0;  // Bytes from the start, if the source tells.
  bool wants_probe = false;
  bool arms = false;
};

// Which command, for messages.
struct Author {
  const char* call;
  StackId stack;
  std::shared_ptr<const Signature> kernel = nullptr;
};

struct Command : Author {
  // What it does to the order of its queue.
  enum class Role : std::uint8_t { kWork, kMarker, kBarrier, kUnknown };

  Role role = Role::kWork;
  bool blocking = false;
  absl::InlinedVector<Access, 6> accesses{};
  bool copies = false;  // From the first access to the second.
  std::shared_ptr<Mapping> maps = nullptr;
  std::shared_ptr<Mapping> unmaps = nullptr;
  std::size_t shape = 0;  // A hash of a launch's range.
  Point point{};
};

// "argument 1 (out) of kernel "blur"", or the name of the call.
std::string Naming(const Author& author, int argument);
// "reads", "may write", "writes".
const char* Verb(const Footprint& footprint);
// "byte 16 of buffer 0x1234".
std::string Naming(const Access& access, Address byte);
// In a message about the command itself: its kernel's argument, or "it".
std::string Subject(const Command& command, const Access& access);
// "it writes byte 16 of buffer 0x1234", which is the first that `other` has
// too.
std::string Meeting(const Command& command, const Access& access,
                    const Footprint& other);

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_ACCESS_H_
