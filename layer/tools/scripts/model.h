// What the specification says of a script: whether it breaks a rule, and what
// each line must then find. The player, the generator and the reducer share it.

#ifndef CLGUARD_LAYER_TOOLS_SCRIPTS_MODEL_H_
#define CLGUARD_LAYER_TOOLS_SCRIPTS_MODEL_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "layer/tools/scenarios/catalog.h"
#include "layer/tools/scripts/model/contents.h"
#include "layer/tools/scripts/model/holds.h"
#include "layer/tools/scripts/script.h"

namespace clguard::scripts {

using scenarios::Standing;
using StepIndex = std::uint32_t;
inline constexpr StepIndex kNoStep = UINT32_MAX;
inline constexpr std::uint64_t kPixelBytes = 4;

// How steps become OpenCL's parameters.
bool NeedsHostMemory(std::uint64_t flags);
std::uint64_t MapFlags(const Step& map);
constexpr std::size_t PatternBytes(const Region& filled) {
  constexpr std::size_t kWord = sizeof(std::uint32_t);
  return (filled.offset | filled.row_bytes) % kWord == 0 ? kWord : 1;
}

enum class Life : std::uint8_t {
  kHeld,      // The program has a reference.
  kKept,      // It has none, but has one to a child.
  kReleased,  // Only a command or an event may keep it.
};

// What an event's status must be.
enum class Status : std::uint8_t { kAny, kPending, kComplete, kFailed };

// What the player needs to know of one step.
struct Note {
  // Earlier steps that end in &, and must have returned before this one starts.
  std::vector<StepIndex> joins = {};
  // The reads and maps whose memory holds what is `expected` once this step has
  // returned, and those for which that is so in its callback.
  std::vector<StepIndex> completes = {};
  std::vector<StepIndex> callback_sees = {};
  // Of a `set`: the reads that cannot have begun before it.
  std::vector<StepIndex> untouched = {};
  // Its callback cannot run before this step has started.
  StepIndex not_before = 0;
  Status status = Status::kAny;  // That `status` or a callback finds.
  StepIndex map = kNoStep;       // That an unmap undoes.
  // What it uses without naming it: a queue's device, SVM's context, or the
  // queue that a command buffer was recorded for.
  Object implied = kRootDevice;
  Region region = {};              // That it moves, in its first memory object.
  Region target = {};              // Of a copy.
  std::uint32_t value = 0;         // That it writes; 0 for none in particular.
  std::vector<Run> expected = {};  // By a read or a map.
  // Of its first operand: the program's references, or with `destructor`, how
  // many earlier callbacks it has.
  std::uint32_t count = 0;
  Life life = Life::kHeld;  // Of its first operand, before the step.
  bool may_fail = false;
  // It ends in &, and may wait for a user event that a later step sets.
  bool stalls = false;
};

struct Breach {
  Standing standing = Standing::kRequired;
  std::uint32_t line = 0;
  std::string_view reason = {};
};

// Things that programs do although the specification does not cover them.
enum class Liberty : std::uint8_t {
  kNone,
  kAbruptExit,    // With work in flight, and with calls after it.
  kFailedEvent,   // A user event is set to an error.
  kEarlyRelease,  // Under a gate, while mapped, or of a context that has work.
  kUseOfKept,     // An object that a child or a gated command keeps is used.
};

class Model {
 public:
  using Arguments = std::array<Object, kArguments>;  // kRootDevice for none.

  struct State {
    [[nodiscard]] Life life() const {
      return count > 0     ? Life::kHeld
             : keepers > 0 ? Life::kKept
                           : Life::kReleased;
    }

    [[nodiscard]] std::uint64_t height() const {
      return width != 0 ? bytes / kPixelBytes / width : 0;
    }

