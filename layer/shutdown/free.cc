#include "layer/shutdown/free.h"

#include <algorithm>
#include <array>
#include <vector>

#include "layer/objects/lifetime.h"
#include "layer/objects/mappings.h"
#include "layer/objects/quarantine.h"
#include "layer/objects/queue_work.h"
#include "layer/objects/table.h"

namespace clguard::shutdown {
namespace {

using objects::HandleOf;
using objects::Hold;
using objects::Kind;
using objects::next;
using objects::Record;

constexpr std::array kOrder = {
    Kind::kCommandBuffer, Kind::kEvent,     Kind::kKernel,      Kind::kProgram,
    Kind::kSampler,       Kind::kSemaphore, Kind::kAccelerator, Kind::kMem,
    Kind::kAllocation,    Kind::kQueue,     Kind::kContext,     Kind::kDevice,
};
static_assert(kOrder.size() == objects::kKinds.size());

// An open mapping keeps its memory object in some drivers.
void Unmap(const objects::Mapping& mapping) {
  const Record* mem = mapping.mem.get();
  // Unmapping would touch the program's memory, which may be gone.
  if (mem == nullptr || mem->Has(objects::kHostBacked) ||
      mem->Load().life == objects::Life::kDead) {
    return;
  }
  // If the layer has released the object, the mapping is what keeps it, and it
  // in turn keeps the context.
  auto* const handle = HandleOf<cl_mem>(*mem);
  const Hold own_queue(mapping.queue);
  cl_command_queue queue =
      own_queue ? HandleOf<cl_command_queue>(*own_queue)
                : next.clCreateCommandQueue(
                      objects::Query<cl_context>(next.clGetMemObjectInfo,
                                                 handle, CL_MEM_CONTEXT),
                      mapping.device, 0, nullptr);
  if (queue == nullptr) return;
  cl_event unmapped = nullptr;
  if (next.clEnqueueUnmapMemObject(queue, handle, mapping.pointer, 0, nullptr,
                                   &unmapped) == CL_SUCCESS) {
    next.clWaitForEvents(1, &unmapped);
    next.clReleaseEvent(unmapped);
  }
  if (!own_queue) next.clReleaseCommandQueue(queue);
  objects::RemoveMapping(*mem, mapping.pointer);
}

// How many ancestors of its own kind: an image on a sub-buffer has two.
std::size_t Depth(const Record& record) {
  constexpr std::size_t kDeepest = 64;  // A released parent may be stale.
  const Kind kind = Info(record.type()).kind;
  std::size_t depth = 0;
  for (const Record* above = record.parent();
       above != nullptr && Info(above->type()).kind == kind && depth < kDeepest;
       above = above->parent()) {
    ++depth;
  }
  return depth;
}

}  // namespace

Freed FreeEverything(platform::Clock::time_point deadline) {
  for (const objects::Mapping& mapping : objects::OpenMappings()) {
    Unmap(mapping);
  }

  // By kind, then by depth. All are marked dead first, so that no release sets
  // off another out of turn.
  std::array<std::vector<std::vector<Record*>>, kOrder.size()> doomed;
  const auto queues = objects::AllQueues();
  objects::ForgetDelayed();
  objects::ForEachRecord([&](Record& record) {
    const objects::State state = record.Load();
    if (!state.Referenced() || record.type() == objects::Type::kRootDevice) {
      return;
    }
    auto& levels = doomed[static_cast<std::size_t>(state.kind)];
    const std::size_t depth = Depth(record);
    levels.resize(std::max(levels.size(), depth + 1));
    levels[depth].push_back(&record);
    if (state.count != 0) record.Mark(objects::kFreedByLayer);
    // The hold keeps the record from being reused until its turn.
    if (!Hold::Take(record) || !objects::Disown(record)) {
      levels[depth].pop_back();
    }
  });
  for (const auto& work : queues) work->Clear();

  Freed freed;
  for (const Kind kind : kOrder) {
    const auto& levels = doomed[static_cast<std::size_t>(kind)];
    for (auto level = levels.rbegin(); level != levels.rend(); ++level) {
      for (Record* record : *level) {
        if (freed.count % 64 == 0 && platform::Clock::now() >= deadline) {
          return freed;
        }
        if (kind != Kind::kDevice || !DriverOf(*record).uses_devices_late) {
          objects::DriverRelease(objects::Reference(*record));
        }
        objects::LeaveParents(*record);
        Hold::LetGo(*record);
        ++freed.count;
      }
    }
  }
  freed.all = true;
  return freed;
}

}  // namespace clguard::shutdown
