// Follows one enqueue from before the driver's call until after it.

#ifndef CLGUARD_LAYER_OBJECTS_COMMAND_H_
#define CLGUARD_LAYER_OBJECTS_COMMAND_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "layer/objects/queue_work.h"

namespace clguard::objects {

// The unset user events that these events are, or are held back by. Also notes
// that the program has made use of each.
std::vector<Hold> GatesOf(std::span<const cl_event> events);

class Command {
 public:
  // `event` is the program's out-parameter. Handles have passed their checks.
  Command(cl_command_queue queue, std::span<const cl_event> wait_list,
          cl_event* event, bool blocking);
  ~Command();
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  void Uses(Record* object);
  // The command reads or writes there: in an allocation, or in host memory.
  void Touches(const void* pointer);
  // A kernel or a read, as opposed to what only prepares for one.
  void HasResults() { has_results_ = true; }

  // What to pass to the driver as the event. Call after the three above.
  cl_event* EventParameter();

  // The unset user events that a blocking call would wait for.
  std::vector<Hold> Gates() const;

  // The driver accepted the command.
  void Commit();

 private:
  [[gnu::noinline]] void AddGates(std::span<const cl_event> wait_list);
  Pending& pending() { return pending_ ? *pending_ : pending_.emplace(); }

  Record* queue_;
  // Another thread may release the queue while this one waits in it.
  Hold blocked_queue_;
  QueueWork* work_ = nullptr;  // Null for a queue that the layer does not know.
  cl_event* event_;
  cl_event own_event_ = nullptr;
  std::uint64_t before_ = 0;  // At least so many commands precede this one.
  bool blocking_;
  bool tracking_ = false;
  bool has_results_ = false;
  bool revived_ = false;
  std::optional<Pending> pending_;
  std::vector<Hold> new_gates_;  // Taken back unless the command is committed.
};

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_COMMAND_H_
