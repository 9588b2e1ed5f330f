#include "layer/api/query_rules.h"

#include <cstring>

#include "layer/objects/put_off.h"
#include "layer/timeline/events.h"

namespace clguard::api {
namespace {

using objects::Kind;
using objects::Record;

// The program's buffer need not be aligned.
template <class T>
T ValueAs(const void* value, std::size_t size) {
  T result{};
  if (size >= sizeof result) std::memcpy(&result, value, sizeof result);
  return result;
}

// The driver returned this handle from a query, without a reference.
void NoteQueried(const void* handle, Kind kind) {
  Record* const record = objects::Known(handle, kind);
  if (record == nullptr) return;
  if (record->Load().life == objects::Life::kReleased) {
    record->Mark(objects::kKeptByDriver);
  }
  if (kind == Kind::kQueue) {
    NoteBorrowed(*record);
  } else if (record->Load().count == 0) {
    record->Mark(objects::kHandedBack);
  }
}

}  // namespace

void Profile::AfterProfile(cl_event event) {
  const Record* const record = objects::Known(event);
  if (record == nullptr ||
      !(timeline::IsSettled(*record) || timeline::HasEnded(record->point))) {
    timeline::AllMayHaveEnded();
  }
}

void BeforeQuery(Topic topic, const void* handle, Kind kind) {
  if (topic != Topic::kCount) return;
  // Some drivers count children too.
  const Record* const record = objects::Known(handle, kind);
  objects::EndPutOffs(
      [&](const Record& child) { return child.parent() == record; });
}

void AfterQuery(Topic topic, const void* handle, Kind kind, std::size_t size,
                void* value) {
  Record* const record = objects::Known(handle, kind);
  switch (topic) {
    case Topic::kCount:
      if (record != nullptr && record->type() != objects::Type::kRootDevice &&
          objects::MayAct() && size >= sizeof(cl_uint)) {
        // The driver sees the layer's one reference in place of the program's.
        const objects::State state = record->Load();
        const auto count =
            static_cast<cl_uint>(ValueAs<cl_uint>(value, size) + state.count -
                                 (state.life == objects::Life::kHeld));
        std::memcpy(value, &count, sizeof count);
      }
      break;
    case Topic::kContext:
      NoteQueried(ValueAs<const void*>(value, size), Kind::kContext);
      break;
    case Topic::kQueue:
      NoteQueried(ValueAs<const void*>(value, size), Kind::kQueue);
      break;
    case Topic::kStatus:
      timeline::NoteStatus(record, ValueAs<cl_int>(value, size));
      break;
  }
}

}  // namespace clguard::api