    Object self;
    Object context;               // Itself for a context.
    std::vector<Object> parents;  // Those that it keeps.
    std::uint32_t count = 1;
    std::uint32_t keepers = 0;  // Its children that are held or kept.
    // The step from which the driver may destroy it.
    StepIndex released_at = kNoStep;
    std::uint32_t busy = 0;       // Unfinished commands that use it.
    std::uint32_t callbacks = 0;  // That are not known to have run.
    bool was_used = false;        // By a command, a callback or a child.
    bool is_released_by_callback = false;

    // A context's events that are held, and its SVM.
    std::uint32_t events = 0;
    std::uint32_t allocations = 0;

    // Memory. A view has the `root` that it lies in.
    Object root;
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
    std::uint64_t flags = 0;
    std::uint64_t width = 0;  // An image's, in pixels.
    std::vector<CommandIndex> users;
    std::uint32_t maps = 0;
    bool frees_array = false;  // In a destructor callback.
    bool is_recorded = false;  // As an argument, in a command buffer.
    // A root's, with those of its views.
    struct Mapping {
      Object view;
      Region region;  // In the root.
      bool writes;
      CommandIndex command;
    };
    std::vector<Mapping> mappings;
    Contents contents;
    struct Access {
      CommandIndex command;
      bool writes;
    };
    std::vector<Access> accesses;

    // A queue's commands that no later one follows, and its last barrier.
    std::vector<CommandIndex> open;
    std::optional<CommandIndex> barrier;
    std::optional<CommandIndex> newest;
    CommandIndex flushed_below = 0;

    bool is_built = false;  // Or, of a command buffer, finalized.
    Arguments arguments;
    struct Launch {
      Arguments arguments;
      std::uint32_t value;
    };
    std::vector<Launch> launches;  // A command buffer's.

    CommandIndex command = 0;        // An event's.
    bool calls_back_at_end = false;  // And not only at an earlier state.
  };

  Model();

  // Steps come in order, with their objects numbered as by Renumbered.
  void Apply(const Step& step);
  // The script has no more steps.
  void End(bool is_repeated);
  // Forgets the breach so far, after steps that touched no memory.
  void Forgive();
  // From now on this is no breach.
  void Allow(Liberty liberty) { liberties_.push_back(liberty); }

  // The first of the gravest kind.
  [[nodiscard]] const Breach& breach() const { return breach_; }
  // False once commands race for memory, or a rule is broken.
  [[nodiscard]] bool is_determined() const { return is_determined_; }
  // Whether values and order are as the notes say, up to the end of this step.
  // A failed user event leaves the rest open.
  [[nodiscard]] bool IsCertainAt(StepIndex step) const {
    return is_determined_ && step < failed_at_;
  }
  // The reads that are in flight at exit, with nothing to hold them back.
  [[nodiscard]] const std::vector<StepIndex>& abandoned() const {
    return abandoned_;
  }
  [[nodiscard]] bool exits_busy() const { return exits_busy_; }
  [[nodiscard]] bool has_gated_work() const { return gates_ > 0; }
  [[nodiscard]] bool IsUnsetUserEvent(Object object) const;
  [[nodiscard]] std::vector<std::uint32_t> RunningThreads() const;
  [[nodiscard]] const std::vector<Note>& notes() const { return notes_; }
  [[nodiscard]] const std::vector<State>& states() const { return states_; }

 private:
  // How far a command is known to have got. A blocking write need only have
  // copied its source, and only a synchronisation point covers all host memory.
  enum class Proof : std::uint8_t { kNone, kCanEnd, kDone, kVisible };
  // A user event is one with no queue, that is done once it is set.
  struct Command {
    [[nodiscard]] bool done() const { return proof >= Proof::kDone; }

