#include "layer/checks/buffer_overrun.h"

#include <algorithm>
#include <bitset>
#include <deque>

#include "absl/strings/str_format.h"
#include "layer/checks/memory.h"
#include "layer/checks/schedule.h"
#include "layer/checks/side_table.h"
#include "layer/platform/stacks/symbols.h"
#include "layer/report/log.h"
#include "layer/shutdown/gate.h"

namespace clguard::checks {

using Bytes = std::vector<std::uint8_t>;

// A launch that could have written to a zone.
struct Suspect : Author {
  int argument;
  std::size_t size;  // Of that argument.
  Point point;
};

struct RedZone {
  objects::WeakRef buffer;
  std::size_t start;
  std::size_t size;
  bool host_can_read;

  Point armed_before{};             // That launch.
  std::vector<Suspect> unprobed{};  // The newest last.
  bool is_listed = false;
  Bytes damage{};  // What it held at the last finding.
};

struct Probe {
  std::shared_ptr<RedZone> zone;
  std::vector<Suspect> suspects;
  Point armed_before;
  Point after;  // It can run once this has ended.
  Bytes bytes;
  enum class State : std::uint8_t { kUnderWay, kLate, kRead, kFailed };
  std::atomic<State> state = State::kUnderWay;
};

namespace {

using objects::Hold;
using objects::own;
using timeline::Queue;
using State = Probe::State;
using Time = platform::Clock;

// Any sum with a float changes it.
constexpr std::uint8_t kPattern = 0xA5;

// A probe costs as much as a trivial launch. So each sort of launch gets one,
// and the rest are rationed: later probes then cover several launches.
struct Prober {
  static constexpr double kMostCredit = 256;

  bool HasRoom() const { return sent.size() < 256; }

  bool Spend() {
    if (credit < 1) {
      const Time::time_point now = Time::now();
      credit += (now - paid) / std::chrono::duration<double, std::milli>(16);
      credit = std::min(credit, kMostCredit);
      paid = now;
    }
    if (credit < 1) return false;
    credit -= 1;
    return true;
  }

  bool IsNew(const Command& launch, const Access& access) {
    std::uint64_t hash = launch.shape;
    for (const std::uint64_t part :
         {std::uint64_t{launch.stack},
          std::uint64_t{reinterpret_cast<Address>(launch.kernel.get())},
          static_cast<std::uint64_t>(access.argument),
          std::uint64_t{access.span.row}}) {
      hash = platform::Mix(hash, part);
    }
    auto bit = seen[static_cast<std::size_t>(hash >> 48)];
    const bool is_new = !bit;
    bit = true;
    return is_new;
  }

  double credit = kMostCredit;
  Time::time_point paid = Time::now();
  std::bitset<std::size_t{1} << 16> seen;
  std::deque<std::weak_ptr<RedZone>> unprobed;
  std::deque<std::shared_ptr<Probe>> sent;
};

std::shared_ptr<RedZone> ZoneBehind(const Access& access) {
  const auto& zone = access.view->memory->red_zone;
  return zone && access.effect != Effect::kReads &&
                 access.view->type != objects::Type::kImage &&
                 access.span.end() == zone->start
             ? zone
             : nullptr;
}

// A command behind a user event or a failure may be cancelled, which some
// drivers do not survive.
bool TakesOwnCommands(const Queue& queue) {
  return !queue.HeldBack() && !queue.Broken() && !queue.on_device();
}

// This thread has drained the queues, and others may still be paused for it.
constinit thread_local bool is_concluding = false;

// Runs the layer's own calls as one of the program's.
void InDriver(auto work) {
  shutdown::Visit visit;
  if (shutdown::CurrentPhase() == shutdown::Phase::kDraining
          ? is_concluding
          : visit.Admit("validation", shutdown::CallClass::kOther) ==
                shutdown::Verdict::kProceed) {
    work();
  }
}

std::shared_ptr<Probe> TakeSuspects(const std::shared_ptr<RedZone>& zone)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks) {
  auto probe = std::make_shared<Probe>();
  probe->zone = zone;
  probe->armed_before = zone->armed_before;
  probe->suspects = std::exchange(zone->unprobed, {});
  probe->after = probe->suspects.back().point;
  probe->bytes.resize(zone->size);
  The<Prober>().sent.push_back(probe);
  return probe;
}

bool IsArmedBefore(const RedZone& zone, Point point, const Clock& clock) {
  return zone.armed_before && (zone.armed_before == point ||
                               clock.Follows(zone.armed_before, point) ||
                               timeline::HasEnded(zone.armed_before));
}

// With no launch to follow. Null if the zone's last launch could come later.
std::shared_ptr<Probe> PlanLateProbe(const std::shared_ptr<RedZone>& zone)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks) {
  if (zone == nullptr || zone->unprobed.empty()) return nullptr;
  const Point last = zone->unprobed.back().point;
  const Queue& queue = *timeline::QueueOf(last);
  if (!TakesOwnCommands(queue) || !IsArmedBefore(*zone, last, {})) {
    return nullptr;
  }
  auto probe = TakeSuspects(zone);
  probe->after = queue.Tail();
  return probe;
}

