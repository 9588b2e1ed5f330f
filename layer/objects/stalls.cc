#include "layer/objects/stalls.h"

#include <algorithm>
#include <map>

#include "layer/report/log.h"

namespace clguard::objects {

using platform::Guard;

struct Stall {
  Ticket from{};
  // How many of the edges below lead to it. Zero once it is over.
  std::size_t causes ABSL_GUARDED_BY(locks::stalls) = 0;
  // After the commands that came before, so that those can be waited for.
  TrackedEvent marker ABSL_GUARDED_BY(locks::stalls);
  Hold queue;  // Releasing a stalled queue hangs some drivers.
};

namespace {

using Stalls = std::vector<std::shared_ptr<Stall>>;

struct Graph {
  struct EventEdge {
    Hold user_event;
    std::shared_ptr<Stall> stall;
  };
  std::multimap<Ticket, std::shared_ptr<Stall>> by_place;
  // By the event and the queue's index.
  std::map<std::pair<const Record*, std::uint64_t>, EventEdge> by_event;
  std::multimap<Ticket, std::shared_ptr<Stall>> by_command;
};

Graph& TheGraph() ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::stalls) {
  static auto* const graph = new Graph;
  return *graph;
}

Stall* FirstOf(const QueueWork& work)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::stalls) {
  const Ticket start = work.TicketOf(0);
  const auto first = TheGraph().by_place.lower_bound(start);
  return first != TheGraph().by_place.end() && first->first.queue == start.queue
             ? first->second.get()
             : nullptr;
}

void RemoveCause(std::shared_ptr<Stall> stall, Stalls& ended)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::stalls) {
  if (stall->causes != 0 && --stall->causes == 0) {
    ended.push_back(std::move(stall));
  }
}

// Takes the ended stalls out, and adds those that end with them.
void Propagate(Stalls& ended) ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::stalls) {
  Graph& graph = TheGraph();
  for (std::size_t i = 0; i < ended.size(); ++i) {
    const Ticket from = ended[i]->from;
    auto place = graph.by_place.lower_bound(from);
    while (place->second != ended[i]) ++place;
    graph.by_place.erase(place);
    QueueWork& work = *WorkOf(from);
    const Stall* const first = FirstOf(work);
    work.SetFirstStalled(first ? first->from.number : QueueWork::kNever);
    for (auto edge = graph.by_command.lower_bound(work.TicketOf(0));
         edge != graph.by_command.end() && edge->first.queue == from.queue &&
         !IsStalled(edge->first);
         edge = graph.by_command.erase(edge)) {
      RemoveCause(edge->second, ended);
    }
  }
}

void Resume(const Stalls& ended, cl_int status) {
  for (const auto& stall : ended) {
    QueueWork& work = *WorkOf(stall->from);
    if (status == CL_COMPLETE) {
      work.DropEvents(QueueWork::kNever);
    } else {
      work.last_waiting_outside.Raise(work.enqueued());  // Some never end.
    }
    // A queue that only the stall was keeping gets its release now.
    if (stall->queue && stall->queue->Load().count == 0) work.Close();
  }
}

// What an ended stall has goes now, though an edge may keep the shell.
void Empty(const Stalls& ended) {
  for (const auto& stall : ended) {
    const Hold queue = std::move(stall->queue);
    TrackedEvent marker;
    const Guard guard(locks::stalls);
    marker = std::move(stall->marker);
  }
}

bool IsNewCause(const QueueWork& work, const Record& event)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::stalls) {
  const std::uint64_t queue = work.TicketOf(0).queue;
  if (!IsUnsetUserEvent(event)) {
    return IsStalled(event.ticket()) && event.ticket().queue != queue;
  }
  const auto edge = TheGraph().by_event.find({&event, queue});
  return edge == TheGraph().by_event.end() || edge->second.stall->causes == 0;
}

}  // namespace

