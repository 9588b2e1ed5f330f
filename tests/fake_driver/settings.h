// How to set up the fake driver. It reads these variables once, when loaded,
// and aborts on a value that it does not know.
//
//   FAKECL_VERSION=1.1|1.2|2.0|3.0  The version to pose as. Default 3.0.
//   FAKECL_NAME=TEXT           The first vendor's name, to pose as a real one.
//   FAKECL_TABLE=nulls|short   What lies in the dispatch table past that
//                              version's last slot: nulls (default), or
//                              whatever follows a table that ends there.
//   FAKECL_REUSE=kind|any|pool|never  An object lies some way into a heap
//                              block, of one size for its handle type (default)
//                              or for all. With "pool" the driver keeps the
//                              blocks and uses them again; with "never" it only
//                              keeps them.
//   FAKECL_COMPILER=FILE       A library to open as the compiler; "built-in"
//                              for the one that the driver has the name of.
//   FAKECL_COMPILER_AT=load|build|launch  When. A worker does it at a launch.
//   FAKECL_TEARDOWN_MS=N       How long a healthy teardown takes.
//   FAKECL_MEMORY=BYTES        Device memory. Allocations beyond it fail.
//   FAKECL_BUILD_MS=N          How long a build, compile or link takes.
//   FAKECL_CALLBACK_MS=N       How late a callback on its own thread comes.
//   FAKECL_DESTROY_MS=N        How long an object's end waits, after its
//                              destructor callbacks, for a thread to compute.
//   FAKECL_FIRST_WAIT_MS=N     How late the first blocking call returns.
//   FAKECL_TIDY_MS=N           How long a thread computes under the driver's
//                              lock after each blocking call.
//   FAKECL_LAUNCH_MS=N         How long a worker compiles at a kernel's first
//                              launch. Exit during either compile aborts.
//   FAKECL_EXIT_MESSAGE=TEXT   The teardown prints this line to stdout.
//   FAKECL_EXIT_FILE=PATH      The teardown saves "kernels run: N" there.
//   FAKECL_QUIRK=A,B           Habits of real drivers; see Quirk.
//   FAKECL_BUG=A,B             Breaches of the specification; see Bug.
//   FAKECL_LOG=PATH            Appends a line for all that happens. The second
//                              vendor writes to PATH.second.
//
// The log's lines:
//
//   call NAME            an entry point was reached
//   error NAME CODE      and failed
//   create KIND ADDRESS  KIND is spelt as in clguard's reports
//   free KIND ADDRESS
//   destroyed KIND ADDRESS  after that, if it had destructor callbacks
//   submit COUNT         a flush started a batch of commands
//   run KERNEL           a kernel has finished
//   set user-event ADDRESS STATUS
//   exit PART            code-generator, compiler, runtime or library
//   left KIND ADDRESS    alive at teardown; KIND may also be "command"
//   abort MESSAGE
//
// The driver aborts, with a line on stderr that starts "fakecl: ", on a call
// after its teardown, a dead handle, a surplus release, SVM freed under a
// command, and a wait or an exit in a forked child that has lost its threads.
// Commands start only when flushed, and those unfinished at teardown are lost.
// Event callbacks run on a thread of their own, so clFinish does not cover
// them. A build with a callback runs on a worker. A call that fails, and a
// command that fails, go to the context's error callback.
//
// It compiles nothing. It reads each kernel's name and parameters, fails to
// build a source that has "#error" and to link one that has "undefined", and
// runs these kernels by name; any other does nothing:
//
//   fill(global int* out, int value)                   out[id] = value
//   slow_fill(global int* out, int value, int rounds)  after `rounds` ns
//   add_one(global int* data)                          ++data[id]

#ifndef TESTS_FAKE_DRIVER_SETTINGS_H_
#define TESTS_FAKE_DRIVER_SETTINGS_H_

#include <cstddef>
#include <cstdint>
#include <string>

namespace fakecl {

// In the environment, kEarlyFinish is spelt "early-finish".
enum class Quirk {
  kEager,                  // Commands start without a flush (PoCL).
  kEarlyFinish,            // clFinish skips flushed work (rusticl).
  kTotalCounts,            // Reference counts include the driver's own (PoCL).
  kNoArgInfo,              // clGetKernelArgInfo has no answers.
  kSameSubDevices,         // Each partition gives the same handles (NEO).
  kKernelKeepsArguments,   // A kernel holds the buffers that it names.
  kLateDestructors,        // They run on the callback thread (PoCL 7).
  kInlineBuilds,           // Build callbacks run inside the call (PoCL).
  kContextDropsSubDevice,  // A context does not hold its devices (PoCL 3.1).
  kHangAtExit,             // The teardown never returns.
  kBatches,                // Every 16th command flushes its queue (GPUs).
  kStatusFlushes,          // So does asking for a command's status (NEO).
  kDestructorsWait,        // A release with one waits for all work (NEO).
  kEventsKeepObjects,      // An event holds what its command used (rusticl).
  kCancelledWaitSucceeds,  // A blocking command that failed does not say
                           // (PoCL).
  kWindowClosesAtExit,     // Then releasing what is shared with GL aborts.
  kHangInRelease,          // Releasing a sampler never returns.
  kOneThread,   // A buffer's query aborts on any but the loading thread.
  kEarlyWrite,  // A blocking write only copies its source (Intel CPU).
  // A queue's last release and a free of SVM wait for the work, and abort on
  // one of the driver's own threads (AMD, NEO).
  kReleaseWaits,
  // A cancelled command ends ahead of earlier ones, and a marker after it waits
  // for none of those. clFinish waits until the queue is empty (PoCL).
  kFailsAhead,
  kDropsCallbacks,  // Those of an event that has failed never come (PoCL 3.1).
};

enum class Bug {
  kChildDoesNotKeepParent,
  kReleaseDoesNotFlush,
  kDestructorOrder,
  kDestructorTwice,
  kRootDeviceRelease,
  kFreesObjectUnderCommand,
  kLeaksMemory,   // 4 KiB with each object.
  kLeaksThreads,  // One with each context or queue, up to 256.
};

enum class Moment { kLoad, kBuild, kLaunch };

enum class Reuse { kKind, kAny, kPool, kNever };

struct Settings {
  static Settings FromEnvironment();

  bool Has(Quirk quirk) const { return quirks >> static_cast<int>(quirk) & 1; }
  bool Has(Bug bug) const { return bugs >> static_cast<int>(bug) & 1; }

  std::string name;
  std::string version;
  bool short_table = false;
  Reuse reuse = Reuse::kKind;
  size_t memory = 0;
  size_t build_ms = 0;
  size_t callback_ms = 0;
  size_t destroy_ms = 0;
  size_t first_wait_ms = 0;
  size_t tidy_ms = 0;
  size_t launch_ms = 0;
  size_t teardown_ms = 0;
  std::string compiler;
  Moment compiler_at = Moment::kBuild;
  std::string exit_message;
  std::string exit_file;
  std::string log;
  uint32_t quirks = 0;
  uint32_t bugs = 0;
};

// What differs between the two copies of the driver.
struct Vendor {
  const char* name;
  const char* icd_suffix;
  const char* log_suffix;
};
extern const Vendor kVendor;

}  // namespace fakecl

#endif  // TESTS_FAKE_DRIVER_SETTINGS_H_
