// One of the program's calls, from before the layer gets it until it returns.

#ifndef CLGUARD_LAYER_TOOLS_SCRIPTS_RECORDER_CALL_H_
#define CLGUARD_LAYER_TOOLS_SCRIPTS_RECORDER_CALL_H_

#include <span>
#include <string_view>

#include "layer/tools/scripts/recorder/state.h"

namespace clguard::scripts {

// An argument or a result.
struct Word {
  enum class Type : std::uint8_t {
    kOther,
    kStatus,
    kHandle,
    kDevice,
    kEvents,    // An array, whose length is the argument before.
    kEventOut,  // Where a command leaves its event.
  };

  Type type = Type::kOther;
  std::uint64_t bits = 0;
};

class Call {
 public:
  // Says what to record of an entry point. It runs under the recorder's lock,
  // before the call, and uses the members further down.
  using Rule = void (*)(Call&);

  // These three throw nothing.
  Call(const char* name, Rule rule, std::span<const Word> arguments);
  // A launch needs an event to be timed by, even if the program wants none.
  cl_event* EventOut(cl_event* programs) {
    return programs == nullptr && is_timed_ ? &own_event_ : programs;
  }
  void End(Word result);

  RecorderState& state() const { return *state_; }
  std::span<const Word> arguments() const { return arguments_; }
  std::uint64_t operator[](std::size_t position) const {
    return arguments_[position].bits;
  }
  template <class T>
  T* Pointer(std::size_t position) const {
    return reinterpret_cast<T*>(static_cast<std::uintptr_t>((*this)[position]));
  }
  // The object at a position, if the script has it as one of these kinds.
  Known* At(std::size_t position, std::initializer_list<Kind> kinds = {}) const;
  Object Device(std::uint64_t handle) const;

  // Writes the call's step. If the call fails the step is taken back, unless it
  // names an object that was released.
  void Record(Step step);
  // The same for a step that makes what the call returns.
  void Make(Step step, Known made);
  // The same for a command, to which it adds the queue and the events.
  void Enqueue(Step step);
  void KeepIfFailed() { names_released_ = true; }
  // Marks the call as one that cannot be replayed.
  void Skip();

  // Runs under the lock, once the call has succeeded.
  void Then(std::function<void()> work) { then_ = std::move(work); }
  // Runs outside the lock, before the call.
  void First(std::function<void()> work) { first_ = std::move(work); }
  // In `Then`: what the call has returned, and the script's object for it.
  std::uint64_t returned() const { return result_.bits; }
  Known* Result() const { return state().Find(result_.bits); }

 private:
  void Conclude(bool succeeded);
  cl_event* ProgramsEvent() const;

  const char* name_;
  std::span<const Word> arguments_;
  Word result_;
  RecorderState* state_ = nullptr;  // Only to be used under the lock.
  std::optional<Log::Ticket> ticket_;
  std::optional<Known> made_;
  std::function<void()> first_;
  std::function<void()> then_;
  bool names_released_ = false;
  bool is_timed_ = false;
  cl_event own_event_ = nullptr;
};

Call::Rule RuleFor(std::string_view name);

}  // namespace clguard::scripts

#endif  // CLGUARD_LAYER_TOOLS_SCRIPTS_RECORDER_CALL_H_
