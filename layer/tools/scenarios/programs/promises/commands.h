// Every core command behind one interface, so that each promise is checked for
// each of them. A driver implements them one by one, and breaks them so.

#ifndef CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_PROMISES_COMMANDS_H_
#define CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_PROMISES_COMMANDS_H_

#include <string>
#include <vector>

#include "layer/tools/scenarios/programs/promises/store.h"

namespace clguard::scenarios {

enum class Effect : std::uint8_t {
  kCopy,   // From the source to the target.
  kFill,   // The target.
  kAdd,    // One, to the target's items.
  kMap,    // The source, for reading.
  kUnmap,  // The target, which was mapped and written to.
  kCall,   // A callback.
  kNone,
};

struct Kind {
  [[nodiscard]] bool CanBlock() const;
  [[nodiscard]] bool WritesFromHost() const {
    return effect == Effect::kCopy && from == Place::kHost;
  }

  std::string name;  // The call's, and what sets this use of it apart.
  cl_command_type type;
  Effect effect;
  Place from;
  Place to;
  int version = 110;
};

// Those that the device has. Each kernel has been launched once.
const std::vector<Kind>& Kinds();
const Kind& KindOf(cl_command_type type);

// One command, with objects of its own. It touches a part of its grids, so a
// wrong offset, pitch or size shows.
class Subject {
 public:
  explicit Subject(const Kind& its_kind);
  Subject(const Subject&) = delete;
  Subject& operator=(const Subject&) = delete;
  ~Subject();  // The command must have ended.

  // Enqueues a write, which the command must follow to get the right result.
  void Feed(cl_command_queue queue, const WaitList& list, cl_event* event);

  cl_int TryEnqueue(cl_command_queue queue, const WaitList& list,
                    cl_event* event, cl_bool blocking = CL_FALSE);
  void Enqueue(cl_command_queue queue, const WaitList& list, cl_event* event,
               cl_bool blocking = CL_FALSE);

  // Does what lets the command be enqueued again: an unmap after a map, and
  // the other way round.
  void Rewind(cl_command_queue queue);

  // Changes all that the call was given and must not look at again.
  void ChangeParameters();

  // Watches the memory objects that the command uses.
  [[nodiscard]] const Deletions& WatchMemory() const;
  void ReleaseKernel();

  // Whether the result is on the host, where looking at it takes no call.
  [[nodiscard]] bool EndsOnHost() const;
  [[nodiscard]] bool HasLeftTrace() const;
  [[nodiscard]] bool HasRightResult() const;

  const Kind& kind;

 private:
  Grid source_data_ = NewGrid();
  Grid target_data_ = NewGrid();
  const Grid first_target_data_ = target_data_;

 public:
  Store source;
  Store target;

 private:
  // All that a call takes by address.
  struct Parameters {
    Triple from_origin, to_origin, size;  // In items.
    Triple from_bytes, to_bytes, size_bytes;
    cl_int pattern;
    std::array<cl_uint, 4> colour;
    struct Native {
      void* items;
      std::size_t first, count;
    } native;
    cl_mem memory;
    void* pointer;
  };

  struct Freed {
    void* expected = nullptr;
    std::atomic<int> calls = 0;
  };

  cl_int Call(cl_command_queue queue, cl_uint count, const cl_event* list,
              cl_event* event, cl_bool blocking);
  void Map(cl_command_queue queue, cl_bool blocking);
  cl_int Unmap(cl_command_queue queue, cl_uint count, const cl_event* list,
               cl_event* event);

  Region from_;
  Region to_;
  Parameters given_{};
  cl_kernel kernel_ = nullptr;
  cl_int* mapped_ = nullptr;
  std::size_t row_pitch_ = 0;  // Of `mapped_`.
  Freed& freed_ = Lasting<Freed>();
};

}  // namespace clguard::scenarios

#endif  // CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_PROMISES_COMMANDS_H_
