// What the journal says of objects and commands. It copies that from the
// records and the timeline, and changes neither.

#ifndef CLGUARD_LAYER_API_JOURNAL_OBJECTS_H_
#define CLGUARD_LAYER_API_JOURNAL_OBJECTS_H_

#include <span>

#include "layer/objects/record.h"
#include "layer/report/journal_writer.h"
#include "layer/timeline/queue.h"

namespace clguard::journal {

using objects::Record;

// Open(), and then the drivers and what is live already.
void Start();
void NoteDrivers(Writer& out);

// `call` has made the object. Any record may be null.
void NoteMade(Writer& out, const Call& call, Record* object);
void NoteKernelName(Writer& out, const Record* kernel, const char* name);
// 0 until it is named, or has been launched.
Id KernelNameOf(Writer& out, const Record* kernel);

// The program gives up its last reference.
void NoteReleased(Writer& out, Caller caller, Record& object);
void NoteSet(Writer& out, cl_event user_event);

// `call` has failed, perhaps for want of memory.
[[gnu::cold]] void NoteFailure(Writer& out, const Call& call);

// Before `wait` waits for the events, and for what comes before it on `queue`,
// if any. With `for_all` that is every command, whatever the queue's order.
void NoteWait(Writer& out, OpenCall& wait, const timeline::Queue* queue,
              bool for_all, std::span<const cl_event> events);

// `call` has enqueued a command. Any of the pointers may be null.
void NoteCommand(Writer& out, Call& call, const timeline::Queue* queue,
                 const Record* kernel, std::span<const cl_event> wait_list,
                 const cl_event* event);

// The program may have learnt that commands are done, and those of `events`
// ahead of their turn.
void NoteProgress(Writer& out, std::span<const cl_event> events = {});

}  // namespace clguard::journal

#endif  // CLGUARD_LAYER_API_JOURNAL_OBJECTS_H_
