#include "tests/fake_driver/scheduler.h"

#include <chrono>
#include <thread>

namespace fakecl {

struct Command {
  cl_command_queue queue = nullptr;
  cl_command_type type = 0;
  cl_event event = nullptr;
  cl_int status = CL_QUEUED;
  std::vector<cl_event> wait_list;
  std::vector<Link> objects;
  Work work;
  bool skips_ahead = false;
};

namespace {

constexpr int kWorkers = 4;
thread_local bool is_drivers_thread = false;

bool Failed(const Command& command) {
  return std::any_of(command.wait_list.begin(), command.wait_list.end(),
                     [](cl_event event) { return event->status < 0; });
}

bool CanStart(const Command& command) {
  if (command.status != CL_SUBMITTED) return false;
  if (Failed(command)) return true;
  for (cl_event event : command.wait_list) {
    if (event->status != CL_COMPLETE) return false;
  }
  return !command.work.ready || command.work.ready();
}

std::shared_ptr<Command> NextCommand() {
  for (cl_command_queue queue : State().busy_queues) {
    const bool in_order =
        (queue->properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0;
    for (const auto& command : queue->commands) {
      if (!Has(Quirk::kFailsAhead)) break;
      if ((command->skips_ahead || Failed(*command)) && CanStart(*command))
        return command;
    }
    for (const auto& command : queue->commands) {
      const bool barrier = command->type == CL_COMMAND_BARRIER;
      const bool follows_all = command->wait_list.empty() &&
                               (barrier || command->type == CL_COMMAND_MARKER);
      if ((!follows_all || command == queue->commands.front()) &&
          CanStart(*command)) {
        return command;
      }
      if (in_order || barrier) break;
    }
  }
  return nullptr;
}

void Advance(Command& command, cl_int status) {
  command.status = status;
  if (command.event != nullptr) SetStatus(command.event, status);
}

void CheckObjects(const Command& command) {
  for (const Link& link : command.objects) {
    if (!link.Alive()) Die("a command uses an object that was freed");
  }
}

void ReportFailure(cl_context context) {
  if (!IsAlive(context) || !context->notify) return;
  PostCallback([context, held = LinkTo(context, true)](Lock& lock) {
    Unlocked(lock, [context] { context->notify("a command failed"); });
    Unlink(held);
  });
}

void Execute(const std::shared_ptr<Command>& command, Lock& lock) {
  cl_command_queue queue = command->queue;
  const bool failed = Failed(*command);
  if (failed) {
    ReportFailure(queue->context);
  } else {
    Advance(*command, CL_RUNNING);
    if (command->work.prepare) command->work.prepare(lock);
    CheckObjects(*command);
    if (command->work.run) Unlocked(lock, command->work.run);
  }
  for (const Link& link : command->objects) Unlink(link);
  if (!failed && command->work.finish) command->work.finish();
  command->work = {};
  Advance(*command,
          failed ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : CL_COMPLETE);
  if (command->event != nullptr) Unlink({command->event, 0, true});
  queue->last_has_failed =
      command == queue->commands.back() && (failed || command->skips_ahead);
  queue->commands.erase(
      std::find(queue->commands.begin(), queue->commands.end(), command));
  if (queue->commands.empty()) std::erase(State().busy_queues, queue);
  Unlink({queue, 0, true});
  State().waiting_calls.WakeAll();
}

bool RunFirst(std::list<std::function<void(Lock&)>>& jobs, Lock& lock) {
  if (jobs.empty()) return false;
  const auto job = std::move(jobs.front());
  jobs.pop_front();
  job(lock);
  return true;
}

// Threads outlive the teardown, but do nothing more.
void StopIfTornDown(Lock& lock) {
  while (State().torn_down) WaitList().Wait(lock);
}

void RunWorker() {
  is_drivers_thread = true;
  for (Lock lock(State().mutex);; Bury(lock)) {
    StopIfTornDown(lock);
    if (RunFirst(State().builds, lock)) continue;
    if (const auto command = NextCommand()) {
      command->status = CL_RUNNING;
      if (NextCommand() != nullptr) State().idle_workers.WakeOne();
      Execute(command, lock);
    } else {
      State().idle_workers.Wait(lock);
    }
  }
}

void RunCallbacks() {
  is_drivers_thread = true;
  for (Lock lock(State().mutex);; Bury(lock)) {
    StopIfTornDown(lock);
    if (State().callbacks.empty()) {
      State().idle_callback_thread.Wait(lock);
    } else {
      Sleep(lock, State().settings.callback_ms * 1000);
      RunFirst(State().callbacks, lock);
    }
  }
}

// The thread is running by the time this returns, and never sleeps.
void StartTidying() {
  const auto started = std::make_shared<std::atomic<bool>>(false);
  std::thread([started] {
    *started = true;
    Lock lock(State().mutex, std::defer_lock);
    while (!lock.try_lock()) {
    }
    Compute(State().settings.tidy_ms);
  }).detach();
  while (!*started) std::this_thread::yield();
}

void WakeWorker() {
  if (NextCommand() != nullptr) State().idle_workers.WakeOne();
}

}  // namespace

void StartThreads() {
  if (std::exchange(State().threads_started, true)) return;
  for (int i = 0; i < kWorkers; ++i) std::thread(RunWorker).detach();
  std::thread(RunCallbacks).detach();
}

void MaybeLeakThread() {
  constexpr int kMost = 256;
  if (!Has(Bug::kLeaksThreads) || State().leaked_threads == kMost) return;
  ++State().leaked_threads;
  std::thread([] {
    std::this_thread::sleep_for(std::chrono::hours(1));
  }).detach();
}

void PostCallback(std::function<void(Lock&)> callback) {
  State().callbacks.push_back(std::move(callback));
  State().idle_callback_thread.WakeOne();
}

void PostBuild(std::function<void(Lock&)> build) {
  State().builds.push_back(std::move(build));
  State().idle_workers.WakeAll();
}

void Submit(Call& call, cl_command_type type, Work work, cl_bool blocking) {
  auto* queue = static_cast<cl_command_queue>(call.objects.front());
  Require((queue->properties & CL_QUEUE_ON_DEVICE) == 0,
          CL_INVALID_COMMAND_QUEUE);
  const auto command = std::make_shared<Command>();
  command->queue = queue;
  command->type = type;
  command->wait_list = call.wait_list;
  command->work = std::move(work);
  command->skips_ahead =
      std::exchange(queue->last_has_failed, false) && type == CL_COMMAND_MARKER;
  ++queue->holds;
  for (Object* object : call.objects) {
    const bool dropped =
        Has(Bug::kFreesObjectUnderCommand) &&
        (object->type == _cl_mem::kType || object->type == _cl_kernel::kType);
    command->objects.push_back(LinkTo(object, !dropped));
  }
  if (call.event != nullptr) {
    auto* event = Make<_cl_event>("event", queue);
    event->queue = queue;
    event->command_type = type;
    event->status = CL_QUEUED;
    ++event->holds;
    command->event = event;
    for (Object* object : call.objects) {
      if (Has(Quirk::kEventsKeepObjects) && object->type == _cl_mem::kType) {
        AddParent(event, object);
      }
    }
  }
  if (queue->commands.empty()) State().busy_queues.push_back(queue);
  queue->commands.push_back(command);

  constexpr int kBatch = 16;
  const bool full = Has(Quirk::kBatches) && ++queue->batched == kBatch;
  if (blocking || full || Has(Quirk::kEager)) Flush(queue);
  if (blocking) {
    WaitUntil(call, [&] { return command->status <= CL_COMPLETE; });
    if (command->status != CL_COMPLETE && !Has(Quirk::kCancelledWaitSucceeds)) {
      if (command->event != nullptr) DropReference(command->event);
      throw Error{command->status};
    }
  }
  if (call.event != nullptr) *call.event = command->event;
}

bool Flush(cl_command_queue queue) {
  auto first = queue->commands.end();
  while (first != queue->commands.begin() &&
         (*std::prev(first))->status == CL_QUEUED) {
    --first;
  }
  const bool any = first != queue->commands.end();
  queue->batched = 0;
  if (any) {
    Log("submit",
        std::to_string(std::distance(first, queue->commands.end())).c_str());
  }
  for (; first != queue->commands.end(); ++first) {
    Advance(**first, CL_SUBMITTED);
  }
  WakeWorker();
  return any;
}

void SetStatus(cl_event event, cl_int status) {
  event->status = status;
  (status == CL_RUNNING ? event->started : event->ended) = Nanoseconds();
  const auto due = event->callbacks.lower_bound(status);
  for (auto entry = due; entry != event->callbacks.end(); ++entry) {
    if (status < 0 && Has(Quirk::kDropsCallbacks)) {
      Unlink({event, 0, true});
      continue;
    }
    PostCallback([event, callback = entry->second,
                  reported = status < 0 ? status : entry->first](Lock& lock) {
      Unlocked(lock, [&] { callback(reported); });
      Unlink({event, 0, true});
    });
  }
  event->callbacks.erase(due, event->callbacks.end());
  if (event->queue == nullptr) {
    WakeWorker();
    State().waiting_calls.WakeAll();
  }
}

void WaitUntil(Call& call, const std::function<bool()>& done) {
  // Another thread may release them during the wait.
  std::vector<Link> held;
  for (Object* object : call.objects) {
    if (object->type == _cl_command_queue::kType ||
        object->type == _cl_event::kType) {
      held.push_back(LinkTo(object, true));
    }
  }
  static bool waited = false;
  if (!std::exchange(waited, true)) {
    Sleep(call.lock, State().settings.first_wait_ms * 1000);
  }
  while (!done()) {
    if (State().threads_lost) {
      Die(std::string(call.name) + " waits for threads lost in a fork");
    }
    State().waiting_calls.Wait(call.lock);
  }
  for (const Link& link : held) Unlink(link);
  if (State().settings.tidy_ms != 0) StartTidying();
}

void RequireOwnThread(const Call& call) {
  if (is_drivers_thread)
    Die(std::string(call.name) + " blocks a driver's thread");
}

void AwaitQueue(Call& call, cl_command_queue queue) {
  RequireOwnThread(call);
  Flush(queue);
  WaitUntil(call, [&] { return queue->commands.empty(); });
}

void Sleep(Lock& lock, uint64_t microseconds) {
  if (microseconds == 0) return;
  Unlocked(lock, [=] {
    std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
  });
  StopIfTornDown(lock);
}

cl_ulong Nanoseconds() {
  const std::chrono::nanoseconds now =
      std::chrono::steady_clock::now().time_since_epoch();
  return static_cast<cl_ulong>(now.count());
}

}  // namespace fakecl
