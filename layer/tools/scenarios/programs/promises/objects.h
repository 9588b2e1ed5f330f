// Every kind of counted object behind one interface.

#ifndef CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_PROMISES_OBJECTS_H_
#define CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_PROMISES_OBJECTS_H_

#include <functional>
#include <string>
#include <vector>

#include "layer/tools/scenarios/programs/promises/bench.h"

namespace clguard::scenarios {

struct ObjectKind {
  std::string name;  // Such as "a buffer".
  // In rig.context. Whatever else it needs is released again.
  std::function<void*()> create;
  std::function<void(void*)> retain;
  std::function<void(void*)> release;
  std::function<cl_uint(void*)> count;
  bool is_memory = false;
  bool is_in_context = true;
};

// Those that the device has. A kernel is one of rig.program.
std::vector<ObjectKind> ObjectKinds();

}  // namespace clguard::scenarios

#endif  // CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_PROMISES_OBJECTS_H_