    std::optional<Object> queue;
    std::vector<CommandIndex> follows;
    std::vector<CommandIndex> gates;  // The user events in its wait list.
    std::vector<Object> uses;
    StepIndex step = kNoStep;
    StepIndex freed_at = 0;  // From this step on, no user event holds it back.
    Proof proof = Proof::kNone;
    bool is_read = false;
    bool is_mapped = false;  // A map that has not been undone.
    bool overlaps = false;
    bool has_waiters = false;
    bool is_failed = false;  // A user event.
  };
  // A step that ends in &, and is not known to have returned.
  struct Running {
    StepIndex index;
    Verb verb;
    std::uint32_t thread;
    bool waits;
    std::optional<Object> made;
    std::vector<Object> names;
    std::vector<CommandIndex> awaited;
  };

  State& operator[](Object object) { return states_[object.id]; }
  Note& note() { return notes_.back(); }
  StepIndex Current() const {
    return static_cast<StepIndex>(notes_.size() - 1);
  }
  CommandIndex NextCommand() const {
    return static_cast<CommandIndex>(commands_.size());
  }
  bool Allows(Liberty liberty) const;
  void Flag(Standing standing, std::string_view reason,
            Liberty unless = Liberty::kNone);
  void Require(bool holds, std::string_view otherwise,
               Liberty unless = Liberty::kNone);
  void Prefer(bool holds, std::string_view otherwise,
              Liberty unless = Liberty::kNone);

  // model/steps.cc
  std::vector<Object> Touched(const Step& step);
  bool MustJoin(const Running& earlier, const Step& step,
                const std::vector<Object>& names);
  void Join(const Running& earlier);
  void Exit();

  // model/objects.cc
  void Use(Object object);
  State& Add(Object object, Object context, std::vector<Object> parents);
  void Create(const Step& step);
  void CreateMemory(const Step& step);
  void Count(Object object, int change);
  void SetAlive(Object object, int change);
  void Release(Object object);
  void Record(const Step& step);
  void Configure(const Step& step);

  // model/order.cc
  bool IsInOrder(Object queue) const;
  void Enqueue(const Step& step);
  void AddUse(CommandIndex command, Object object);
  void Flush(Object queue);
  void Set(const Step& step);
  bool MustFail(const Command& command) const;
  Status StatusOf(CommandIndex index) const;
  void Complete(std::vector<CommandIndex> commands, Proof proof);
  void Wait(const Step& step);
  std::vector<CommandIndex> AwaitCallbacks(Object object);
  void DescribeCallbacks();

  // model/data.cc
  void MoveData(const Step& step);
  std::uint32_t LaunchValue(const Step& step);
  void Launch(const State::Launch& launch);
  void RunRecorded(const Step& step);
  void Copy(const Step& step);
  void Map(const Step& step);
  void Unmap(const Step& step);
  void RequireHostAccess(Object memory, bool reads, bool writes);
  bool HasRoomToCheck(std::uint64_t bytes);
  void Access(Object memory, const Region& region, bool writes);
  std::vector<Run> Load(Object memory, const Region& region);
  void Store(Object memory, const Region& region,
             const std::vector<Run>& known);

  std::vector<State> states_;
  std::vector<Command> commands_;
  std::vector<Note> notes_;
  std::vector<Running> running_;
  Holds certain_holds_;
  // For a driver that runs every queue in order. A failed gate never opens.
  Holds possible_holds_;
  // The steps that set an event's callback, or an object's first destructor.
  std::vector<std::pair<StepIndex, Object>> watchers_;
  std::vector<StepIndex> abandoned_;
  std::vector<Liberty> liberties_;
  Breach breach_;
  std::uint32_t line_ = 0;
  std::uint32_t unfinished_ = 0;
  std::uint32_t gates_ = 0;  // Unset user events that a command waits for.
  std::uint32_t pending_callbacks_ = 0;
  std::uint64_t checked_bytes_ = 0;
  StepIndex failed_at_ = kNoStep;  // The first `set` with an error.
  bool is_determined_ = true;
  bool exited_ = false;
  bool exits_busy_ = false;
};

Model Analyse(const Script& script);

}  // namespace clguard::scripts

#endif  // CLGUARD_LAYER_TOOLS_SCRIPTS_MODEL_H_
