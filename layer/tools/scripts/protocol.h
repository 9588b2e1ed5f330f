// What the player and those who start it agree on, besides what all scenarios
// do.

#ifndef CLGUARD_LAYER_TOOLS_SCRIPTS_PROTOCOL_H_
#define CLGUARD_LAYER_TOOLS_SCRIPTS_PROTOCOL_H_

#include <cstdint>

namespace clguard::scripts {

// In the libexec folder. It takes a script's file, or one of the flags below.
inline constexpr char kPlayer[] = "clguard-player";

// With a seed and an index: plays that generated script, or prints it with its
// name and the model's verdict.
inline constexpr char kGeneratedFlag[] = "--generated";
inline constexpr char kPrintFlag[] = "--print";
// Prints the value for kSpeedVariable.
inline constexpr char kSpeedFlag[] = "--speed";

// How many rounds of the stand-in kernel the device does in a millisecond.
// Without it the player measures that first, which warms the driver up.
inline constexpr char kSpeedVariable[] = "CLSCENARIO_SPEED";

// How many milliseconds `poll` and `await` wait, beyond the kernels' own time.
inline constexpr char kPatienceVariable[] = "CLSCENARIO_PATIENCE";
inline constexpr std::uint32_t kDefaultPatience = 3000;

// If set, kernel caches stay on for a script that exits with work in flight.
inline constexpr char kKeepCachesVariable[] = "CLSCENARIO_KEEP_CACHES";

// If set, what is no fault but tells two runs apart goes to stderr, in lines
// that start with these and end with a script's line number: a call that may
// fail did, or a read that was in flight at exit had not arrived by its end.
inline constexpr char kAccountVariable[] = "CLSCENARIO_ACCOUNT";
inline constexpr char kRefusedPrefix[] = "account: refused ";
inline constexpr char kLostPrefix[] = "account: lost ";

// The one line that a clean run prints.
inline constexpr char kPlayedLine[] = "played";

// A repeated script grows if it adds this much in each of two equal stretches,
// or this many threads, and one for each core.
inline constexpr long kMostGrowthKib = 2048;
inline constexpr long kMostAddedThreads = 16;

}  // namespace clguard::scripts

#endif  // CLGUARD_LAYER_TOOLS_SCRIPTS_PROTOCOL_H_
