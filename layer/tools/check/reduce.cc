#include "layer/tools/check/reduce.h"

#include <iostream>
#include <stdexcept>

#include "layer/tools/check/reduction.h"
#include "layer/tools/host/debugger.h"
#include "layer/tools/host/json_file.h"
#include "layer/tools/scripts/c_program.h"

namespace clguard::tools::check {

int Reduce(const ReduceOptions& options) {
  const scripts::Script script = scripts::Load(options.script);
  CheckOutputs({options.script}, {options.out, options.c_program});
  CatchInterrupts();
  DisableCoreDumps();
  std::vector<Device> devices = FindDevices(options.selection);
  if (options.with_layer && !LayerLoads(devices.front())) {
    throw std::runtime_error(kLayerDoesNotLoad);
  }

  for (Device& device : devices) {
    device.speed = MeasureSpeed(device, options.ignore_results);
    const Reduction reduction =
        ReduceOn({device, options.with_layer, options.ignore_results,
                  options.Timeout(), HasDebugger(), options.runs},
                 script);
    if (!reduction.fails && Interrupted()) return kInterruptedStatus;
    std::cout << reduction.comment << std::endl;
    if (!reduction.fails) continue;

    WriteTextFile(options.out,
                  scripts::Format(reduction.script, reduction.comment));
    if (!options.c_program.empty()) {
      WriteTextFile(
          options.c_program,
          scripts::ToC(reduction.script, device.speed, reduction.comment));
    }
    std::cout << "Reduced from " << script.steps.size() << " steps to "
              << reduction.script.steps.size() << ", in " << options.out
              << '\n';
    return Interrupted() ? kInterruptedStatus : 0;
  }
  std::cerr << "clguard: there is no failure to reduce. For a rare race, raise "
               "--runs.\n";
  return 1;
}

}  // namespace clguard::tools::check