std::shared_ptr<Stall> AddStall(QueueWork& work,
                                std::span<Record* const> events) {
  {
    const Guard guard(locks::stalls);
    bool any = false;
    for (const Record* event : events) any |= IsNewCause(work, *event);
    if (!any) return nullptr;
  }
  auto stall = std::make_shared<Stall>();
  stall->from = work.TicketOf(work.enqueued() + 1);
  stall->queue = work.HoldQueue();
  TrackedEvent marker(work.Busy() ? EnqueueMarker(work.handle(), work.driver())
                                  : nullptr);
  std::vector<Hold> holds(events.begin(), events.end());

  const Guard guard(locks::stalls);
  Graph& graph = TheGraph();
  for (Hold& event : holds) {
    // NoteUserEventSet marks the event before it takes this lock.
    if (!event || !IsNewCause(work, *event)) continue;
    if (stall->causes == 0) graph.by_place.emplace(stall->from, stall);
    ++stall->causes;
    if (event->type() == Type::kUserEvent) {
      auto& edge =
          graph.by_event[{event.get(), std::uint64_t{stall->from.queue}}];
      edge.user_event = std::move(event);
      edge.stall = stall;
    } else {
      graph.by_command.emplace(event->ticket(), stall);
    }
  }
  if (stall->causes == 0) return nullptr;
  stall->marker = std::move(marker);
  work.SetFirstStalled(FirstOf(work)->from.number);
  return stall;
}

void WithdrawStall(std::shared_ptr<Stall> stall) {
  Stalls ended;
  report::IgnoringOom([&] {
    const Guard guard(locks::stalls);
    stall->causes = std::min<std::size_t>(stall->causes, 1);
    RemoveCause(std::move(stall), ended);
    Propagate(ended);
  });
  Empty(ended);
}

void NoteUserEventSet(Record& user_event, cl_int status) {
  user_event.payload.Set(static_cast<std::uint64_t>(status));
  user_event.Mark(kDone);
  if (!user_event.Has(kAwaited)) return;
  Stalls ended;
  std::vector<Hold> holds;
  report::IgnoringOom([&] {
    const Guard guard(locks::stalls);
    auto& edges = TheGraph().by_event;
    for (auto edge = edges.lower_bound({&user_event, 0});
         edge != edges.end() && edge->first.first == &user_event;
         edge = edges.erase(edge)) {
      holds.push_back(std::move(edge->second.user_event));
      RemoveCause(edge->second.stall, ended);
    }
    Propagate(ended);
  });
  Resume(ended, status);
  Empty(ended);
}

std::vector<Hold> UserEventsBefore(std::vector<Ticket> commands) {
  std::vector<WeakRef> events;
  {
    const Guard guard(locks::stalls);
    std::map<std::uint64_t, std::uint64_t> last;  // By queue.
    const auto matters = [&](const Stall& stall) ABSL_EXCLUSIVE_LOCKS_REQUIRED(
                             locks::stalls) {
      return stall.causes != 0 && stall.from.number <= last[stall.from.queue];
    };
    while (!commands.empty()) {
      for (const Ticket each : std::exchange(commands, {})) {
        last[each.queue] =
            std::max<std::uint64_t>(last[each.queue], each.number);
      }
      for (const auto& [command, stall] : TheGraph().by_command) {
        if (matters(*stall) && command.number > last[command.queue]) {
          commands.push_back(command);
        }
      }
    }
    for (const auto& [key, edge] : TheGraph().by_event) {
      if (matters(*edge.stall)) events.emplace_back(*edge.user_event);
    }
  }
  std::vector<Hold> holds(events.begin(), events.end());
  std::erase_if(holds, [](const Hold& event) { return !event; });
  return holds;
}

bool HasWorkBeforeStall(const QueueWork& work) {
  const Guard guard(locks::stalls);
  const Stall* const first = FirstOf(work);
  return first != nullptr && first->marker.get() != nullptr &&
         !work.IsDone(first->from.number - 1U);
}

void WaitForWorkBeforeStall(QueueWork& work) {
  TrackedEvent marker;
  std::uint64_t count = 0;
  {
    const Guard guard(locks::stalls);
    Stall* const first = FirstOf(work);
    if (first == nullptr) return;
    marker = std::move(first->marker);
    count = first->from.number - 1U;
  }
  if (cl_event event = marker.get()) {
    own.clWaitForEvents(1, &event);
    work.NoteFinished(count);
  }
}

void ForgetStalls() {
  Graph forgotten;
  const Guard guard(locks::stalls);
  std::swap(forgotten, TheGraph());
  for (const auto& [from, stall] : forgotten.by_place) {
    WorkOf(from)->SetFirstStalled(QueueWork::kNever);
  }
}

}  // namespace clguard::objects
