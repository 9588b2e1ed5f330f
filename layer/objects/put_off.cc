#include "layer/objects/put_off.h"

#include <algorithm>
#include <deque>
#include <vector>

#include "layer/objects/drivers.h"
#include "layer/objects/table.h"
#include "layer/report/log.h"

namespace clguard::objects {
namespace {

using platform::Guard;

constexpr std::uint64_t kMostBytes = 12 << 20;
constexpr std::uint64_t kMostBytesEach = 4 << 20;

// A view keeps the whole of the memory object beneath it.
const Record& Base(const Record& record) {
  const Record* base = &record;
  while (base->parent() != nullptr &&
         base->parent()->Load().kind == Kind::kMem) {
    base = base->parent();
  }
  return *base;
}

bool EndIsVisible(const Record& record) {
  const Record* const parent = record.parent();
  return record.Has(kEndIsVisible) ||
         (&Base(record) != &record && EndIsVisible(*parent));
}

// Objects of one sort share their room.
Kind SortOf(const Record& record) {
  const Kind kind = Info(record.type()).kind;
  return kind == Kind::kEvent ? Kind::kQueue : kind;
}

std::uint64_t BytesKept(const Record& record) { return Bytes(Base(record)); }

// How many objects like this one may be put off at a time.
std::size_t Room(const Record& record) {
  if (EndIsVisible(record) || record.Has(kSharedWithGraphics)) return 0;
  switch (Info(record.type()).kind) {
    case Kind::kMem:
    case Kind::kSampler:
      // A garbage collector takes what only an argument names.
      return record.arguments() != 0 && BytesKept(record) <= kMostBytesEach
                 ? 256
                 : 0;
    case Kind::kEvent:  // The layer's own, in place of its queue.
      return 8;
    case Kind::kQueue:
      // Bindings release what a query gave them. Nothing would end the wait if
      // the context were released already.
      return record.Load().borrowed && record.parent() != nullptr &&
                     record.parent()->Load().count != 0
                 ? 8
                 : 0;
    case Kind::kDevice:
      return DriverOf(record).uses_devices_late ? 256 : 0;
    default:
      return 0;
  }
}

// Oldest first.
constinit std::deque<Hold>* put_off ABSL_GUARDED_BY(locks::put_off) = nullptr;

}  // namespace

bool MayPutOff(const Record& record) { return Room(record) != 0; }

void EndPutOffViews(const Record& mem) {
  if (!EndIsVisible(mem)) return;
  EndPutOffs([](const Record& other) { return EndIsVisible(other); });
}

void ConsiderPuttingOff(Record& record) {
  if (record.Has(kPutOff)) {  // And revived since.
    EndPutOffs([&](const Record& other) { return &other == &record; });
  }
  std::size_t room = Room(record);
  if (room == 0) return;
  std::size_t count = 0;
  std::uint64_t bytes = 0;
  report::IgnoringOom([&] {
    Hold hold(&record);
    const Guard guard(locks::put_off);
    if (put_off == nullptr) put_off = new std::deque<Hold>;
    if (!hold) return;
    put_off->push_back(std::move(hold));
    record.Mark(kPutOff);
    any_put_off.Set(true);
    for (const Hold& each : *put_off) {
      count += SortOf(*each) == SortOf(record);
      bytes += BytesKept(*each);
    }
  });
  // Another thread may have replaced the last argument meanwhile.
  if (room = Room(record); count <= room && bytes <= kMostBytes) return;
  EndPutOffs([&](const Record& other) {
    if (room == 0) return &other == &record;
    if (SortOf(other) != SortOf(record)) return false;
    const bool goes = count > room || bytes > kMostBytes;
    --count;
    bytes -= BytesKept(other);
    return goes;
  });
}

bool EndPutOffs(absl::FunctionRef<bool(const Record&)> wanted) {
  std::vector<Hold> ended;
  if (!any_put_off()) return false;
  report::IgnoringOom([&] {
    const Guard guard(locks::put_off);
    ended.reserve(put_off->size());
    for (Hold& hold : *put_off) {
      if (!wanted(*hold)) continue;
      hold->Clear(kPutOff);
      ended.push_back(std::move(hold));
    }
    std::erase_if(*put_off, [](const Hold& hold) { return !hold; });
    any_put_off.Set(!put_off->empty());
  });
  return !ended.empty();
}

void ForgetPutOffs() {
  const Guard guard(locks::put_off);
  [[maybe_unused]] static std::deque<Hold>* for_leak_checkers;
  for_leak_checkers = std::exchange(put_off, nullptr);
  any_put_off.Set(false);
}

}  // namespace clguard::objects
