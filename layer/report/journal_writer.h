// Begins the journal's file, and gives names and callers their numbers in it.
// Nothing here takes a lock, and what has been seen before costs one lookup.

#ifndef CLGUARD_LAYER_REPORT_JOURNAL_WRITER_H_
#define CLGUARD_LAYER_REPORT_JOURNAL_WRITER_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "layer/platform/os/modules.h"
#include "layer/report/journal_format.h"

namespace clguard::journal {

using platform::Address;

// A hash of so many bits.
constexpr std::size_t Spread(std::uint64_t key, int bits) {
  return static_cast<std::size_t>(key * 0x9E3779B97F4A7C15 >> (64 - bits));
}

// A map that only grows. Neither keys nor values are 0.
template <int kBits>
class Index {
 public:
  // 0 if it is missing.
  std::uint64_t Find(std::uint64_t key) const {
    for (std::size_t at = Spread(key, kBits);;
         at = (at + 1) % entries_.size()) {
      const std::uint64_t there = entries_[at].key.load();
      if (there == key) return entries_[at].value.load();
      if (there == 0) return 0;
    }
  }

  bool IsFull() const { return used_ >= entries_.size() / 4 * 3; }

  // Returns the value that the key has now, which is another thread's if that
  // came first, or 0 if there is no room.
  std::uint64_t Add(std::uint64_t key, std::uint64_t value) {
    std::atomic<std::uint64_t>* const place = PlaceOf(key);
    if (place == nullptr) return 0;
    std::uint64_t first = 0;
    return place->compare_exchange_strong(first, value) ? value : first;
  }

  void Replace(std::uint64_t key, std::uint64_t value) {
    if (std::atomic<std::uint64_t>* place = PlaceOf(key)) *place = value;
  }

 private:
  struct Entry {
    std::atomic<std::uint64_t> key, value;
  };

  std::atomic<std::uint64_t>* PlaceOf(std::uint64_t key) {
    for (std::size_t at = Spread(key, kBits);;
         at = (at + 1) % entries_.size()) {
      std::uint64_t there = entries_[at].key;
      if (there == 0) {
        if (IsFull()) return nullptr;
        if (entries_[at].key.compare_exchange_strong(there, key)) {
          ++used_;
          there = key;
        }
      }
      if (there == key) return &entries_[at].value;
    }
  }

  std::atomic<std::size_t> used_;
  std::array<Entry, std::size_t{1} << kBits> entries_;
};

// The one that a thread began with. A fiber's lies elsewhere.
struct Stack {
  // The bytes below `place`, or 0 if that is not in it.
  std::size_t RoomAt(const void* place) const {
    const std::size_t room = reinterpret_cast<Address>(place) - lowest;
    return room < size ? room : 0;
  }

  Address lowest;
  std::size_t size;
};

// A call's name and caller, and how to know the same call again.
struct Origin {
  const char* call;  // Null if it cannot be known again.
  Address address;
  const Address* slot;
  Caller caller;
  // Further return addresses: their lower halves, and how many words above
  // `slot` they lie. The last is repeated, and with none the offsets are 0.
  std::array<std::uint32_t, 4> marks;
  std::array<std::uint16_t, 4> offsets;
  Id name;
};

// One file's. It starts as zeroed memory, most of which is never touched, and
// is never freed.
class Writer {
 public:
  File& file() const { return *file_; }

  Id KernelNamed(std::string_view name);
  Id UsageOf(Caller caller, Memory kind);

  // For a call, named by a literal, that returns to `address`. `slot` is where
  // this thread's stack has that, or null.
  //
  // An unwinder would take microseconds. So it runs once for each return
  // address, to learn how far up the stack the next one lies. It takes
  // kilobytes too, so it runs only where `stack` is seen to have them.
  Origin Trace(const char* call, Address address, const Address* slot,
               Stack stack);

  // For the notes on objects, and for threads and devices.
  Index<16> note_pages;
  Index<12> owners;

 private:
  friend Writer* Open();
  friend void LeaveToParent();

  // False if it met a return address that is new.
  bool Follow(Origin& origin, Address stack_end) const;
  [[gnu::cold]] void LearnFrames(Address address, const Address* slot);
  std::uint64_t AddSite(Address address);

  File* file_;
  Writer* earlier_;
  Index<9> names_;
  Index<7> modules_;
  Index<11> kernels_;
  Index<11> usage_;
  Index<13> frames_;
};

// Null while there is no journal.
inline constinit std::atomic<Writer*> writer = nullptr;
// There is one, or this is a forked child that is to begin its own.
inline constinit std::atomic<bool> wanted = false;

inline bool IsWanted() { return wanted.load(std::memory_order_relaxed); }

// Whether the settings or `clguard run` ask for a journal.
bool IsAskedFor();

// Stops the journal that there is, and begins the one that is asked for, if
// any. Warns if it cannot. Throws std::bad_alloc.
Writer* Open();

// It only ever advances.
void NoteStage(Stage stage, int exit_status = 0);

}  // namespace clguard::journal

#endif  // CLGUARD_LAYER_REPORT_JOURNAL_WRITER_H_
