// What the scenario programs and their runner agree on.

#ifndef CLGUARD_LAYER_TOOLS_SCENARIOS_PROTOCOL_H_
#define CLGUARD_LAYER_TOOLS_SCENARIOS_PROTOCOL_H_

namespace clguard::scenarios {

// "PLATFORM:DEVICE", by index; "0:0" if unset. It is a variable rather than an
// argument because some scenarios start OpenCL before main.
inline constexpr char kDeviceVariable[] = "CLSCENARIO_DEVICE";

// Decides every random choice of a scenario; a random one if unset.
inline constexpr char kSeedVariable[] = "CLSCENARIO_SEED";

// If not empty, whatever a kernel leaves in memory counts as right. Simulators
// and null hardware take commands but compute nothing.
inline constexpr char kIgnoreResultsVariable[] = "CLSCENARIO_IGNORE_RESULTS";

// Starts each line that a scenario prints. Drivers write to stdout too.
inline constexpr char kLinePrefix[] = "scenario: ";

// All that a scenario of promises prints if the driver has kept them. Each
// other line of such a scenario is a promise that was broken.
inline constexpr char kKeptLine[] = "kept";

// Starts a line on stderr that says what a scenario is about to try.
inline constexpr char kStepPrefix[] = "scenario tries: ";

// Exit statuses. A line that gives the reason comes first.
inline constexpr int kWrongResultStatus = 70;
inline constexpr int kWorkLostStatus = 71;
inline constexpr int kUnsupportedStatus = 77;

// Given in place of a scenario's name, prints a line for each device:
// "PLATFORM:DEVICE", then the platform's name and vendor, the device's name
// and type and the driver's version, separated by tabs.
inline constexpr char kListDevices[] = "list-devices";

// Given in place of a scenario's name, runs one kernel, checks its result and
// ends with no exit handler run.
inline constexpr char kSimplestKernel[] = "simplest-kernel";

}  // namespace clguard::scenarios

#endif  // CLGUARD_LAYER_TOOLS_SCENARIOS_PROTOCOL_H_
