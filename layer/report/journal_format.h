// The file of CLGUARD_JOURNAL, version 1. It is one journal::File, which the
// process maps and writes in place, so it is current however the process ends.
//
// It is little-endian, has no padding, and is the same for every word size and
// OS. Any change to it needs a new version. It holds names, sizes, handles and
// code addresses, and none of the program's data or kernels' source.
//
// A reader of a live file may catch an entry half written, so no number in it
// can be trusted as an index.

#ifndef CLGUARD_LAYER_REPORT_JOURNAL_FORMAT_H_
#define CLGUARD_LAYER_REPORT_JOURNAL_FORMAT_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "layer/platform/os/atomics.h"

namespace clguard::journal {

using platform::Relaxed;

inline constexpr std::string_view kMagic = "clguard journal\n";
inline constexpr std::uint32_t kVersion = 1;

// `clguard run` names an existing file here. A process that begins a journal
// appends its id, its parent's, and the path, with a space between them and a
// null byte after. With no CLGUARD_JOURNAL, the journal goes beside that file.
inline constexpr const char* kListVariable = "CLGUARDRUN_JOURNALS";

// UTF-8, cut to fit, and filled up with null bytes.
template <std::size_t kSize>
struct Text {
  void Set(std::string_view text) { text.copy(bytes.data(), kSize); }
  std::string_view operator()() const {
    return {bytes.begin(), std::ranges::find(bytes, '\0')};
  }

  std::array<char, kSize> bytes;
};

// An item's place in a List, from 1. 0 is for none, or for one that did not
// fit.
using Id = std::uint16_t;

template <class T, std::size_t kSize>
struct List {
  static constexpr std::size_t kCapacity = kSize;

  Id Add() {
    std::uint64_t used = count.load();
    while (used < kSize && !count.compare_exchange_weak(used, used + 1)) {
    }
    return used < kSize ? static_cast<Id>(used + 1) : Id{0};
  }
  T& operator[](Id id) { return items[id - 1U]; }
  const T* Find(Id id) const {
    return id != 0 && id <= kSize ? &items[id - 1U] : nullptr;
  }
  std::size_t size() const {
    return static_cast<std::size_t>(std::min<std::uint64_t>(count, kSize));
  }
  std::span<T> Used() { return {items.data(), size()}; }
  std::span<const T> Used() const { return {items.data(), size()}; }

  std::atomic<std::uint64_t> count;
  std::array<T, kSize> items;
};

struct Module {
  std::uint64_t build;  // BuildOf its file.
  Text<504> path;
};

// A call instruction.
struct Site {
  std::uint32_t offset;  // As addr2line takes it.
  Id module;
  std::uint16_t unused;
};

// The Ids of up to four Sites, the innermost in the lowest bits.
using Caller = std::uint64_t;
inline constexpr int kCallerBits = 16;

// Stands for one object, whoever has its handle later. 0 is for none.
using Tag = std::uint32_t;

// A command's place: its queue's lane in the timeline, and its number there.
struct Place {
  bool operator==(const Place&) const = default;

