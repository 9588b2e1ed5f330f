#include "layer/api/query_rules.h"

#include <cstring>

#include "layer/objects/quarantine.h"
#include "layer/objects/queue_work.h"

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

bool IsCounted(const Record* record) {
  return record != nullptr && !objects::options.observing() &&
         record->type() != objects::Type::kRootDevice;
}

}  // namespace

void BeforeQuery(Topic topic, const void* handle, Kind kind) {
  if (topic != Topic::kCount) return;
  Record* const record = objects::Known(handle, kind);
  if (!IsCounted(record)) return;
  // Some drivers count children too.
  if (kind == Kind::kQueue || record->Has(objects::kHasChildren)) {
    objects::EvictChildren(*record);
  }
  if (record->Has(objects::kBound)) objects::EvictMemoryHolders();
}

void AfterQuery(Topic topic, const void* handle, Kind kind, std::size_t size,
                void* value) {
  const Record* const record = objects::Known(handle, kind);
  switch (topic) {
    case Topic::kCount:
      if (IsCounted(record) && size >= sizeof(cl_uint)) {
        // The driver sees the layer's one reference in place of the program's.
        const objects::State state = record->Load();
        const auto count = static_cast<cl_uint>(
            ValueAs<cl_uint>(value, size) + state.count - state.Referenced());
        std::memcpy(value, &count, sizeof count);
      }
      break;
    case Topic::kContext:
      objects::NoteQueried(ValueAs<const void*>(value, size), Kind::kContext);
      break;
    case Topic::kQueue:
      objects::NoteQueried(ValueAs<const void*>(value, size), Kind::kQueue);
      break;
    case Topic::kStatus:
      if (record == nullptr || ValueAs<cl_int>(value, size) != CL_COMPLETE)
        break;
      if (objects::QueueWork* work = WorkOfEvent(*record)) {
        work->NoteComplete(record->payload());
      }
      break;
  }
}

}  // namespace clguard::api
