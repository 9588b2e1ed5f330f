#include "layer/api/journal_objects.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <new>
#include <optional>

#include "layer/api/context_errors.h"
#include "layer/api/kernel_rules.h"
#include "layer/objects/lookup.h"
#include "layer/report/log.h"
#include "layer/shutdown/fork.h"
#include "layer/timeline/events.h"

namespace clguard::journal {
namespace {

using objects::Kind;
using objects::Type;
using timeline::Point;

constexpr auto kRelaxed = std::memory_order_relaxed;

// What a record has no room for.
struct Note {
  Relaxed<std::uint32_t> generation;  // The record's, when this was written.
  std::atomic<Id> usage;              // Until the memory is released.
  Relaxed<Id> kernel;
  Relaxed<std::uint64_t> bytes;
  Relaxed<Caller> maker;  // Of a user event.
};

// Records are never freed, so each page of them gets a page of notes for good.
using NotePage = std::array<Note, 64>;

[[gnu::cold]] NotePage* AddNotePage(Writer& out, std::uint64_t key) {
  std::unique_ptr<NotePage> page(new (std::nothrow) NotePage());
  if (page == nullptr) return nullptr;
  auto* const kept = reinterpret_cast<NotePage*>(static_cast<Address>(
      out.note_pages.Add(key, reinterpret_cast<Address>(page.get()))));
  return kept == page.get() ? page.release() : kept;
}

// It may be of the record's earlier object. Null if there is no room.
inline Note* NoteAt(Writer& out, const Record& record) {
  constexpr std::size_t kNotes = std::tuple_size_v<NotePage>;
  const Address number = reinterpret_cast<Address>(&record) / sizeof record;
  auto* page = reinterpret_cast<NotePage*>(
      static_cast<Address>(out.note_pages.Find(number / kNotes)));
  if (page == nullptr && !out.note_pages.IsFull()) [[unlikely]] {
    page = AddNotePage(out, number / kNotes);
  }
  return page != nullptr ? &(*page)[number % kNotes] : nullptr;
}

Note* NoteOf(Writer& out, const Record& record) {
  Note* const note = NoteAt(out, record);
  return note && note->generation() == record.generation() ? note : nullptr;
}

Id KernelNameOf(Writer& out, const Record& kernel) {
  const Note* const note = NoteOf(out, kernel);
  return note != nullptr ? note->kernel() : Id{0};
}

inline void EndUsage(Writer& out, Note& note) {
  if (note.usage.load(kRelaxed) == 0) return;
  if (const Id id = note.usage.exchange(0, kRelaxed)) {
    Usage& usage = out.file().usage[id];
    usage.bytes.fetch_sub(note.bytes(), kRelaxed);
    usage.count.fetch_sub(1, kRelaxed);
  }
}

Note* NewNote(Writer& out, const Record& record) {
  Note* const note = NoteAt(out, record);
  if (note == nullptr) return nullptr;
  EndUsage(out, *note);  // The layer may have freed the earlier object itself.
  note->generation.Set(record.generation());
  note->kernel.Set(0);
  return note;
}

Tag TagOf(const Record* record, std::uint32_t generation) {
  const std::uint64_t both =
      reinterpret_cast<Address>(record) ^ std::uint64_t{generation} << 40;
  return static_cast<Tag>(Spread(both, 32));
}

Tag TagOf(const Record& record) { return TagOf(&record, record.generation()); }

Place PlaceOf(Point point) {
  return {point.lane(), static_cast<std::uint32_t>(point.number())};
}

std::optional<Memory> MemoryOf(Type type) {
  switch (type) {
    case Type::kBuffer:
      return Memory::kBuffer;
    case Type::kImage:
      return Memory::kImage;
    case Type::kPipe:
      return Memory::kPipe;
    case Type::kSvm:
      return Memory::kSvm;
    case Type::kUsm:
      return Memory::kUsm;
    default:
      return std::nullopt;
  }
}

// Runs queries of the journal's own, unless exit is in the way.
template <class Queries>
void AskDriver(Queries queries) {
  const shutdown::Visit visit;
  if (shutdown::CurrentPhase() != shutdown::Phase::kRunning) return;
  const api::HeldErrors unheard;
  queries(objects::own);
}

void NoteDevice(Writer& out, const objects::Dispatch& driver,
                cl_device_id handle) {
  const auto key = reinterpret_cast<Address>(handle);
  if (handle == nullptr || out.owners.Find(key) != 0) return;
  const Id id = out.file().devices.Add();
  if (id == 0) return;
  out.owners.Add(key, id);
  const auto text = [&](cl_device_info name, auto& to) {
    std::array<char, 1024> answer{};
    driver.clGetDeviceInfo(handle, name, answer.size() - 1, answer.data(),
                           nullptr);
    to.Set(answer.data());
  };
  Device& device = out.file().devices[id];
  text(CL_DEVICE_NAME, device.name);
  text(CL_DRIVER_VERSION, device.driver_version);
  device.memory = objects::Query<cl_ulong>(driver.clGetDeviceInfo, handle,
                                           CL_DEVICE_GLOBAL_MEM_SIZE);
}

[[gnu::cold]] void NoteDevicesOf(Writer& out, Record& context) {
  AskDriver([&](const objects::Dispatch& driver) {
    const objects::Hold held(&context);
    std::array<cl_device_id, 256> devices{};
    if (held) {
      driver.clGetContextInfo(objects::HandleOf<cl_context>(context),
                              CL_CONTEXT_DEVICES, sizeof devices,
                              devices.data(), nullptr);
    }
    for (cl_device_id device : devices) NoteDevice(out, driver, device);
  });
}

void CopyProgress(Queue& queue, const timeline::Lane& lane) {
  queue.submitted.Set(static_cast<std::uint32_t>(lane.submitted()));
  queue.ended.Set(static_cast<std::uint32_t>(lane.ended()));
}

inline Queue& QueueFor(Writer& out, const timeline::Lane& lane) {
  File& file = out.file();
  const Point::LaneId id = lane.At(0).lane();
  const std::size_t index = id % file.queues.size();
  Queue& queue = file.queues[index];
  CopyProgress(queue, lane);
  queue.in_order.Set(lane.in_order());
  if (queue.lane() != id) [[unlikely]] {
    queue.lane.Set(id);
    file.queues_used |= std::uint64_t{1} << index;
  }
  return queue;
}

auto& GatesLike(Writer& out, Tag tag) {
  return out.file().gates[tag % out.file().gates.size()];
}

void RemoveGate(Writer& out, Tag tag) {
  for (Deed& gate : GatesLike(out, tag)) {
    if (gate.object == tag) gate.object = 0;
  }
}

Tag AddGate(Writer& out, const Record& event) {
  const Tag tag = TagOf(event);
  auto& gates = GatesLike(out, tag);
  if (DeedOn(gates, tag) != nullptr) return tag;
  for (Deed& gate : gates) {
    if (Tag none = 0; !gate.object.compare_exchange_strong(none, tag)) continue;
    const Note* const note = NoteOf(out, event);
    gate.caller.Set(note != nullptr ? note->maker() : 0);
    break;
  }
  // Whoever sets it marks the record, and then removes the gate.
  if (timeline::IsSettled(event)) RemoveGate(out, tag);
  return tag;
}

void AddGateTo(Writer& out, OpenCall& wait, const Record& event) {
  const Tag tag = TagOf(event);
  for (Tag& gate : wait.gates) {
    if (gate == 0) gate = AddGate(out, event);
    if (gate == tag) return;
  }
}

[[gnu::cold]] void AddGatesBefore(Writer& out, OpenCall& wait, Point point) {
  if (wait.gates.back() != 0 || !shutdown::RecordsAreSound()) return;
  report::IgnoringOom([&] {
    for (const objects::Hold& event :
         timeline::UserEventsOf(timeline::GatesBefore(point))) {
      AddGateTo(out, wait, *event);
    }
  });
}

inline void CopyArguments(Command& command, const Record* kernel) {
  const auto* const details =
      kernel != nullptr ? kernel->details<api::KernelDetails>() : nullptr;
  std::span<const api::Binding> bindings;
  if (details != nullptr) bindings = details->arguments;
  bindings =
      bindings.first(std::min(bindings.size(), command.arguments.size()));
  command.argument_count.Set(static_cast<std::uint16_t>(bindings.size()));
  for (auto* tag = command.arguments.data(); const auto& binding : bindings) {
    const Record* const object = binding.record();
    (tag++)->Set(object != nullptr ? TagOf(object, binding.generation()) : 0);
  }
}

}  // namespace

void Start() {
  Writer* const out = Open();
  if (out == nullptr) return;
  NoteDrivers(*out);
  objects::ForEachRecord([&](Record& record) {
    if (record.Load().count != 0) NoteMade(*out, {}, &record);
  });
}

Writer* StartInChild() {
  if (IsWanted() && wanted.exchange(false) && shutdown::RecordsAreSound() &&
      !shutdown::ExitHasBegun()) {
    report::IgnoringOom(Start);
  }
  return writer;
}

void Remember(Writer& out, Recent& recent, const void* handle) {
  recent = {};
  const Record* const record = objects::Find(handle);
  if (record == nullptr) return;
  const objects::State state = record->Load();
  if (state.life != objects::Life::kHeld) return;
  if (state.kind == Kind::kKernel) {
    recent = {handle, record, record->generation(), KernelNameOf(out, *record),
              nullptr};
  } else if (state.kind == Kind::kQueue) {
    recent = {handle, record, record->generation(), 0,
              timeline::QueueOf(record)};
  }
}

void NoteDrivers(Writer& out) {
  auto& drivers = out.file().drivers;
  for (const objects::Driver& each :
       objects::Drivers().subspan(drivers.size())) {
    const Id id = drivers.Add();
    if (id == 0) return;
    drivers[id].name.Set(each.name);
    drivers[id].version.Set(each.version_text);
  }
}

void NoteMade(Writer& out, const Call& call, Record* object) {
  if (object == nullptr) return;
  const Type type = object->type();
  if (const std::optional<Memory> kind = MemoryOf(type)) {
    Note* const note = NewNote(out, *object);
    if (note == nullptr) return;
    const Id id = out.UsageOf(call.caller, *kind);
    Usage& usage = out.file().usage[id];
    note->bytes.Set(object->extra().size());
    usage.bytes.fetch_add(note->bytes(), kRelaxed);
    usage.count.fetch_add(1, kRelaxed);
    note->usage.store(id, kRelaxed);
  } else if (type == Type::kUserEvent) {
    if (Note* note = NewNote(out, *object)) note->maker.Set(call.caller);
  } else if (type == Type::kContext) {
    NoteDevicesOf(out, *object);
  } else if (const timeline::Queue* queue =
                 type == Type::kQueue ? timeline::QueueOf(object) : nullptr) {
    QueueFor(out, *queue);
  }
}

void NoteKernelName(Writer& out, const Record* kernel, const char* name) {
  Note* const note = kernel != nullptr ? NewNote(out, *kernel) : nullptr;
  if (note != nullptr) note->kernel.Set(out.KernelNamed(name));
}

void NoteReleased(Writer& out, Caller caller, Record& object) {
  if (Note* note = NoteOf(out, object)) EndUsage(out, *note);
  if (object.arguments() == 0 && timeline::HasEndedUpTo(object.point)) return;
  File& file = out.file();
  Deed& release = file.releases[file.release_count++ % file.releases.size()];
  release.caller.Set(caller);
  release.object.store(TagOf(object), kRelaxed);
}

void NoteSet(Writer& out, cl_event user_event) {
  if (const Record* event = objects::Peek(user_event)) {
    RemoveGate(out, TagOf(*event));
  }
}

void NoteFailure(Writer& out, const Call& call) {
  if (!api::IsShortage(call.status) && call.status != CL_INVALID_BUFFER_SIZE) {
    return;
  }
  File& file = out.file();
  for (Usage& usage : file.usage.Used()) {
    usage.bytes_then.Set(usage.bytes);
    usage.count_then.Set(usage.count);
  }
  Shortage& shortage = file.shortage;
  shortage.caller.Set(call.caller);
  shortage.status.Set(call.status);
  shortage.recovered.Set(0);
  shortage.name.Set(call.name);
}

void NoteWait(Writer& out, OpenCall& wait, const timeline::Queue* queue,
              bool for_all, std::span<const cl_event> events) {
  wait.activity = Activity::kWait;
  if (queue != nullptr && queue->HeldBack() && shutdown::RecordsAreSound() &&
      queue->HoldsBackNext(for_all)) {
    AddGatesBefore(out, wait, queue->At(Point::kLastNumber));
  }
  for (cl_event handle : events) {
    const Record* const event = objects::Known(handle);
    if (event == nullptr || timeline::IsSettled(*event)) continue;
    const Point point = event->point;
    if (event->type() == Type::kUserEvent) {
      AddGateTo(out, wait, *event);
    } else if (!timeline::HasEndedUpTo(point)) {
      if (wait.call.lane == 0) wait.call.lane = point.lane();
      if (timeline::LaneOf(point).HeldBack()) AddGatesBefore(out, wait, point);
    }
  }
}

Command& NoteCommand(Writer& out, const OpenCall& open,
                     const timeline::Queue& queue, const Record* kernel) {
  // If threads share the queue it may be a later one, which ends no sooner.
  const auto number = static_cast<std::uint32_t>(queue.submitted());
  Queue& to = QueueFor(out, queue);
  Command& command = to.commands[number % to.commands.size()];
  command.caller.Set(open.call.caller);
  command.name.Set(open.call.name);
  command.kernel.Set(open.call.kernel);
  command.done.Set(open.activity == Activity::kWait && !queue.in_order());
  command.place.Set({queue.At(0).lane(), number});
  command.after[0].Set({});
  command.after[1].Set({});
  CopyArguments(command, kernel);
  return command;
}

// User events first, since they are what a hang comes down to.
void NoteWaitList(Writer& out, Command& command, const cl_event* own,
                  std::span<const cl_event> wait_list) {
  Place first{};
  Place second{};
  for (cl_event handle : wait_list) {
    const Record* const event = objects::Known(handle);
    // The call may have stored its own event over one of the list.
    if (own != nullptr && handle == *own) continue;
    if (event == nullptr || timeline::IsSettled(*event)) continue;
    const Point point = event->point;
    if (event->type() == Type::kUserEvent) {
      second = std::exchange(first, {kUserEventLane, AddGate(out, *event)});
    } else if (second.lane == 0 && !timeline::HasEndedUpTo(point)) {
      (first.lane == 0 ? first : second) = PlaceOf(point);
    }
  }
  command.after[0].Set(first);
  command.after[1].Set(second);
}

const timeline::Queue* QueueOfEvent(Writer& out, const cl_event* event) {
  NoteProgress(out);
  const Record* const record = event ? objects::Known(*event) : nullptr;
  return record != nullptr ? timeline::QueueOf(record->point.load()) : nullptr;
}

Id AskKernelName(Seat& seat, const Record& kernel) {
  Writer& out = seat.out;
  if (out.file().kernels.size() == out.file().kernels.kCapacity) return 0;
  AskDriver([&](const objects::Dispatch& driver) {
    std::array<char, 1024> name{};
    driver.clGetKernelInfo(objects::HandleOf<cl_kernel>(kernel),
                           CL_KERNEL_FUNCTION_NAME, name.size() - 1,
                           name.data(), nullptr);
    NoteKernelName(out, &kernel, name.data());
  });
  seat.kernels.fill({});
  return KernelNameOf(out, kernel);
}

void NoteProgress(Writer& out, std::span<const cl_event> events) {
  File& file = out.file();
  for (std::uint64_t left = file.queues_used.load(kRelaxed); left != 0;
       left &= left - 1) {
    Queue& queue = file.queues[static_cast<unsigned>(std::countr_zero(left))];
    if (const timeline::Queue* lane =
            timeline::QueueOf(Point(queue.lane(), 0))) {
      CopyProgress(queue, *lane);
    }
  }
  for (cl_event handle : events) {
    const Record* const event = objects::Known(handle);
    if (event == nullptr || !timeline::IsSettled(*event)) continue;
    const Point point = event->point;
    const timeline::Queue* const lane = timeline::QueueOf(point);
    if (lane == nullptr || point.number() <= lane->ended()) continue;
    auto& commands = QueueFor(out, *lane).commands;
    Command& command = commands[point.number() % commands.size()];
    if (command.place() == PlaceOf(point)) command.done.Set(1);
  }
}

}  // namespace clguard::journal