bool Send(const std::shared_ptr<Probe>& probe, cl_event launch) {
  const RedZone& zone = *probe->zone;
  const Queue& queue = *timeline::QueueOf(probe->after);
  const Hold open = queue.HoldOpen();
  const Hold buffer(zone.buffer);
  if (!open || !buffer) return false;
  timeline::SharedEvent before;
  if (!queue.in_order() && launch == nullptr) {
    before = timeline::OwnEvent(EnqueueMarker(queue.handle(), queue.driver()));
    if ((launch = before.get()) == nullptr) return false;
  }
  cl_event wait = queue.in_order() ? nullptr : launch;
  const auto waits = [&] { return wait != nullptr ? &wait : nullptr; };
  auto* source = objects::HandleOf<cl_mem>(*buffer);
  std::size_t start = zone.start;
  std::shared_ptr<_cl_mem> copy;
  cl_event event = nullptr;
  if (!zone.host_can_read) {
    auto* const context = objects::HandleOf<cl_context>(*buffer->parent());
    cl_mem made = own.clCreateBuffer(context, 0, zone.size, nullptr, nullptr);
    if (made == nullptr) return false;
    copy.reset(made, own.clReleaseMemObject);
    if (own.clEnqueueCopyBuffer(queue.handle(), source, made, start, 0,
                                zone.size, wait != nullptr, waits(),
                                &event) != CL_SUCCESS) {
      return false;
    }
    before = timeline::OwnEvent(wait = event);
    source = made;
    start = 0;
  }
  auto keeper = std::make_unique<std::shared_ptr<Probe>>(probe);
  if (own.clEnqueueReadBuffer(queue.handle(), source, CL_FALSE, start,
                              zone.size, probe->bytes.data(), wait != nullptr,
                              waits(), &event) != CL_SUCCESS) {
    return false;
  }
  const auto on_read = [](cl_event /*read*/, cl_int status, void* data) {
    const std::unique_ptr<std::shared_ptr<Probe>> kept(
        static_cast<std::shared_ptr<Probe>*>(data));
    (*kept)->state = status == CL_COMPLETE ? State::kRead : State::kFailed;
  };
  // No event is kept, since it would keep the program's objects.
  const cl_int status =
      own.clSetEventCallback(event, CL_COMPLETE, on_read, keeper.release());
  own.clReleaseEvent(event);
  return status == CL_SUCCESS;
}

void FlushBehind(Point point) {
  const Queue& queue = *timeline::QueueOf(point);
  const Hold open = queue.HoldOpen();
  if (open && !queue.FlushWouldBlock()) {
    InDriver([&] { own.clFlush(queue.handle()); });
  }
}

void Inspect(const Probe& probe, Faults& faults)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks) {
  RedZone& zone = *probe.zone;
  if (probe.state != State::kRead || zone.armed_before != probe.armed_before)
    return;
  if (probe.bytes[0] == kPattern &&
      std::equal(probe.bytes.begin() + 1, probe.bytes.end(),
                 probe.bytes.begin())) {
    return;
  }
  std::size_t first = zone.size;
  std::size_t last = 0;
  for (std::size_t i = 0; i < zone.size; ++i) {
    if (probe.bytes[i] != kPattern &&
        (zone.damage.empty() || probe.bytes[i] != zone.damage[i])) {
      first = std::min(first, i);
      last = i;
    }
  }
  if (first == zone.size) return;
  zone.damage = probe.bytes;
  const Suspect& launch = probe.suspects.back();
  Fault fault{
      .kind = FindingKind::kBufferOverrun,
      .call = launch.call,
      .stack = launch.stack,
      .what = absl::StrFormat(
          "%s has %d bytes, and was written at offset %d, up to %d%s",
          Naming(launch, launch.argument), launch.size, launch.size + first,
          launch.size + last, last + 1 == zone.size ? " or further" : ""),
      .other_means = report::Origin::kMade,
      .variant = launch.argument,
      .action = "gave the buffer room for that"};
  if (const objects::Record* buffer = zone.buffer.get()) {
    fault.other = buffer->made();
  }
  for (const Suspect& other :
       std::span(probe.suspects).first(probe.suspects.size() - 1)) {
    absl::StrAppendFormat(&fault.what,
                          ", unless that was %s, which was checked with it",
                          Naming(other, other.argument));
    fault.other = other.stack;
    fault.other_means = report::Origin::kEnqueued;
  }
  faults.push_back(std::move(fault));
  if (probe.suspects.size() == 1) return;
  // So that the next time tells them apart.
  Disarm(zone);
  The<Prober>().credit = Prober::kMostCredit;
}

