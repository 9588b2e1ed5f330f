// Drivers reuse a freed address almost every time, so a stale handle usually
// names someone else's live object. The quarantine prevents that by delaying
// the driver's release of recently dead objects, as long as the program cannot
// tell. Guarded by Lock::kQuarantine.

#ifndef CLGUARD_LAYER_OBJECTS_QUARANTINE_H_
#define CLGUARD_LAYER_OBJECTS_QUARANTINE_H_

#include "layer/objects/record.h"

namespace clguard::objects {

// Whether nothing about the object itself would reveal a delay: a destructor
// callback, host or foreign memory, or its size.
bool FitsQuarantine(const Record& record);

// Takes an object in Life::kDelayed, or returns false. May drop older ones.
bool Delay(Record& record, Kind kind);

// Drops the delayed objects that would keep `parent` alive or counted.
void EvictChildren(const Record& parent);

// Drops every delayed object, and returns whether there was one.
bool EvictAll();

// A delayed kernel or event may keep a memory object inside the driver. So
// while one lingers whose end the program can see, none is delayed.
void BeginAwaitedRelease();
void EndAwaitedRelease();
void EvictMemoryHolders();

// What is worth remembering of a memory object after its record is reused.
struct Remains {
  explicit Remains(const Record& record)
      : handle(record.key()),
        context(record.context()),
        type(record.type()),
        made(record.made()),
        released(record.released()) {}

  const void* handle;
  Record* context;
  Type type;
  report::StackId made;
  report::StackId released;
};

// For a memory object that could not be delayed and is now destroyed: tries to
// put a one-byte buffer at its address, and delays that instead.
void OccupyAddress(const Remains& remains);

// Empties the quarantine without calling the driver.
void ForgetDelayed();

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_QUARANTINE_H_
