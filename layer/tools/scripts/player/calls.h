// Makes the OpenCL calls that a script's steps stand for, and checks their
// results against the model. A wrong one ends the process as a scenario's does.

#ifndef CLGUARD_LAYER_TOOLS_SCRIPTS_PLAYER_CALLS_H_
#define CLGUARD_LAYER_TOOLS_SCRIPTS_PLAYER_CALLS_H_

#include <CL/cl.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "layer/tools/scripts/model.h"
#include "layer/tools/scripts/player/command_buffers.h"
#include "layer/tools/scripts/protocol.h"

namespace clguard::scripts {

struct Pace {
  std::uint32_t speed = 0;  // See protocol.h for both.
  std::uint32_t patience = kDefaultPatience;
};

// What came of a step.
struct Answer {
  cl_int status = CL_SUCCESS;
  cl_uint count = 0;  // That a query gave.
};

// Callbacks point into it, so it must never be destroyed. Steps may be played
// at once if the model lets them overlap.
class Calls {
 public:
  Calls(const Script& script, const Model& model, Pace pace);

  // Ends the process as unsupported if the device lacks what the script needs.
  void Open();
  void Play(StepIndex index);
  void NoteEnding() { is_ending_ = true; }
  // Call it from the last exit handler. See kAccountVariable.
  void AccountForAbandoned() const;

  // Whether the driver is known to break when two threads are inside it.
  [[nodiscard]] bool needs_turns() const { return needs_turns_; }
  [[nodiscard]] const Answer& answer(StepIndex index) const {
    return slots_[index].answer;
  }

 private:
  struct Live {
    void* handle = nullptr;  // Null if the call that makes it has failed.
    void* array = nullptr;   // That a destructor callback frees.
    std::atomic<std::uint32_t> callbacks_set = 0;
    std::atomic<std::uint32_t> callbacks_run = 0;
  };
  // A step's own. It is the user data of its callback.
  struct Slot {
    Calls* calls = nullptr;
    StepIndex index = 0;
    Answer answer;
    bool uses_scratch = false;
    void* memory = nullptr;            // Allocated for it.
    void* host = nullptr;              // That it reads, writes or maps.
    std::atomic<bool> is_due = false;  // Its callback has yet to run.
  };

  template <class Handle>
  Handle Get(Object object) const {
    return static_cast<Handle>(objects_[object.id].handle);
  }

  // calls.cc
  void* HostMemory(StepIndex index, std::uint64_t bytes);
  cl_int Call(StepIndex index);
  cl_int Count(Object object, bool retains) const;
  cl_int Query(StepIndex index);
  template <class Condition>
  void Await(StepIndex index, const char* otherwise, Condition condition) const;

  // create.cc
  void* HostArray(StepIndex index);
  void* Create(StepIndex index, cl_int& error);
  void* CreateSubDevice(StepIndex index, cl_int& error);
  void* CreateImage(StepIndex index, cl_int& error);
  void* CreateKernel(const Step& step, cl_int& error);

  // enqueue.cc
  cl_kernel PreparedKernel(StepIndex index) const;
  cl_int Record(StepIndex index) const;
  cl_int Enqueue(StepIndex index);

  // checks.cc
  [[noreturn]] void Stop(StepIndex index, int status,
                         const std::string& what) const;
  // A wrong program is promised nothing.
  void Check(StepIndex index, bool holds, const char* otherwise) const;
  void Account(const char* prefix, StepIndex index) const;
  bool HasArrived(StepIndex read) const;
  void Verify(StepIndex read) const;
  void VerifyUntouched(StepIndex read) const;
  void VerifyStatus(StepIndex index, cl_int status) const;
  void* Expect(StepIndex index);
  cl_int Expected(StepIndex index, cl_int status);
  void OnCallback(Slot& slot, cl_int status);

  const Script& script_;
  const Model& model_;
  Pace pace_;
  const bool accounts_;
  CommandBufferCalls command_buffers_;
  bool needs_turns_ = false;
  double kernel_milliseconds_ = 0;
  std::vector<Live> objects_;
  std::vector<Slot> slots_;
  std::atomic<StepIndex> latest_ = 0;  // To have started.
  std::atomic<bool> is_ending_ = false;
  std::uint64_t scratch_bytes_ = 0;
  void* scratch_ = nullptr;
};

}  // namespace clguard::scripts

#endif  // CLGUARD_LAYER_TOOLS_SCRIPTS_PLAYER_CALLS_H_
