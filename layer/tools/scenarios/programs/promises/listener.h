// An event callback that notes how it was called.

#ifndef CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_PROMISES_LISTENER_H_
#define CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_PROMISES_LISTENER_H_

#include <string>

#include "layer/tools/scenarios/programs/promises/bench.h"

namespace clguard::scenarios {

struct Listener {
  static Listener& On(cl_event event, cl_int trigger) {
    auto& listener = Lasting<Listener>();
    listener.event = event;
    listener.trigger = trigger;
    CHECK(clSetEventCallback(event, trigger, Note, &listener));
    return listener;
  }

  static void CL_CALLBACK Note(cl_event event, cl_int status, void* data) {
    auto& listener = *static_cast<Listener*>(data);
    listener.given_event = event;
    listener.given_status = status;
    ++listener.calls;
  }

  // Such as "a CL_COMPLETE callback".
  [[nodiscard]] std::string Name() const {
    return trigger == CL_COMPLETE  ? "a CL_COMPLETE callback"
           : trigger == CL_RUNNING ? "a CL_RUNNING callback"
                                   : "a CL_SUBMITTED callback";
  }

  [[nodiscard]] bool Comes() const {
    return Eventually([this] { return calls != 0; });
  }

  cl_event event = nullptr;
  cl_int trigger = CL_COMPLETE;
  std::atomic<int> calls = 0;
  std::atomic<cl_event> given_event = nullptr;
  std::atomic<cl_int> given_status = 0;
};

}  // namespace clguard::scenarios

#endif  // CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_PROMISES_LISTENER_H_
