// Finds the record of a handle that the program passes in.

#ifndef CLGUARD_LAYER_OBJECTS_LOOKUP_H_
#define CLGUARD_LAYER_OBJECTS_LOOKUP_H_

#include <cstdint>

#include "layer/objects/record.h"
#include "layer/objects/table.h"

namespace clguard::objects {

[[gnu::always_inline]] inline bool IsLive(const Record* record, Kind kind) {
  if (record == nullptr) return false;
  const State state = record->Load();
  return state.kind == kind && state.count != 0;
}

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

#endif  // CLGUARD_LAYER_OBJECTS_LOOKUP_H_
