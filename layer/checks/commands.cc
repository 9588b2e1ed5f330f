#include "layer/checks/commands.h"

#include "layer/checks/deadlock.h"
#include "layer/checks/memory.h"
#include "layer/checks/missing_flush.h"
#include "layer/checks/schedule.h"
#include "layer/timeline/queue.h"

namespace clguard::checks {
namespace {

void EnqueueAs(Call& call, Command::Role role) {
  Command command{{call.name, call.stack()}};
  command.role = role;
  Enqueue(call, std::move(command), [] { return std::string(); });
}

}  // namespace

void Enqueue(Call& call, Command&& command,
             absl::FunctionRef<std::string()> why_not) {
  const timeline::Queue* const queue =
      timeline::QueueOf(objects::Known(call.queue));
  Faults if_accepted;
  Outset outset{};
  if (queue != nullptr && !call.ended()) {
    command.point = queue->At(queue->submitted() + 1);
    {
      const Guard guard(locks::checks);
      outset = Foresee(call, command, if_accepted);
    }
    if (command.blocking) NoteFlushing(*queue);
    if (outset.clock) CheckFlushes(call, *outset.clock);
    if (command.kernel) ArmRedZones(command, *queue);
  }
  if (!call.ended()) {
    const DeadlockWatch watch(call, outset.is_held);
    call.Go();
  }
  if (call.status() != CL_SUCCESS) {
    if (call.cause.empty()) call.cause = why_not();
    const auto failure = Explain(call);
    const Guard guard(locks::checks);
    return NoteLostWrites(command, failure);
  }
  command.point = call.point();
  if (queue == nullptr || !command.point) return NoteUnknownWrites(call);
  if (command.maps && command.maps->pointer == nullptr) {
    command.maps->pointer = call.result;
  }
  call.faults = std::move(if_accepted);
  Probes probes;
  {
    const Guard guard(locks::checks);
    CheckLostWrites(call, command);
    const auto node = Schedule(call, command, outset);
    if (command.kernel) probes = PlanProbes(command, *node);
  }
  Report(call.faults);
  SendProbes(probes, call.event != nullptr ? *call.event : nullptr);
  if (command.blocking) CheckRedZones(Waits::kYes);
}

void EnqueueMarker(Call& call) { EnqueueAs(call, Command::Role::kMarker); }

void EnqueueBarrier(Call& call) { EnqueueAs(call, Command::Role::kBarrier); }

void EnqueueOpaque(Call& call) {
  NoteUnknownWrites(call);
  EnqueueAs(call, Command::Role::kWork);
}

void EnqueueUnknown(Call& call) {
  NoteUnknownWrites(call);
  EnqueueAs(call, Command::Role::kUnknown);
}

}  // namespace clguard::checks
