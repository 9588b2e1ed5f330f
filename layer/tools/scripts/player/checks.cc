// The player: both sides of each promise. What is done must show, and what a
// user event holds back must not.

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "layer/tools/scenarios/programs/rig.h"
#include "layer/tools/scenarios/protocol.h"
#include "layer/tools/scripts/player/calls.h"
#include "layer/tools/scripts/player/pages.h"

namespace clguard::scripts {

void Calls::Stop(StepIndex index, int status, const std::string& what) const {
  const Step& step = script_.steps[index];
  scenarios::Say(
      ("line " + std::to_string(step.line) + " (" + Format(step) + "): " + what)
          .c_str());
  std::_Exit(status);
}

void Calls::Check(StepIndex index, bool holds, const char* otherwise) const {
  if (!holds && model_.breach().standing != Standing::kProgramIsWrong) {
    Stop(index, scenarios::kWrongResultStatus, otherwise);
  }
}

void Calls::Account(const char* prefix, StepIndex index) const {
  if (accounts_)
    std::fprintf(stderr, "%s%u\n", prefix, script_.steps[index].line);
}

bool Calls::HasArrived(StepIndex read) const {
  const auto* const words = static_cast<const cl_uint*>(slots_[read].host);
  if (words == nullptr || scenarios::IgnoringResults()) return true;
  return std::ranges::all_of(
      model_.notes()[read].expected, [&](const Run& run) {
        const cl_uint* const first = words + run.offset / sizeof *words;
        return std::all_of(first, first + run.bytes / sizeof *words,
                           [&](cl_uint word) { return word == run.value; });
      });
}

void Calls::Verify(StepIndex read) const {
  if (model_.IsCertainAt(latest_) && slots_[read].answer.status == CL_SUCCESS &&
      !HasArrived(read)) {
    Stop(read, scenarios::kWrongResultStatus,
         "the memory holds the wrong values");
  }
}

void Calls::VerifyUntouched(StepIndex read) const {
  const Note& note = model_.notes()[read];
  const auto* const words = static_cast<const cl_uint*>(slots_[read].host);
  if (words == nullptr || note.expected.empty() || !model_.IsCertainAt(latest_))
    return;
  Check(read,
        std::all_of(words, words + note.region.bytes() / sizeof *words,
                    [](cl_uint word) { return word == 0; }),
        "it ran while a user event held it back");
}

void Calls::AccountForAbandoned() const {
  if (!accounts_ || !model_.is_determined()) return;
  for (const StepIndex read : model_.abandoned()) {
    if (!HasArrived(read)) Account(kLostPrefix, read);
  }
}

void Calls::VerifyStatus(StepIndex index, cl_int status) const {
  if (!model_.is_determined()) return;
  switch (model_.notes()[index].status) {
    case Status::kPending:
      return Check(index, status > CL_COMPLETE,
                   "it ended while a user event held it back");
    case Status::kComplete:
      return Check(index, status == CL_COMPLETE,
                   "it is not complete, although a wait for it has returned");
    case Status::kFailed:
      return Check(index, status < 0, "it did not fail with its user event");
    case Status::kAny:
      return;
  }
}

// Returns the user data for a step's callback, which may run at once.
void* Calls::Expect(StepIndex index) {
  slots_[index].is_due = true;
  ++objects_[script_.steps[index].operands[0].id].callbacks_set;
  return &slots_[index];
}

// Takes the status of the call that was to set it.
cl_int Calls::Expected(StepIndex index, cl_int status) {
  if (status != CL_SUCCESS && slots_[index].is_due.exchange(false)) {
    --objects_[script_.steps[index].operands[0].id].callbacks_set;
  }
  return status;
}

void Calls::OnCallback(Slot& slot, cl_int status) {
  const StepIndex index = slot.index;
  const Step& step = script_.steps[index];
  const Note& note = model_.notes()[index];
  const Model::State& state = model_.states()[step.operands[0].id];
  Live& live = objects_[state.self.id];
  const auto awaited = static_cast<cl_int>(step[Option::kState]);
  Check(index, slot.is_due.exchange(false), "its callback ran twice");
  if (step.verb == Verb::kDestructor) {
    // A driver may free what is left as the process ends.
    Check(index, is_ending_ || latest_ >= state.released_at,
          "its callback ran while the object was still held");
    Check(index, note.count + live.callbacks_run + 1 == live.callbacks_set,
          "its callback ran out of order");
  }
  const StepIndex latest = latest_;
  if (model_.IsCertainAt(latest) && !is_ending_) {
    Check(index, latest >= note.not_before,
          "its callback ran while a user event held the command back");
    Check(index, status >= CL_COMPLETE && status <= awaited,
          "its callback got the wrong status");
    Check(index,
          awaited != CL_COMPLETE ||
              std::ranges::all_of(
                  note.callback_sees,
                  [&](StepIndex read) { return HasArrived(read); }),
          "its callback ran before a read's data had arrived");
  } else if (awaited == CL_COMPLETE && !is_ending_) {
    VerifyStatus(index, status);
  }
  if (step[Option::kFree] != 0 && live.array != nullptr)
    UnmapPages(live.array, state.bytes);
  if (step.released && objects_[step.released->id].handle != nullptr) {
    Check(index, Count(*step.released, false) == CL_SUCCESS,
          "the release in its callback failed");
  }
  ++live.callbacks_run;
}

}  // namespace clguard::scripts