  std::uint32_t lane;
  std::uint32_t number;  // It wraps around.
};
// With this lane, the number is the Tag of a user event.
inline constexpr std::uint32_t kUserEventLane = 1;

struct Call {
  std::uint64_t time;  // Of its start, by platform::Milliseconds.
  Caller caller;
  std::uint64_t object;  // What it made, or else its first handle.
  std::int32_t status;
  std::uint32_t lane;     // Of the queue that it uses or waits for.
  std::uint32_t repeats;  // Of the same call, just before.
  Id name;
  Id kernel;
};

enum class Activity : std::uint32_t { kCall, kWait, kCallback };

struct OpenCall {
  Call call;
  Activity activity;
  std::array<Tag, 3> gates;  // User events that were unset when it began.
};

struct Thread {
  std::uint64_t id;
  std::uint64_t calls;  // So many have been written to `history`, in a circle.
  std::uint32_t is_main;
  std::uint32_t depth;
  std::array<OpenCall, 8> open;  // Outermost first.
  std::array<Call, 256> history;
};

struct Command {
  Relaxed<Place> place;
  Relaxed<Caller> caller;
  std::array<Relaxed<Place>, 2> after;  // From its wait list.
  Relaxed<Id> name;
  Relaxed<Id> kernel;
  Relaxed<std::uint16_t> argument_count;
  Relaxed<std::uint16_t> done;             // Ahead of its turn.
  std::array<Relaxed<Tag>, 22> arguments;  // 0 for a value.
};

// At its lane's number, modulo the number of queues.
struct Queue {
  Relaxed<std::uint32_t> lane;
  Relaxed<std::uint32_t> submitted;
  Relaxed<std::uint32_t> ended;  // The commands up to this one are done.
  Relaxed<std::uint32_t> in_order;
  std::array<Command, 32> commands;  // At their numbers, in a circle.
};

// Something that the program did to an object.
struct Deed {
  std::atomic<Tag> object;
  std::uint32_t unused;
  Relaxed<Caller> caller;
};

// The one on that object, or null.
inline const Deed* DeedOn(std::span<const Deed> deeds, Tag object) {
  const auto found = std::ranges::find_if(
      deeds, [&](const Deed& deed) { return deed.object == object; });
  return object != 0 && found != deeds.end() ? &*found : nullptr;
}

enum class Memory : std::uint32_t { kBuffer, kImage, kPipe, kSvm, kUsm };
inline constexpr std::size_t kMemoryKinds = 5;

// What is live of one kind from one caller.
struct Usage {
  Relaxed<Caller> caller;
  std::atomic<std::uint64_t> bytes;
  std::atomic<std::uint32_t> count;
  Relaxed<Memory> kind;
  // At the last Shortage.
  Relaxed<std::uint64_t> bytes_then;
  Relaxed<std::uint64_t> count_then;
};

// The last call that failed for want of memory.
struct Shortage {
  Relaxed<Caller> caller;
  Relaxed<std::int32_t> status;
  Relaxed<Id> name;
  Relaxed<std::uint16_t> recovered;  // That call has succeeded since.
};

struct Driver {
  Text<128> name;
  Text<128> version;
};

struct Device {
  std::uint64_t memory;
  Text<120> name;
  Text<128> driver_version;
};

enum class Stage : std::uint32_t {
  kRunning,
  kExiting,   // The program's exit handlers and destructors run.
  kCleaning,  // The layer frees what is left, and the drivers end.
  kExited,
  kStopped,  // The program turned this journal off.
};

// The first three fields are the same in every version.
struct Header {
  Text<16> magic;
  std::uint32_t version;
  std::uint32_t size;
  std::uint64_t process;
  std::int64_t started;    // In seconds since 1970.
  std::uint64_t time;      // The same moment, by platform::Milliseconds.
  std::uint64_t identity;  // platform::FileIdentity, which a copy lacks.
  Relaxed<Stage> stage;
  Relaxed<std::int32_t> exit_status;
  Text<32> layer_version;
  Text<16> mode;
  Text<256> program;
};

struct File {
  Header header;
  std::atomic<std::uint32_t> threads_left_out;
  std::atomic<std::uint32_t> release_count;
  Shortage shortage;
  List<Driver, 8> drivers;
  List<Device, 16> devices;
  List<Text<48>, 320> names;  // Of calls.
  List<Site, 4095> sites;
  List<Module, 64> modules;
  List<Text<128>, 1024> kernels;
  // The first of each kind has no caller, and takes what does not fit.
  List<Usage, 1024> usage;
  // Last releases of what a kernel names or a command uses, in a circle.
  std::array<Deed, 256> releases;
  // The makers of unset user events that something waits for, by Tag.
  std::array<std::array<Deed, 4>, 64> gates;
  std::atomic<std::uint64_t> queues_used;  // A bit for each.
  std::array<Queue, 64> queues;
  List<Thread, 128> threads;
  Text<16> end;  // The magic again.
};
static_assert(sizeof(File) == 1'902'040);

// Tells one build of a program or library from another, and for ELF survives
// stripping. 0 if the file cannot be read.
std::uint64_t BuildOf(const std::string& path);

std::uint64_t HashOf(std::string_view bytes);

}  // namespace clguard::journal

#endif  // CLGUARD_LAYER_REPORT_JOURNAL_FORMAT_H_
