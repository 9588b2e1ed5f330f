// `unordered-access`: two commands touch the same bytes, one writes, and
// nothing orders them.

#ifndef CLGUARD_LAYER_CHECKS_UNORDERED_ACCESS_H_
#define CLGUARD_LAYER_CHECKS_UNORDERED_ACCESS_H_

#include <list>

#include "layer/checks/access.h"
#include "layer/timeline/range_index.h"

namespace clguard::checks {

// What a command is judged against.
struct Ordering {
  const Clock& clock;
  // Only commands with serial numbers in (settled, newest] can be unordered.
  std::uint64_t settled;
  std::uint64_t newest;
};

// The accesses to one memory that a later one could race with: at most a few
// thousand, of commands that are not known to have ended.
class History {
 public:
  struct Entry : Footprint {
    Author author;
    int argument;
    Mark mark;
    bool is_superseded = false;
    std::list<Entry>::iterator self{};
  };

  struct Race {
    Entry earlier;
    Certainty certainty;
  };

  // Returns the most certain race, and of those the newest. Forgets what the
  // access makes redundant, so Add must follow unless the command has ended.
  std::optional<Race> Meet(const Access& access, Point own,
                           const Ordering& ordering);
  void Add(Entry entry);

 private:
  timeline::RangeIndex<Entry>& IndexOf(const Entry& entry) {
    return entry.effect == Effect::kReads ? reads_ : writes_;
  }
  void Remove(Entry& entry);

  std::list<Entry> entries_;  // Oldest first.
  timeline::RangeIndex<Entry> reads_, writes_;
  std::size_t sweep_at_ = 0;
};

void CheckOrder(const Command& command, const Ordering& ordering,
                Faults& faults) ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks);
void RecordAccesses(const Command& command, std::uint64_t serial)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks);

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_UNORDERED_ACCESS_H_
