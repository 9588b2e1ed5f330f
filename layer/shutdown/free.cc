#include "layer/shutdown/free.h"

#include <algorithm>
#include <array>
#include <vector>

#include "layer/objects/blocks.h"
#include "layer/objects/mappings.h"
#include "layer/objects/put_off.h"
#include "layer/timeline/queue.h"

namespace clguard::shutdown {
namespace {

using objects::HandleOf;
using objects::Hold;
using objects::Kind;
using objects::own;
using objects::Record;

constexpr std::array kOrder = {
    Kind::kCommandBuffer, Kind::kEvent,     Kind::kKernel,      Kind::kProgram,
    Kind::kSampler,       Kind::kSemaphore, Kind::kAccelerator, Kind::kMem,
    Kind::kAllocation,    Kind::kQueue,     Kind::kContext,     Kind::kDevice,
};
static_assert(kOrder.size() == objects::kKinds.size());

// An open mapping keeps its memory object in some drivers.
void Unmap(const objects::Mapping& mapping, const Record& mem) {
  // Unmapping would touch the program's memory, which may be gone. If the layer
  // has released the object, the mapping is what keeps it, and it in turn keeps
  // the context.
  const objects::Life life = mem.Load().life;
  if (mem.Has(objects::kHasHostSide) ||
      (life != objects::Life::kHeld &&
       (life != objects::Life::kReleased || !IsFreeSeen(mem)))) {
    return;
  }
  auto* const handle = HandleOf<cl_mem>(mem);
  const Hold own_queue(mapping.queue);
  cl_command_queue queue =
      own_queue ? HandleOf<cl_command_queue>(*own_queue)
                : own.clCreateCommandQueue(
                      objects::Query<cl_context>(own.clGetMemObjectInfo, handle,
                                                 CL_MEM_CONTEXT),
                      mapping.device, 0, nullptr);
  if (queue == nullptr) return;
  cl_event unmapped = nullptr;
  if (own.clEnqueueUnmapMemObject(queue, handle, mapping.pointer, 0, nullptr,
                                  &unmapped) == CL_SUCCESS) {
    own.clWaitForEvents(1, &unmapped);
    own.clReleaseEvent(unmapped);
  }
  if (!own_queue) own.clReleaseCommandQueue(queue);
  objects::RemoveMapping(mem, mapping.pointer);
}

// How many ancestors of its own kind: an image on a sub-buffer has two.
std::size_t Depth(const Record& record) {
  const Kind kind = Info(record.type()).kind;
  std::size_t depth = 0;
  for (const Record* above = record.parent();
       above != nullptr && Info(above->type()).kind == kind;
       above = above->parent()) {
    ++depth;
  }
  return depth;
}

}  // namespace

Freed FreeEverything(platform::Clock::time_point deadline, Risky risky) {
  const bool careful = risky == Risky::kLeave;
  bool any_mapping = false;
  for (const objects::Mapping& mapping : objects::OpenMappings()) {
    const Record* const mem = mapping.mem.get();
    if (platform::Clock::now() >= deadline) return {};
    any_mapping = true;
    if (mem != nullptr &&
        (!careful ||
         (!mem->Has(objects::kSharedWithGraphics) && Hold(mapping.queue)))) {
      Unmap(mapping, *mem);
    }
  }
  const auto stays = [&](const Record& record) {
    return record.type() == objects::Type::kRootDevice ||
           (careful && (record.Has(objects::kSharedWithGraphics) ||
                        (any_mapping && IsMapped(record))));
  };

  // By kind, then by depth. The holds keep any release from setting off another
  // out of turn. Those that are left at the deadline are never let go.
  using Levels = std::vector<std::vector<Hold>>;
  static constinit std::array<Levels, kOrder.size()>* doomed = nullptr;
  doomed = new std::array<Levels, kOrder.size()>;
  objects::ForEachRecord([&](Record& record) {
    if (record.Load().life != objects::Life::kHeld || stays(record)) return;
    Levels& levels = (*doomed)[static_cast<std::size_t>(record.Load().kind)];
    const std::size_t depth = Depth(record);
    levels.resize(std::max(levels.size(), depth + 1));
    levels[depth].emplace_back(&record);
  });
  objects::EndPutOffs([](const Record&) { return true; });
  const std::vector<timeline::Queue*> queues = timeline::AllQueues();
  for (timeline::Queue* queue : queues) {
    Observe(queue->Tail(), timeline::Evidence::kFinished);
  }

  Freed freed;
  for (const Kind kind : kOrder) {
    Levels& levels = (*doomed)[static_cast<std::size_t>(kind)];
    for (auto level = levels.rbegin(); level != levels.rend(); ++level) {
      for (Hold& object : *level) {
        if (freed.count % 16 == 0 && platform::Clock::now() >= deadline) {
          return freed;
        }
        // A sub-device that is still held has a context that stays.
        if (!object || (kind == Kind::kDevice && object->Load().holds > 1)) {
          continue;
        }
        if (object->Load().count != 0) object->Mark(objects::kFreedByLayer);
        if (!objects::Disown(object)) continue;
        if (kind != Kind::kDevice || !DriverOf(*object).uses_devices_late) {
          objects::DriverRelease(objects::Reference(*object));
        }
        objects::LeaveParents(*object);
        object = {};
        ++freed.count;
      }
    }
  }
  for (timeline::Queue* queue : queues) queue->keepers.Reset();
  delete std::exchange(doomed, nullptr);
  freed.all = true;
  return freed;
}

}  // namespace clguard::shutdown