bool IsOver(const std::shared_ptr<Probe>& probe) {
  return probe->state >= State::kRead;
}

// Reports on the probes that are in. Those that are due get until the deadline.
void Await(std::optional<Time::time_point> deadline) {
  Probes due;
  {
    const Guard guard(locks::checks);
    if (The<Prober>().sent.empty()) return;
    for (const auto& probe : The<Prober>().sent) {
      if (probe->state == State::kLate && !is_concluding) deadline.reset();
      if (!IsOver(probe) && timeline::HasEnded(probe->after))
        due.push_back(probe);
    }
  }
  // In a callback, this thread may be the one that would run the probe's.
  if (!deadline || (shutdown::IsInsideCall() && !is_concluding)) due.clear();
  for (const auto& probe : due) {
    if (!IsOver(probe)) FlushBehind(probe->after);
  }
  platform::WaitUntil(deadline.value_or(Time::time_point()),
                      [&] { return std::ranges::all_of(due, IsOver); });
  for (const auto& probe : due) {
    State under_way = State::kUnderWay;
    probe->state.compare_exchange_strong(under_way, State::kLate);
  }
  Faults faults;
  {
    const Guard guard(locks::checks);
    std::erase_if(The<Prober>().sent,
                  [&](const std::shared_ptr<Probe>& probe)
                      ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks) {
                        if (!IsOver(probe)) return false;
                        Inspect(*probe, faults);
                        return true;
                      });
  }
  Report(faults);
}

// Looks at up to `most` zones that have launches with no probe.
void ProbeLate(std::size_t most, auto is_wanted) {
  Probes probes;
  {
    const Guard guard(locks::checks);
    auto& waiting = The<Prober>().unprobed;
    for (most = std::min(most, waiting.size()); most != 0; --most) {
      const std::shared_ptr<RedZone> zone = waiting.front().lock();
      waiting.pop_front();
      if (zone == nullptr) continue;
      if (!zone->unprobed.empty() && is_wanted(zone->unprobed.back().point)) {
        if (auto probe = PlanLateProbe(zone)) probes.push_back(probe);
      }
      zone->is_listed = !zone->unprobed.empty();
      if (zone->is_listed) waiting.push_back(zone);
    }
  }
  SendProbes(probes, nullptr);
}

// Its callback may be behind one of the program's that is blocked.
constexpr std::chrono::milliseconds kLongestProbe(100);

void Foretell(const Command& launch, const Access& access) {
  Faults faults = {
      {.kind = FindingKind::kBufferOverrun,
       .call = launch.call,
       .stack = launch.stack,
       .what = absl::StrFormat(
           "%s has %d bytes, and is written at offset %d, up to %d",
           Naming(launch, access.argument), access.span.row, access.span.row,
           access.stores_up_to - 1),
       .other = access.view->memory->made,
       .other_means = report::Origin::kMade,
       .variant = access.argument}};
  Report(faults);
}

}  // namespace

std::shared_ptr<RedZone> RedZoneOf(cl_mem buffer, cl_mem_flags flags,
                                   std::size_t start, std::size_t size) {
  objects::Record* const record = objects::Known(buffer);
  if (size == 0 || record == nullptr) return nullptr;
  return std::make_shared<RedZone>(
      RedZone{objects::WeakRef(*record), start, size,
              (flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_WRITE_ONLY)) == 0});
}

void Disarm(RedZone& zone) {
  zone.armed_before = {};
  zone.unprobed.clear();
  zone.damage.clear();
}

