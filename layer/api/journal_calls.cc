#include "layer/api/journal_calls.h"

#include <atomic>

#include "layer/platform/os/process.h"
#include "layer/report/log.h"
#include "layer/shutdown/fork.h"

namespace clguard::journal {
namespace {

// This thread's place in a journal.
struct Seat {
  const Writer* writer;
  Thread* thread;  // Null if there was no room.
  Address stack_start;
  Address stack_size;
};
constinit thread_local Seat seat CLGUARD_FAST_TLS{};

// The gate gives an ended thread's state to a new one, and its place goes
// along.
[[gnu::cold]] void TakeSeat(Writer& out) {
  auto& threads = out.file().threads;
  const auto key = reinterpret_cast<Address>(&shutdown::ThisThread());
  auto id = static_cast<Id>(out.owners.Find(key));
  if (id == 0 && (id = threads.Add()) != 0) out.owners.Add(key, id);
  if (seat.writer == nullptr) {
    std::tie(seat.stack_start, seat.stack_size) = platform::OwnStack();
  }
  seat.writer = &out;
  seat.thread = id != 0 ? &threads[id] : nullptr;
  if (seat.thread == nullptr) {
    ++out.file().threads_left_out;
    return;
  }
  seat.thread->calls = seat.thread->depth = 0;
  seat.thread->id = static_cast<std::uint64_t>(platform::CurrentThread());
  seat.thread->is_main = platform::IsMainThread() ? 1 : 0;
}

}  // namespace

Entry::Entry(Writer& out, const char* name, const void* object, Address address,
             const Address* slot)
    : out_(out) {
  if (seat.writer != &out) [[unlikely]] {
    TakeSeat(out);
  }
  thread_ = seat.thread;
  depth_ = thread_ != nullptr ? thread_->depth : 0;
  if (thread_ == nullptr || depth_ >= thread_->open.size()) [[unlikely]] {
    thread_ = nullptr;
    open_ = &spare_;
  } else {
    open_ = &thread_->open[depth_];
  }
  // A fiber's stack ends nobody knows where.
  const bool on_own_stack =
      reinterpret_cast<Address>(slot) - seat.stack_start < seat.stack_size;
  const Address end = on_own_stack ? seat.stack_start + seat.stack_size : 0;
  *open_ = {.call = {.time = platform::Milliseconds(),
                     .caller = address ? out.CallerAt(address, slot, end) : 0,
                     .object = reinterpret_cast<Address>(object),
                     .status = CL_SUCCESS,
                     .lane = 0,
                     .repeats = 0,
                     .name = out.NameOf(name),
                     .kernel = 0},
            .activity = Activity::kCall,
            .gates = {}};
  // The process may end at any instruction.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (thread_ != nullptr) thread_->depth = depth_ + 1;
}

void Entry::End(cl_int status) {
  Call& done = call();
  done.status = status;
  Shortage& shortage = out_.file().shortage;
  if (status != CL_SUCCESS) [[unlikely]] {
    NoteFailure(out_, done);
    // A wait that fails has also seen its commands end.
    if (open_->activity == Activity::kWait) NoteProgress(out_);
  } else if (shortage.name() == done.name && shortage.recovered() == 0)
      [[unlikely]] {
    shortage.recovered.Set(1);
  }
  if (thread_ == nullptr) return;
  auto& history = thread_->history;
  // A loop that polls must not push all else out.
  Call& last = history[(thread_->calls - 1) % history.size()];
  if (last.name == done.name && last.caller == done.caller &&
      last.object == done.object && last.status == done.status &&
      last.kernel == done.kernel && thread_->calls != 0) {
    last.time = done.time;
    if (last.repeats != UINT32_MAX) ++last.repeats;
    return;
  }
  history[thread_->calls % history.size()] = done;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  ++thread_->calls;
}

InCallback::InCallback() {
  if (Writer* const out = writer.load(std::memory_order_acquire)) {
    NoteProgress(*out);
    entry_.emplace(*out, "a callback", nullptr, Address{0}, nullptr);
    entry_->open().activity = Activity::kCallback;
  }
}

Writer* StartInChild() {
  if (wanted.exchange(false) && shutdown::RecordsAreSound() &&
      !shutdown::ExitHasBegun()) {
    report::IgnoringOom(Start);
  }
  return writer;
}

}  // namespace clguard::journal
