// A thread's place in the journal, and what it remembers to get there quickly.

#ifndef CLGUARD_LAYER_API_JOURNAL_SEAT_H_
#define CLGUARD_LAYER_API_JOURNAL_SEAT_H_

#include <array>
#include <memory>
#include <optional>

#include "layer/objects/lookup.h"
#include "layer/report/journal_writer.h"
#include "layer/shutdown/gate.h"
#include "layer/timeline/queue.h"

namespace clguard::journal {

// A live object that a thread has used lately.
struct Recent {
  bool Is(const void* wanted) const {
    return handle == wanted && record != nullptr &&
           record->generation() == generation && record->Load().count != 0;
  }

  const void* handle;
  const objects::Record* record;  // Null if the layer does not know it.
  std::uint32_t generation;
  Id kernel;
  const timeline::Queue* lane;
};

// Only one thread uses it at a time.
struct Seat {
  Writer& out;
  Thread* thread = nullptr;
  std::unique_ptr<Thread> unseen{};  // If the file has no room.
  Stack stack{};
  unsigned misses = 0;
  std::array<Recent, 8> queues{};
  std::array<Recent, 64> kernels{};
  std::array<std::array<Origin, 4>, 64> origins{};
};

namespace seat_internal {

struct Ticket {
  const Writer* out;
  const shutdown::ThreadState* holder;
  Seat* seat;
};
inline constinit thread_local Ticket ticket CLGUARD_FAST_TLS{};

[[gnu::cold]] Seat* Take(Writer& out);

}  // namespace seat_internal

// This thread's. Null if there is no memory for one.
inline Seat* SeatIn(Writer& out) {
  const seat_internal::Ticket& ticket = seat_internal::ticket;
  return ticket.out == &out && ticket.holder == shutdown::gate_internal::current
             ? ticket.seat
             : seat_internal::Take(out);
}

// One call or callback, from its start to its end.
class Entry {
 public:
  // `address` and `slot` are the return address and its place, or null.
  Entry(Seat& seat, const char* name, const void* object, Address address,
        const Address* slot)
      : seat_(seat), open_(Begin(seat, name, object, address, slot)) {}
  ~Entry() { --seat_.thread->depth; }
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

  OpenCall& open() const { return open_; }

  // Adds it to the thread's history.
  void End(cl_int status) { End(seat_, open_, status); }

 private:
  static OpenCall& Begin(Seat& seat, const char* name, const void* object,
                         Address address, const Address* slot);
  static void End(Seat& seat, OpenCall& open, cl_int status);

  Seat& seat_;
  OpenCall& open_;
};

// Shows that a thread is in the program's code again, inside a call or not.
class InCallback {
 public:
  InCallback();

 private:
  std::optional<Entry> entry_;
};

}  // namespace clguard::journal

#endif  // CLGUARD_LAYER_API_JOURNAL_SEAT_H_
