#include "layer/tools/scenarios/catalog.h"

#include "layer/tools/scenarios/protocol.h"

namespace clguard::scenarios {
namespace {

using enum Group;
using enum Standing;

// Sections go by title, because their numbers change between revisions.
constexpr char kPartitioning[] = "Partitioning a Device";
constexpr char kContexts[] = "Contexts";
constexpr char kQueues[] = "Command-Queues";
constexpr char kTransfers[] = "Reading, Writing and Copying Buffer Objects";
constexpr char kMemory[] = "Retaining and Releasing Memory Objects";
constexpr char kUnmapping[] = "Unmapping Mapped Memory Objects";
constexpr char kSvm[] = "Shared Virtual Memory";
constexpr char kSamplers[] = "Creating Sampler Objects";
constexpr char kPrograms[] = "Retaining and Releasing Program Objects";
constexpr char kBuilding[] = "Building Program Executables";
constexpr char kKernels[] = "Creating Kernel Objects";
constexpr char kArguments[] = "Setting Kernel Arguments";
constexpr char kExecuting[] = "Executing Kernels";
constexpr char kEvents[] = "Creating, Waiting for, and Releasing Event Objects";
constexpr char kFlush[] = "Flush and Finish";
constexpr char kValid[] = "Glossary: Valid Object";
constexpr char kThreads[] = "Multiple Host Threads";
constexpr char kGlobals[] = "Global Constructors and Destructors";
constexpr char kExecution[] = "Execution Model";
constexpr char kHostSide[] = "Host-Side and Device-Side Commands";
constexpr char kBuffers[] = "Creating Buffer Objects";
constexpr char kFilling[] = "Filling Buffer Objects";
constexpr char kMapping[] = "Mapping Buffer Objects";
constexpr char kMigrating[] = "Migrating Memory Objects";
constexpr char kEventObjects[] = "Event Objects";
constexpr char kMarkers[] = "Markers, Barriers and Waiting for Events";
constexpr char kOutOfOrder[] =
    "Out-of-Order Execution of Kernels and Memory Object Commands";
constexpr char kProfiling[] =
    "Profiling Operations on Memory Objects and Kernels";
constexpr char kLinking[] = "Separate Compilation and Linking of Programs";
constexpr char kCounting[] = "Glossary: Reference Count";

constexpr char kBare[] = "clguard-scenario-bare";
constexpr char kEarly[] = "clguard-scenario-early";
#ifndef _WIN32
constexpr char kNoPie[] = "clguard-scenario-no-pie";
#endif

constexpr Scenario kCatalog[] = {
    {"children-keep-context",
     "A released context lives while its queue, kernels and buffer do",
     kLifetime, kRequired, kContexts, "kept"},
    {"kernel-keeps-program", "A released program lives while its kernels do",
     kLifetime, kRequired, kPrograms, "kept"},
    {"sub-buffer-keeps-buffer",
     "A released buffer lives while its sub-buffer does", kLifetime, kRequired,
     kMemory, "kept"},
    {"queue-keeps-sub-device",
     "A released sub-device lives while a context and a queue use it",
     kLifetime, kRequired, kPartitioning, "kept"},
    {"sub-device-goes-with-queue",
     "A released sub-device is deleted safely when its queue and context are",
     kLifetime, kRequired, kPartitioning, "kept"},
    {"release-flushes-queue", "A queue's last release flushes it", kLifetime,
     kRequired, kQueues, "flushed"},
    {"release-flushes-retained-queue",
     "A release that is not a queue's last flushes it too", kLifetime,
     kRequired, kQueues, "flushed"},
    {"destructor-callback-runs-once",
     "A buffer's destructor callback runs once, after the last release",
     kLifetime, kRequired, kMemory, "destroyed"},
    {"kernel-does-not-keep-argument",
     "A released buffer is deleted although a kernel argument names it",
     kLifetime, kRequired, kArguments, "destroyed"},
    {"buffer-destructor-order",
     "A buffer's destructor callbacks run in reverse order", kLifetime,
     kRequired, kMemory, "destroyed"},
    {"context-destructor-order",
     "A context's destructor callbacks run in reverse order", kLifetime,
     kRequired, kContexts, "destroyed"},
    {"root-device-is-not-counted",
     "Retaining and releasing a root device does nothing", kLifetime, kRequired,
     kPartitioning, "kept"},
    {"command-keeps-buffer", "A released buffer outlives its commands",
     kLifetime, kRequired, kMemory, "kept"},
    {"command-keeps-kernel", "A released kernel outlives its commands",
     kLifetime, kRequired, kKernels, "kept"},
    {"command-keeps-queue", "A released queue outlives its commands", kLifetime,
     kRequired, kQueues, "kept"},
    {"command-keeps-event",
     "A released event outlives its command and calls back", kLifetime,
     kRequired, kEvents, "kept"},
    {"object-cycles-do-not-grow",
     "Memory and threads are steady over 10,000 buffers, kernels, programs and "
     "events",
     kLifetime, kRequired, kMemory, "steady"},
    {"queue-cycles-do-not-grow",
     "Memory and threads are steady over 10,000 queues", kLifetime, kRequired,
     kQueues, "steady"},

    {"pending-callback",
     "Returns from main with a kernel in flight that has a callback", kExit,
     kImplementationDefined, kFlush, "callback ran"},
    {"pending-callback-unflushed",
     "Returns from main with a kernel and its callback not yet flushed", kExit,
     kImplementationDefined, kFlush, "callback ran"},
    {"pending-callback-released-queue",
     "Releases everything and returns with a kernel and its callback in flight",
     kExit, kImplementationDefined, kQueues, "callback ran"},
#ifndef _WIN32
    {"pending-file-output",
     "Returns from main while a kernel fills a mapped file", kExit,
     kImplementationDefined, kFlush, "file written"},
    {"pending-file-output-released-queue",
     "Releases the queue and returns while a kernel fills a mapped file", kExit,
     kImplementationDefined, kQueues, "file written"},
#endif
    {"compiling-first-launch",
     "Exits while the driver compiles its first launch", kExit,
     kImplementationDefined, kFlush, ""},
    {"compiling-backlog",
     "Exits while the driver compiles a backlog of launches", kExit,
     kImplementationDefined, kFlush, ""},
    {"exit-on-second-thread",
     "Calls exit() on a second thread while the first keeps enqueueing", kExit,
     kImplementationDefined, kThreads, ""},
    {"thread-still-enqueueing", "Exits while a detached thread enqueues", kExit,
     kImplementationDefined, kThreads, ""},
    {"thread-still-building", "Exits while a detached thread builds programs",
     kExit, kImplementationDefined, kThreads, ""},
    {"static-releases", "A static destructor releases its objects", kExit,
     kImplementationDefined, kGlobals, "released"},
    {"static-finishes",
     "A static destructor launches a kernel and finishes the queue", kExit,
     kImplementationDefined, kGlobals, "finished"},
    {"static-reads", "A static destructor reads a buffer", kExit,
     kImplementationDefined, kGlobals, "read"},
    {"static-builds", "A static destructor builds a program", kExit,
     kImplementationDefined, kGlobals, "built"},
    {"static-launches-first",
     "A static destructor makes the first launch, which needs the compiler",
     kExit, kImplementationDefined, kGlobals, "finished"},
    {"library-releases", "A shared library's destructor releases its objects",
     kExit, kImplementationDefined, kGlobals, "released"},
#ifdef _WIN32  // There, the driver's threads are dead by then.
// Each in a DLL that is detached after the driver, and in one that is before.
#define CLGUARD_DLL_ROW(order, name, does)                           \
  Scenario {                                                         \
    order "-dll-" name, "A " order " DLL's destructor " does, kExit, \
        kImplementationDefined, kGlobals, "released", 0, "",         \
        "clguard-scenario-dlls"                                      \
  }
#define CLGUARD_DLL_ROWS(name, does) \
  CLGUARD_DLL_ROW("linked", name, does), CLGUARD_DLL_ROW("loaded", name, does)
    CLGUARD_DLL_ROWS("releases", "releases its objects"),
    CLGUARD_DLL_ROWS("queries", "asks about its objects"),
    CLGUARD_DLL_ROWS("finishes", "flushes and finishes an idle queue"),
    CLGUARD_DLL_ROWS("waits", "waits for a command that has ended"),
    CLGUARD_DLL_ROWS("unmaps", "unmaps a buffer"),
    CLGUARD_DLL_ROWS("finishes-work", "finishes a queue with work in flight"),
    CLGUARD_DLL_ROWS("waits-for-work", "waits for a command in flight"),
    CLGUARD_DLL_ROWS("unmaps-and-finishes", "unmaps, and finishes the queue"),
    CLGUARD_DLL_ROWS("reads", "makes a blocking read, which may fail"),
    CLGUARD_DLL_ROWS("joins-worker", "joins a thread that uses OpenCL"),
#else
    {"library-finishes",
     "A shared library's destructor launches a kernel and finishes the queue",
     kExit, kImplementationDefined, kGlobals, "finished"},
    {"library-reads", "A shared library's destructor reads a buffer", kExit,
     kImplementationDefined, kGlobals, "read"},
    {"library-builds", "A shared library's destructor builds a program", kExit,
     kImplementationDefined, kGlobals, "built"},
    {"plugin-releases", "A plugin's finalizer releases its objects", kExit,
     kImplementationDefined, kGlobals, "released"},
    {"plugin-finishes",
     "A plugin's finalizer launches a kernel and finishes the queue", kExit,
     kImplementationDefined, kGlobals, "finished"},
    {"plugin-reads", "A plugin's finalizer reads a buffer", kExit,
     kImplementationDefined, kGlobals, "read"},
    {"plugin-builds", "A plugin's finalizer builds a program", kExit,
     kImplementationDefined, kGlobals, "built"},
    {"plugin-static-builds", "A plugin's static destructor builds a program",
     kExit, kImplementationDefined, kGlobals, "built"},
#endif
    {"unload-plugin", "Unloads a plugin that has an event callback pending",
     kExit, kProgramIsWrong, kEvents, "callback ran"},
    {"unload-plugin-and-loader",
     "Unloads a plugin that has a callback pending, in a host that does not "
     "link OpenCL",
     kExit, kProgramIsWrong, kEvents, "callback ran", 0, "", kBare},
    {"runtime-plugin-exits",
     "A plugin starts OpenCL in a global constructor and has work running at "
     "exit",
     kExit, kImplementationDefined, kGlobals, "callback ran", 0, "", kBare},
    {"runtime-plugin-unloads",
     "A plugin starts OpenCL in a global constructor and has work running at "
     "unload",
     kExit, kImplementationDefined, kGlobals, "callback ran"},
    {"runtime-plugin-unloads-loader",
     "A plugin has work running at unload, and takes the OpenCL loader with it",
     kExit, kImplementationDefined, kGlobals, "callback ran", 0, "", kBare},
    {"runtime-starts-before-main",
     "A linked library starts OpenCL before main and has work running at exit",
     kExit, kImplementationDefined, kGlobals, "callback ran", 0, "", kEarly},
    {"event-callback-uses-static",
     "Exits with an event callback pending that uses a static object", kExit,
     kProgramIsWrong, kEvents, "callback ran"},
    {"destructor-callback-uses-static",
     "Exits with a destructor callback pending that uses a static object",
     kExit, kProgramIsWrong, kMemory, "callback ran"},
    {"read-into-static",
     "Exits with a non-blocking read pending into a static array", kExit,
     kProgramIsWrong, kTransfers, "read landed"},
    {"destructor-frees-svm", "A destructor frees SVM that a kernel is using",
     kExit, kProgramIsWrong, kSvm, "freed"},
    {"destructor-waits-for-unset-event",
     "A destructor waits for work gated by a user event that nobody sets",
     kExit, kProgramIsWrong, kEvents, "finished", 0, "unset-user-event"},
    {"destructor-waits-for-released-event",
     "A destructor waits for work gated by a user event that was released "
     "unset",
     kExit, kProgramIsWrong, kEvents, "finished", 0, "unset-user-event"},
    {"destructor-releases-unset-event",
     "A destructor releases an unset user event and the queue that it gates",
     kExit, kProgramIsWrong, kEvents, "released", 0, "unset-user-event"},
#ifndef _WIN32
    {"forked-child-exits", "Forks, and the child calls exit()", kExit,
     kImplementationDefined, kGlobals, "child exited"},
    {"forked-child-finishes-queue",
     "Forks with a kernel in flight, and the child's exit() runs a destructor "
     "that waits for it",
     kExit, kImplementationDefined, kGlobals,
     "released\nchild exited\nreleased"},
    {"forked-child-runs-destructor",
     "Forks, and the child's exit() runs a destructor that releases objects",
     kExit, kImplementationDefined, kGlobals,
     "released\nchild exited\nreleased"},
#endif

    {"double-release-buffer", "Releases a buffer twice", kHandles,
     kProgramIsWrong, kMemory, "went on", 0, "double-release"},
    {"double-release-kernel", "Releases a kernel twice", kHandles,
     kProgramIsWrong, kKernels, "went on", 0, "double-release"},
    {"double-release-program", "Releases a program twice", kHandles,
     kProgramIsWrong, kPrograms, "went on", 0, "double-release"},
    {"double-release-event", "Releases an event twice", kHandles,
     kProgramIsWrong, kEvents, "went on", 0, "double-release"},
    {"double-release-queue", "Releases a queue twice", kHandles,
     kProgramIsWrong, kQueues, "went on", 0, "double-release"},
    {"double-release-context", "Releases a context twice", kHandles,
     kProgramIsWrong, kContexts, "went on", 0, "double-release"},
    {"double-release-sampler", "Releases a sampler twice", kHandles,
     kProgramIsWrong, kSamplers, "went on", 0, "double-release"},
    {"double-release-sub-device", "Releases a sub-device twice", kHandles,
     kProgramIsWrong, kPartitioning, "went on", 0, "double-release"},
    {"double-release-used-context",
     "Releases a context twice while its children live", kHandles,
     kProgramIsWrong, kContexts, "went on", 0, "double-release"},
    {"launch-with-released-buffer",
     "Releases a buffer that is bound to a kernel, then launches", kHandles,
     kProgramIsWrong, kArguments, "went on", 0, "use-after-release"},
    {"dead-buffer-as-argument", "Passes a released buffer as a kernel argument",
     kHandles, kProgramIsWrong, kValid, "went on", 0, "use-after-release"},
    {"enqueue-on-released-queue", "Enqueues on a released queue", kHandles,
     kProgramIsWrong, kValid, "went on", 0, "use-after-release"},
    {"finalizer-finishes-released-queue",
     "Finishes a released queue from an exit handler", kHandles,
     kProgramIsWrong, kValid, "went on", 0, "use-after-release"},
    {"stale-buffer",
     "Releases a buffer again after a new one may have taken its address",
     kHandles, kProgramIsWrong, kMemory, "went on", 0, "double-release"},
    {"stale-kernel",
     "Releases a kernel again after a new one may have taken its address",
     kHandles, kProgramIsWrong, kKernels, "went on", 0, "double-release"},
    {"stale-event",
     "Releases an event again after a new one may have taken its address",
     kHandles, kProgramIsWrong, kEvents, "went on", 0, "double-release"},
    {"release-queried-context", "Releases a context that a query returned",
     kHandles, kProgramIsWrong, kContexts, "went on", 0, "double-release"},
    {"release-queried-queue", "Releases a queue that a query returned",
     kHandles, kProgramIsWrong, kQueues, "went on", 0, "use-after-release"},
    {"free-svm-under-kernel", "Frees SVM that a running kernel uses", kHandles,
     kProgramIsWrong, kSvm, "went on", 0, "free-in-use"},
    {"free-svm-under-unmap", "Frees SVM whose unmap is still queued", kHandles,
     kProgramIsWrong, kSvm, "went on", 0, "free-in-use"},
    {"finalizer-releases-root-device",
     "A finalizer thread releases a root device, even on OpenCL 1.1", kHandles,
     kImplementationDefined, kPartitioning, "went on"},
    {"release-context-with-error-callback",
     "Threads release a context that has an error callback, once too often",
     kHandles, kProgramIsWrong, kContexts, "went on", 0, "double-release"},

    {"source-freed", "Frees the source of a pending write", kHostMemory,
     kProgramIsWrong, kTransfers, "went on", 0, "free-in-use"},
    {"target-freed-small",
     "Frees the target of a pending read, and the block gets a new owner",
     kHostMemory, kProgramIsWrong, kTransfers, "went on", 0, "free-in-use"},
    {"target-freed-large",
     "Frees the target of a pending read, and its pages go", kHostMemory,
     kProgramIsWrong, kTransfers, "went on", 0, "free-in-use"},
    {"target-reallocated", "Grows the target of a pending read with realloc",
     kHostMemory, kProgramIsWrong, kTransfers, "went on", 0, "free-in-use"},
#ifndef _WIN32
    {"target-unmapped", "Unmaps the target of a pending read", kHostMemory,
     kProgramIsWrong, kTransfers, "went on", 0, "free-in-use"},
#endif
    {"rectangle-target-deleted",
     "Destroys a vector while a rectangle is read into its middle", kHostMemory,
     kProgramIsWrong, kTransfers, "went on", 0, "free-in-use"},
    {"image-source-freed", "Frees the source of a pending write to an image",
     kHostMemory, kProgramIsWrong, kTransfers, "went on", 0, "free-in-use"},
    {"svm-copy-source-freed", "Frees the source of a pending copy to SVM",
     kHostMemory, kProgramIsWrong, kSvm, "went on", 0, "free-in-use"},
    {"array-freed",
     "Frees a buffer's CL_MEM_USE_HOST_PTR array while a kernel uses it",
     kHostMemory, kProgramIsWrong, kMemory, "went on", 0, "free-in-use"},
    {"callback-data-freed",
     "Returns from main, which frees the data of a pending callback",
     kHostMemory, kProgramIsWrong, kEvents, "callback ran", 0, "free-in-use"},
    {"source-changed", "Changes the source of a pending write", kHostMemory,
     kProgramIsWrong, kTransfers, "went on"},
    {"source-is-local", "Writes from a local of a function that then returns",
     kHostMemory, kProgramIsWrong, kTransfers, "went on"},
    {"target-is-local", "Reads into a local of a function that then returns",
     kHostMemory, kProgramIsWrong, kTransfers, "went on"},

    {"reuses-memory-when-done",
     "Changes and frees host memory as soon as it learns, in six ways, that a "
     "transfer is done",
     kNeverWorse, kRequired, kTransfers, "computed"},
    {"tidy", "Computes and releases everything", kNeverWorse, kRequired,
     kExecuting, "computed"},
    {"release-nothing", "Computes and releases nothing", kNeverWorse,
     kImplementationDefined, kGlobals, "computed"},
    {"plugin-static-releases",
     "A plugin's static destructor releases its objects", kNeverWorse,
     kImplementationDefined, kGlobals, "released"},
#ifndef _WIN32
    {"plugin-static-finishes",
     "A plugin's static destructor launches a kernel and finishes the queue",
     kNeverWorse, kImplementationDefined, kGlobals, "finished"},
#endif
    {"destructor-joins-worker",
     "A destructor joins a worker that still makes OpenCL calls", kNeverWorse,
     kImplementationDefined, kGlobals, "joined"},
    {"destructor-joins-worker-with-timeout",
     "A destructor gives such a worker a limited time to stop", kNeverWorse,
     kImplementationDefined, kGlobals, "joined"},
    {"destructor-sets-user-event",
     "A destructor completes a user event and waits for the gated work",
     kNeverWorse, kImplementationDefined, kGlobals, "gated work ran"},
    {"worker-sets-user-event",
     "During exit a worker completes a user event and waits for the gated work",
     kNeverWorse, kImplementationDefined, kGlobals, "gated work ran"},
    {"finalizer-thread-releases",
     "A finalizer thread releases buffers during exit", kNeverWorse,
     kImplementationDefined, kGlobals, "released"},
    {"profiler-reads-events",
     "A profiler's destructor reads the times of events that it kept",
     kNeverWorse, kImplementationDefined, kGlobals, "profiled"},
    {"abandon-a-minute", "Abandons a minute of work on purpose", kNeverWorse,
     kImplementationDefined, kFlush, "abandoned", 0, "unfinished-work"},
    {"worker-blocked-for-ever",
     "Exits while a worker waits for a user event that nobody sets",
     kNeverWorse, kImplementationDefined, kEvents, "abandoned", 0,
     "unset-user-event"},
    {"read-into-freed-memory",
     "Exits with a read pending whose target is already freed", kNeverWorse,
     kProgramIsWrong, kTransfers, "abandoned", 0, "unfinished-work"},
    {"exit-in-callback", "Calls exit() inside an event callback", kNeverWorse,
     kProgramIsWrong, kEvents, "exiting", 3},
#ifndef _WIN32
    {"exit-in-signal-handler",
     "Calls exit() in a signal handler during clFinish", kNeverWorse,
     kImplementationDefined, kThreads, "exiting", 4},
#endif
    {"exit-in-library-constructor",
     "Calls exit() inside a library's constructor", kNeverWorse,
     kImplementationDefined, kGlobals, "exiting", 5},
#ifndef _WIN32
    {"exit-in-exit-handler", "Calls exit() inside an exit handler", kNeverWorse,
     kImplementationDefined, kGlobals, "exiting\nreleased", 6},
    {"quick-exit", "Ends with quick_exit()", kNeverWorse,
     kImplementationDefined, kGlobals, "released", 7},
    {"main-thread-ends-first",
     "main ends with pthread_exit() and another thread goes on with OpenCL",
     kNeverWorse, kImplementationDefined, kThreads, "released"},
    {"no-pie", "Is not position-independent", kNeverWorse,
     kImplementationDefined, kGlobals, "released", 0, "", kNoPie},
#endif
    {"libraries-come-and-go",
     "Another thread loads and unloads a library during start-up and exit",
     kNeverWorse, kImplementationDefined, kThreads, "joined"},
    {"reopen-loader", "Opens the OpenCL loader, closes it and opens it again",
     kNeverWorse, kImplementationDefined, kGlobals, "listed", 0, "", kBare},
    {"reload-plugin",
     "Loads, uses and unloads a plugin, and the OpenCL loader with it, three "
     "times",
     kNeverWorse, kImplementationDefined, kGlobals, "computed", 0, "", kBare},
    {"first-call-in-exit-handler",
     "Makes its first OpenCL call in an exit handler", kNeverWorse,
     kImplementationDefined, kGlobals, "computed"},
    {"first-call-in-destructor",
     "Makes its first OpenCL call in a static destructor", kNeverWorse,
     kImplementationDefined, kGlobals, "computed"},
#ifndef _WIN32
    {"first-call-in-library-destructor",
     "Makes its first OpenCL call in a shared library's destructor",
     kNeverWorse, kImplementationDefined, kGlobals, "computed"},
    {"starts-subprocesses", "Starts subprocesses while kernels run",
     kNeverWorse, kImplementationDefined, kThreads, "computed"},
    {"forked-worker-computes",
     "Lists the platforms, then forks a worker that computes", kNeverWorse,
     kImplementationDefined, kThreads, "computed"},
#endif
    {"callback-calls-opencl", "At exit a callback makes OpenCL calls",
     kNeverWorse, kImplementationDefined, kEvents, "callback ran"},
    {"callback-enqueues-chain",
     "At exit a callback enqueues a chain of kernels and callbacks",
     kNeverWorse, kImplementationDefined, kEvents, "callback ran"},
    {"callback-takes-held-lock",
     "At exit a callback needs a lock that the exiting thread holds",
     kNeverWorse, kImplementationDefined, kEvents, "callback ran", 0,
     "unfinished-work"},
    {"buffer-still-mapped",
     "Exits with a buffer mapped, which a destructor reads", kNeverWorse,
     kImplementationDefined, kUnmapping, "read"},
    {"build-still-running",
     "Exits while an asynchronous build runs, which a destructor waits for",
     kNeverWorse, kImplementationDefined, kBuilding, "built"},

    {"exit-under-load",
     "One of four threads exits at a random moment while three use OpenCL",
     kStress, kImplementationDefined, kThreads, "released"},

    {"commands-wait-for-user-event",
     "No command runs before the user event in its wait list is set", kOrdering,
     kRequired, kExecution, kKeptLine},
    {"commands-wait-for-whole-list",
     "A command waits for every event in its list, wherever that stands",
     kOrdering, kRequired, kExecution, kKeptLine},
    {"commands-wait-for-other-commands",
     "A command waits for the commands in its list, on any queue, and sees "
     "their data",
     kOrdering, kRequired, kExecution, kKeptLine},
    {"in-order-queue-keeps-order",
     "On an in-order queue no command overtakes the one before it", kOrdering,
     kRequired, kOutOfOrder, kKeptLine},
    {"long-backlog-keeps-order",
     "3,000 commands behind a user event each run once, in order", kOrdering,
     kRequired, kOutOfOrder, kKeptLine},
    {"barrier-holds-later-commands",
     "On an out-of-order queue no command overtakes a barrier", kOrdering,
     kRequired, kMarkers, kKeptLine},
    {"barrier-holds-later-markers",
     "No marker or barrier overtakes a barrier, although it has a wait list",
     kOrdering, kRequired, kMarkers, kKeptLine},
    {"enqueued-wait-holds-later-commands",
     "On an out-of-order queue no command overtakes clEnqueueWaitForEvents",
     kOrdering, kRequired, kMarkers, kKeptLine},
    {"marker-waits-for-earlier-commands",
     "A marker or barrier with no list ends after every earlier command",
     kOrdering, kRequired, kMarkers, kKeptLine},
    {"blocking-reads-wait",
     "A blocking read or map returns after its command, with the data",
     kOrdering, kRequired, kTransfers, kKeptLine},
    {"blocking-writes-wait", "A blocking write returns after its command",
     kOrdering, kRequired, kTransfers, kKeptLine},
    {"finish-waits-for-every-command",
     "clFinish returns after every command of its queue", kOrdering, kRequired,
     kFlush, kKeptLine},
    {"wait-waits-for-every-event",
     "clWaitForEvents flushes, and returns after every event in its list",
     kOrdering, kRequired, kEvents, kKeptLine},
    {"every-waiter-is-woken",
     "One event frees all the commands and threads that wait for it", kOrdering,
     kRequired, kEvents, kKeptLine},

    {"results-are-there-after-waits",
     "Each command has given the right data at each of six ways to learn of "
     "its end",
     kVisibility, kRequired, kHostSide, kKeptLine},
    {"long-commands-end-before-waits",
     "Large transfers and a slow kernel have ended at each way to learn of it",
     kVisibility, kRequired, kHostSide, kKeptLine},
    {"results-are-there-after-polling",
     "The data is there when a query gives CL_COMPLETE, as most programs "
     "assume",
     kVisibility, kImplementationDefined, kEvents, kKeptLine},
    {"parameters-are-taken-at-enqueue",
     "A command keeps the arguments, sizes and pattern that it was enqueued "
     "with",
     kVisibility, kRequired, kExecution, kKeptLine},
    {"kernels-keep-their-own-arguments",
     "Arguments are copied, last, and belong to one kernel or clone",
     kVisibility, kRequired, kArguments, kKeptLine},
    {"host-data-is-copied-in-time",
     "CL_MEM_COPY_HOST_PTR and blocking writes are done with the source when "
     "they return",
     kVisibility, kRequired, kTransfers, kKeptLine},
    {"maps-show-and-keep-data",
     "A map shows the latest data and keeps what is written, for each flag and "
     "kind of memory",
     kVisibility, kRequired, kMapping, kKeptLine},
    {"maps-and-kernels-see-each-other",
     "A kernel sees what was written through a map, and the other way round",
     kVisibility, kRequired, kUnmapping, kKeptLine},
    {"several-maps-are-kept-apart",
     "Each map of one object lasts until its own unmap", kVisibility, kRequired,
     kUnmapping, kKeptLine},
    {"map-count-follows-maps",
     "CL_MEM_MAP_COUNT, which is meant for debugging, counts the open maps",
     kVisibility, kImplementationDefined, kUnmapping, kKeptLine},
    {"sub-buffer-shares-its-parents-data",
     "A buffer and its sub-buffers see each other's writes", kVisibility,
     kRequired, kBuffers, kKeptLine},
    {"migration-keeps-data",
     "A migration to the host or the device keeps the data", kVisibility,
     kRequired, kMigrating, kKeptLine},
    {"fills-repeat-their-pattern",
     "A fill repeats a pattern of any size, from its offset on", kVisibility,
     kRequired, kFilling, kKeptLine},

    {"events-describe-their-commands",
     "An event has its command's type, queue and context", kStatuses, kRequired,
     kEvents, kKeptLine},
    {"statuses-only-advance",
     "A flushed command goes from CL_QUEUED to CL_COMPLETE, and never back",
     kStatuses, kRequired, kEventObjects, kKeptLine},
    {"blocking-calls-flush", "A blocking call flushes its queue", kStatuses,
     kRequired, kFlush, kKeptLine},
    {"user-event-is-set-once",
     "A user event starts as CL_SUBMITTED, and takes one final status",
     kStatuses, kRequired, kEvents, kKeptLine},
    {"callbacks-come-once-when-due",
     "Each callback of a command comes once, not early, with its event and "
     "status",
     kStatuses, kRequired, kEvents, kKeptLine},
    {"user-event-calls-back",
     "Each callback of a user event comes once, not early, with its status",
     kStatuses, kRequired, kEvents, kKeptLine},
    {"late-callbacks-still-come",
     "A callback comes although its event was complete when it was set",
     kStatuses, kRequired, kEvents, kKeptLine},
    {"racing-callbacks-come-once",
     "A callback that is set while its command ends comes once", kStatuses,
     kRequired, kEvents, kKeptLine},
    {"callbacks-may-enqueue",
     "A callback may query its event, enqueue, flush and set a user event",
     kStatuses, kRequired, kEvents, kKeptLine},
    {"profiling-follows-the-command",
     "Profiling times exist only for a command that has ended, and are in "
     "order",
     kStatuses, kRequired, kProfiling, kKeptLine},
    {"build-callbacks-come-once",
     "A build calls back once, when its outcome can be seen", kStatuses,
     kRequired, kBuilding, kKeptLine},
    {"link-callbacks-come-once",
     "A compile and a link each call back once, when the outcome can be seen",
     kStatuses, kRequired, kLinking, kKeptLine},

    {"failed-event-ends-its-commands",
     "A user event that is set to an error ends the commands that wait for it",
     kFailures, kRequired, kEvents, kKeptLine},
    {"failure-passes-down-wait-lists",
     "A command does not run after one in its wait list has failed", kFailures,
     kImplementationDefined, kExecution, kKeptLine},
    {"failed-event-stays-failed",
     "A command does not run if its wait list held a failed event from the "
     "start",
     kFailures, kImplementationDefined, kExecution, kKeptLine},
    {"failed-commands-call-back",
     "A failed command or user event calls back once, with an error", kFailures,
     kRequired, kEvents, kKeptLine},
    {"failed-event-fails-waits",
     "clWaitForEvents gives an error if any of its events has failed",
     kFailures, kRequired, kEvents, kKeptLine},
    {"failed-event-fails-blocking-calls",
     "A blocking call gives an error if an event in its wait list has failed",
     kFailures, kRequired, kTransfers, kKeptLine},
    {"refused-commands-leave-nothing",
     "A command with an event of another context is refused, does not run and "
     "keeps no object",
     kFailures, kRequired, kTransfers, kKeptLine},

    {"retains-and-releases-are-counted",
     "Each kind of object counts its references, and goes with the last",
     kOwnership, kRequired, kCounting, kKeptLine},
    {"queries-do-not-retain",
     "A query gives the right object, and no reference to it", kOwnership,
     kRequired, kCounting, kKeptLine},
    {"every-memory-object-calls-back",
     "Destructor callbacks of each kind of memory come once, in reverse order",
     kOwnership, kRequired, kMemory, kKeptLine},
    {"buffer-goes-with-last-sub-buffer",
     "A released buffer is deleted after its last sub-buffer, and not before",
     kOwnership, kRequired, kMemory, kKeptLine},
    {"buffer-goes-with-last-image",
     "A released buffer is deleted after the last image that is made from it",
     kOwnership, kImplementationDefined, kMemory, kKeptLine},
    {"context-goes-with-last-child",
     "A released context is deleted after its last object of each kind, and "
     "not before",
     kOwnership, kRequired, kContexts, kKeptLine},
    {"commands-let-go-of-their-objects",
     "A command that has ended keeps no object alive", kOwnership, kRequired,
     kMemory, kKeptLine},
    {"commands-keep-their-objects",
     "No command's memory is deleted before it has run", kOwnership, kRequired,
     kMemory, kKeptLine},
    {"command-keeps-image-and-sampler",
     "A released image and sampler outlive the kernel that uses them",
     kOwnership, kRequired, kSamplers, kKeptLine},
    {"waiting-command-keeps-event",
     "A released event still holds back the commands that wait for it",
     kOwnership, kRequired, kEvents, kKeptLine},
    {"kernel-keeps-program-built",
     "A program can be built again when its last kernel has gone, and not "
     "before",
     kOwnership, kRequired, kBuilding, kKeptLine},

    {"objects-leave-nothing-behind",
     "Memory, threads and files are steady as each kind of object comes and "
     "goes",
     kGrowth, kRequired, kCounting, kKeptLine},
    {"used-objects-leave-nothing-behind",
     "Nothing grows as objects that a command has used come and go", kGrowth,
     kRequired, kMemory, kKeptLine},
    {"commands-leave-nothing-behind",
     "Nothing grows over many commands of each kind", kGrowth, kRequired,
     kExecution, kKeptLine},
    {"events-leave-nothing-behind",
     "Nothing grows over many events, wait lists, callbacks and waits", kGrowth,
     kRequired, kEvents, kKeptLine},
    {"builds-leave-nothing-behind",
     "Nothing grows over many programs that are built, and their kernels",
     kGrowth, kRequired, kPrograms, kKeptLine},
};

}  // namespace

std::span<const Scenario> Catalog() { return kCatalog; }

const Scenario* FindScenario(std::string_view name) {
  for (const Scenario& scenario : kCatalog) {
    if (scenario.name == name) return &scenario;
  }
  return nullptr;
}

std::string_view Name(Group group) {
  constexpr std::string_view kNames[] = {
      "lifetime", "exit",        "handles",   "never-worse",
      "stress",   "host-memory", "ordering",  "visibility",
      "statuses", "failures",    "ownership", "growth"};
  return kNames[static_cast<int>(group)];
}

std::string_view Name(Standing standing) {
  constexpr std::string_view kNames[] = {"required", "implementation-defined",
                                         "program-is-wrong"};
  return kNames[static_cast<int>(standing)];
}

}  // namespace clguard::scenarios
