#include "layer/api/journal_seat.h"

#include <atomic>
#include <tuple>

#include "absl/base/attributes.h"
#include "layer/api/journal_objects.h"
#include "layer/platform/os/process.h"
#include "layer/report/log.h"

namespace clguard::journal {
namespace {

Seat* AddSeat(Writer& out, Address key) {
  if (out.owners.IsFull()) return nullptr;
  std::unique_ptr<Seat> seat(new Seat{out});  // Too large for some stacks.
  if (const Id id = out.file().threads.Add()) {
    seat->thread = &out.file().threads[id];
  } else {
    seat->unseen = std::make_unique<Thread>();
    seat->thread = seat->unseen.get();
  }
  const bool kept = out.owners.Add(key, reinterpret_cast<Address>(seat.get()));
  return kept ? seat.release() : nullptr;
}

// Each word is read only once those inside it have matched, so it is a return
// address too, unless a frame varies in size.
ABSL_ATTRIBUTE_NO_SANITIZE_ADDRESS ABSL_ATTRIBUTE_NO_SANITIZE_THREAD inline bool
Matches(const Origin& origin, const char* name, Address address,
        const Address* slot) {
  if (origin.address != address || origin.slot != slot || origin.call != name) {
    return false;
  }
  const auto has = [&](std::size_t i) {
    return static_cast<std::uint32_t>(slot[origin.offsets[i]]) ==
           origin.marks[i];
  };
  return origin.offsets[0] == 0 || (has(0) && has(1) && has(2) && has(3));
}

[[gnu::noinline]] const Origin& FindOrigin(Seat& seat,
                                           std::span<Origin, 4> ways,
                                           const char* name, Address address,
                                           const Address* slot) {
  for (const Origin& origin : ways.subspan(1)) {
    if (Matches(origin, name, address, slot)) return origin;
  }
  Origin& added = ways[ways[0].call == nullptr ? 0 : ++seat.misses % 4];
  added = seat.out.Trace(name, address, slot, seat.stack);
  return added;
}

[[gnu::noinline]] void NoteStatus(Writer& out, const OpenCall& open) {
  if (open.call.status == CL_SUCCESS) {
    auto& recovered = out.file().shortage.recovered;
    if (recovered() == 0) recovered.Set(1);
    return;
  }
  NoteFailure(out, open.call);
  // A wait that fails has also seen its commands end.
  if (open.activity == Activity::kWait) NoteProgress(out);
}

}  // namespace

// The gate gives an ended thread's state to a new one, and the seat goes along.
Seat* seat_internal::Take(Writer& out) {
  const shutdown::ThreadState* const holder = &shutdown::ThisThread();
  const auto key = reinterpret_cast<Address>(holder);
  auto* seat =
      reinterpret_cast<Seat*>(static_cast<Address>(out.owners.Find(key)));
  if (seat != nullptr) {
    seat->origins.fill({});
  } else {
    report::IgnoringOom([&] { seat = AddSeat(out, key); });
  }
  ticket = {&out, holder, seat};
  if (seat == nullptr || seat->unseen) ++out.file().threads_left_out;
  if (seat == nullptr) return nullptr;
  std::tie(seat->stack.lowest, seat->stack.size) = platform::OwnStack();
  Thread& thread = *seat->thread;
  thread.calls = thread.depth = 0;
  thread.id = static_cast<std::uint64_t>(platform::CurrentThread());
  thread.is_main = platform::IsMainThread() ? 1 : 0;
  return seat;
}

OpenCall& Entry::Begin(Seat& seat, const char* name, const void* object,
                       Address address, const Address* slot) {
  auto& ways =
      seat.origins[Spread(address + reinterpret_cast<Address>(slot), 6)];
  const Origin& origin = Matches(ways[0], name, address, slot)
                             ? ways[0]
                             : FindOrigin(seat, ways, name, address, slot);
  Thread& thread = *seat.thread;
  OpenCall& open = thread.open[thread.depth % thread.open.size()];
  open = {};
  open.call.caller = origin.caller;
  open.call.object = reinterpret_cast<Address>(object);
  open.call.name = origin.name;
  open.call.time = platform::Milliseconds();
  // The process may end at any instruction.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  ++thread.depth;
  return open;
}

void Entry::End(Seat& seat, OpenCall& open, cl_int status) {
  Call& done = open.call;
  Thread& thread = *seat.thread;
  const std::uint64_t calls = thread.calls;
  auto& history = thread.history;
  // A loop that polls must not push all else out.
  Call& last = history[(calls - 1) % history.size()];
  if (last.caller == done.caller && last.name == done.name &&
      last.object == done.object && last.status == status &&
      last.kernel == done.kernel && calls != 0) {
    last.time = done.time;
    if (last.repeats != UINT32_MAX) ++last.repeats;
  } else {
    Call& added = history[calls % history.size()] = done;
    added.status = status;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    thread.calls = calls + 1;
  }
  if (status != CL_SUCCESS || seat.out.file().shortage.name() == done.name)
      [[unlikely]] {
    done.status = status;
    NoteStatus(seat.out, open);
  }
}

InCallback::InCallback() {
  Writer* const out = writer.load(std::memory_order_acquire);
  if (Seat* const seat = out != nullptr ? SeatIn(*out) : nullptr) {
    NoteProgress(*out);
    entry_.emplace(*seat, "a callback", nullptr, Address{0}, nullptr);
    entry_->open().activity = Activity::kCallback;
  }
}

}  // namespace clguard::journal