void ArmRedZones(Command& launch, const Queue& queue) {
  if (!Wants(FindingKind::kBufferOverrun)) return;
  for (Access& access : launch.accesses) {
    if (access.stores_up_to > access.span.row) {
      Foretell(launch, access);
      const Guard guard(locks::checks);
      if (const auto& zone = access.view->memory->red_zone) Disarm(*zone);
      continue;
    }
    const std::shared_ptr<RedZone> zone = ZoneBehind(access);
    if (zone == nullptr) continue;
    {
      const Guard guard(locks::checks);
      auto& prober = The<Prober>();
      access.wants_probe = prober.IsNew(launch, access) || prober.Spend();
      if (!access.wants_probe || zone->armed_before ||
          !TakesOwnCommands(queue)) {
        continue;
      }
    }
    InDriver([&] {
      const Hold open = queue.HoldOpen();
      const Hold buffer(zone->buffer);
      cl_event event = nullptr;
      access.arms = open && buffer &&
                    own.clEnqueueFillBuffer(
                        queue.handle(), objects::HandleOf<cl_mem>(*buffer),
                        &kPattern, 1, zone->start, zone->size, 0, nullptr,
                        queue.in_order() ? nullptr : &event) == CL_SUCCESS;
      if (const auto fill = timeline::OwnEvent(event)) {
        access.arms = own.clEnqueueBarrierWithWaitList(
                          queue.handle(), 1, &event, nullptr) == CL_SUCCESS;
      }
    });
  }
}

Probes PlanProbes(const Command& launch, const Node& node) {
  constexpr std::size_t kMostSuspects = 4;
  Probes probes;
  auto& prober = The<Prober>();
  for (const Access& access : launch.accesses) {
    const std::shared_ptr<RedZone> zone = ZoneBehind(access);
    if (zone == nullptr) continue;
    if (access.arms && !zone->armed_before) zone->armed_before = launch.point;
    if (!zone->armed_before) continue;
    auto& suspects = zone->unprobed;
    std::erase_if(suspects, [&](const Suspect& each) {
      return each.stack == launch.stack && each.kernel == launch.kernel &&
             each.argument == access.argument;
    });
    if (suspects.size() == kMostSuspects) suspects.erase(suspects.begin());
    suspects.push_back(
        {launch, access.argument, access.span.row, launch.point});
    if (access.wants_probe && prober.HasRoom() &&
        TakesOwnCommands(*timeline::QueueOf(launch.point)) &&
        IsArmedBefore(*zone, launch.point, node.clock)) {
      probes.push_back(TakeSuspects(zone));
    } else if (!std::exchange(zone->is_listed, true)) {
      prober.unprobed.push_back(zone);
    }
  }
  return probes;
}

void SendProbes(const Probes& probes, cl_event launch) {
  if (probes.empty()) return;
  for (const auto& probe : probes) {
    bool is_sent = false;
    InDriver([&] { is_sent = Send(probe, launch); });
    if (!is_sent) probe->state = State::kFailed;
  }
  Faults faults;
  {
    const Guard guard(locks::checks);
    for (auto& sent = The<Prober>().sent; !sent.empty() && IsOver(sent.front());
         sent.pop_front()) {
      Inspect(*sent.front(), faults);
    }
  }
  Report(faults);
}

void CheckRedZones(Waits waits) {
  if (!Wants(FindingKind::kBufferOverrun)) return;
  constexpr std::size_t kAtATime = 16;
  ProbeLate(kAtATime, [](Point last) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    return !timeline::LaneOf(last).Busy() && The<Prober>().Spend();
  });
  Await(waits == Waits::kYes ? std::optional(Time::now() + kLongestProbe)
                             : std::nullopt);
}

bool AnyRedZoneIsDue() {
  if (!Wants(FindingKind::kBufferOverrun)) return false;
  const Guard guard(locks::checks);
  return !The<Prober>().sent.empty() || !The<Prober>().unprobed.empty();
}

void ConcludeRedZones(Time::time_point deadline) {
  const shutdown::OwnVisit visit;
  is_concluding = true;
  report::IgnoringOom([&] {
    ProbeLate(SIZE_MAX,
              [](Point last) { return !timeline::LaneOf(last).Busy(); });
    Await(std::min(deadline, Time::now() + 10 * kLongestProbe));
  });
  is_concluding = false;
}

void ReleaseMemObject(Call& /*call*/, cl_mem mem) {
  const objects::Record* const record = objects::Known(mem);
  if (!Wants(FindingKind::kBufferOverrun) || record == nullptr ||
      record->Load().count != 1) {
    return;
  }
  std::shared_ptr<Probe> probe;
  {
    const Guard guard(locks::checks);
    const auto view = Recall<const View>(mem);
    if (view != nullptr && The<Prober>().HasRoom())
      probe = PlanLateProbe(view->memory->red_zone);
  }
  if (probe == nullptr) return;
  SendProbes({probe}, nullptr);
  FlushBehind(probe->after);
  Await(Time::now() + kLongestProbe);
}

void ProbeBeforeRelease(const Queue& queue) {
  if (!Wants(FindingKind::kBufferOverrun)) return;
  ProbeLate(SIZE_MAX,
            [&](Point last) { return timeline::QueueOf(last) == &queue; });
  Await(Time::now() + kLongestProbe);
}

}  // namespace clguard::checks
