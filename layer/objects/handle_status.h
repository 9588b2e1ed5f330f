// Judges a handle that the program passes in. Changes nothing, and asks the
// driver nothing.

#ifndef CLGUARD_LAYER_OBJECTS_HANDLE_STATUS_H_
#define CLGUARD_LAYER_OBJECTS_HANDLE_STATUS_H_

#include <cstdint>

#include "layer/objects/record.h"
#include "layer/objects/table.h"

namespace clguard::objects {

enum class HandleStatus : std::uint8_t {
  kLive,
  kUnknown,   // Not the layer's business.
  kKept,      // Count zero, but a child, a command or a callback may keep it.
  kBorrowed,  // Count zero after a query with no retain, and still there.
  kDead,
  kWrongKind,
};

struct Judgement {
  HandleStatus status;
  Record* record;  // Null if unknown.
};

[[gnu::always_inline]] inline bool IsLive(const Record* record, Kind kind) {
  if (record == nullptr) return false;
  const State state = record->Load();
  return state.kind == kind && state.count != 0;
}

Judgement Judge(const void* key, Kind kind);

// Whether a command that is not known to be done may be using the object.
bool MayBeInUse(const Record& record);

// The record of a handle that has passed its check, or null if it is unknown.
[[gnu::always_inline]] inline Record* Known(const void* key, Kind kind) {
  Record* const record = Find(key);
  if (record == nullptr) return nullptr;
  const State state = record->Load();
  return state.kind == kind &&
                 (state.life == Life::kHeld || state.life == Life::kReleased)
             ? record
             : nullptr;
}

template <Handle T>
Record* Known(T handle) {
  return Known(handle, kKindOf<T>);
}

// The program has a function that the layer does not wrap, and that may make
// objects of this kind. One of those may land on any address that is free.
void NoteUnseenMaker(Kind kind);
bool MayBeMadeUnseen(Kind kind);

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_HANDLE_STATUS_H_
