// What the journal says of objects and commands. It copies that from the
// records and the timeline, and changes neither.

#ifndef CLGUARD_LAYER_API_JOURNAL_OBJECTS_H_
#define CLGUARD_LAYER_API_JOURNAL_OBJECTS_H_

#include <array>
#include <bit>
#include <span>

#include "layer/api/journal_seat.h"
#include "layer/objects/record.h"
#include "layer/report/journal_writer.h"
#include "layer/timeline/queue.h"

namespace clguard::journal {

using objects::Record;

// Open(), and then the drivers and what is live already.
void Start();
void NoteDrivers(Writer& out);
// For a forked child, which begins its journal at its first call. Null if there
// is to be none.
[[gnu::cold]] Writer* StartInChild();

[[gnu::noinline]] void Remember(Writer& out, Recent& recent,
                                const void* handle);

// The next Recall may overwrite it.
template <std::size_t kSize>
const Recent& Recall(Writer& out, std::array<Recent, kSize>& among,
                     const void* handle) {
  Recent& recent =
      among[Spread(reinterpret_cast<Address>(handle), std::countr_zero(kSize))];
  if (!recent.Is(handle)) [[unlikely]] {
    Remember(out, recent, handle);
  }
  return recent;
}

// `call` has made the object. Any record may be null.
void NoteMade(Writer& out, const Call& call, Record* object);
void NoteKernelName(Writer& out, const Record* kernel, const char* name);

// The program gives up its last reference.
void NoteReleased(Writer& out, Caller caller, Record& object);
void NoteSet(Writer& out, cl_event user_event);

// `call` has failed, perhaps for want of memory.
[[gnu::cold]] void NoteFailure(Writer& out, const Call& call);

// Before `wait` waits for the events, and for what comes before it on `queue`,
// if any. With `for_all` that is every command, whatever the queue's order.
void NoteWait(Writer& out, OpenCall& wait, const timeline::Queue* queue,
              bool for_all, std::span<const cl_event> events);

// The call has enqueued a command, and with it launched `kernel` if that is not
// null.
Command& NoteCommand(Writer& out, const OpenCall& open,
                     const timeline::Queue& queue, const Record* kernel);
// `own` is where the call has stored the command's event, or null.
void NoteWaitList(Writer& out, Command& command, const cl_event* own,
                  std::span<const cl_event> wait_list);
// For a call that names no queue, such as a command buffer's. Null if unknown.
const timeline::Queue* QueueOfEvent(Writer& out, const cl_event* event);
// For a kernel that was not made by its name.
[[gnu::cold]] Id AskKernelName(Seat& seat, const Record& kernel);

// The program may have learnt that commands are done, and those of `events`
// ahead of their turn.
void NoteProgress(Writer& out, std::span<const cl_event> events = {});

}  // namespace clguard::journal

#endif  // CLGUARD_LAYER_API_JOURNAL_OBJECTS_H_
