// Judges a handle that the program passes in.

#ifndef CLGUARD_LAYER_OBJECTS_STANDING_H_
#define CLGUARD_LAYER_OBJECTS_STANDING_H_

#include <cstdint>

#include "layer/objects/record.h"
#include "layer/objects/table.h"

namespace clguard::objects {

enum class Standing : std::uint8_t {
  kLive,
  kUnknown,   // Not the layer's business.
  kKept,      // Count zero, but a child, a command or a callback keeps it.
  kBorrowed,  // Count zero after a query with no retain, and still there.
  kDead,
  kWrongKind,
};

struct Judgement {
  Standing standing;
  Record* record;  // Null if unknown.
};

[[gnu::always_inline]] inline bool IsLive(const Record* record, Kind kind) {
  if (record == nullptr) return false;
  const State state = record->Load();
  return state.kind == kind && state.count != 0;
}

// May query the driver about an object that the layer still has.
Judgement Judge(const void* key, Kind kind);

// The record of a handle that has passed its check, or null if it is unknown.
[[gnu::always_inline]] inline Record* Known(const void* key, Kind kind) {
  Record* const record = Find(key);
  if (record == nullptr) return nullptr;
  const State state = record->Load();
  return state.kind == kind && state.life != Life::kDead &&
                 state.life != Life::kUnused
             ? record
             : nullptr;
}

template <Handle T>
Record* Known(T handle) {
  return Known(handle, kKindOf<T>);
}

// The driver returned this handle from a query, without a reference.
void NoteQueried(const void* handle, Kind kind);

// The program can now make objects that the layer does not see. Any of them
// may land on a dead address, so from now on such an address is unknown.
// Likewise a queue may have commands that the layer did not count.
void NoteUnseenCalls();
bool MayHaveUnseenCalls();

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_STANDING_H_
