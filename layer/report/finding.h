// A finding: something wrong that the layer saw, and what it did about it.

#ifndef CLGUARD_LAYER_REPORT_FINDING_H_
#define CLGUARD_LAYER_REPORT_FINDING_H_

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "layer/report/stacks.h"
#include "layer/settings.h"

namespace clguard::report {

enum class FindingKind : std::uint8_t {
  kDoubleRelease,
  kUseAfterRelease,
  kWrongKind,
  kFreeInUse,
  kLeak,
  kUnsetUserEvent,
  kUnfinishedWork,
  kDroppedCallback,
  kLateCall,
  kWorkAtExit,
  kInvalidHandle,
  kSlowCall,
  kGrowth,
  kChangedInUse,
  kUseAfterFork,
  // In the order of kCheckNames.
  kUnorderedAccess,
  kUseWhileMapped,
  kHostOverrun,
  kBufferOverrun,
  kUninitialisedRead,
  kFailedCall,
  kMissingFlush,
  kDeadlock,
};

struct FindingKindInfo {
  std::string_view name;  // Stable: users' files and programs hold these.
  std::string_view remedy;
};

inline constexpr auto kFindingKinds = std::to_array<FindingKindInfo>({
    {"double-release",
     "Release once per create or retain; a handle from a query is not "
     "retained"},
    {"use-after-release", "Keep a reference until the last use"},
    {"wrong-kind", "Check the cast, or look for a stale handle"},
    {"free-in-use", "Wait for the commands that use the memory, then free it"},
    {"leak", "Release each object when the program is done with it"},
    {"unset-user-event",
     "Call clSetUserEventStatus on every path, with a negative status to "
     "cancel"},
    {"unfinished-work",
     "Call clFinish before exit, or raise CLGUARD_TIMEOUT if it needs longer"},
    {"dropped-callback",
     "Wait for a callback before its code or its data goes"},
    {"late-call",
     "Finish with OpenCL before main returns, or ship the layer with the "
     "program"},
    {"work-at-exit", "Call clFinish before exit"},
    {"invalid-handle",
     "Check the status of the call that was to give the handle"},
    {"slow-call", "Finish the work before exit begins"},
    {"growth", "Release each object when the program is done with it"},
    {"changed-in-use",
     "Wait for a non-blocking write before its source is changed"},
    {"use-after-fork",
     "Start workers with spawn instead of fork, or fork before the first "
     "OpenCL call"},
    {kCheckNames[0],
     "Put the earlier command's event in the later one's wait list"},
    {kCheckNames[1], "Unmap the memory before a command uses it"},
    {kCheckNames[2],
     "Sizes are in bytes: make the block and the transfer the same size"},
    {kCheckNames[3],
     "Have the kernel turn away work-items past the end, or make the buffer "
     "larger"},
    {kCheckNames[4],
     "Write or fill the memory first: only some drivers hand it out zeroed"},
    {kCheckNames[5], "Check the status of every call"},
    {kCheckNames[6], "Call clFlush on that queue first"},
    {kCheckNames[7], "Call clSetUserEventStatus before the wait"},
});

inline const FindingKindInfo& Info(FindingKind kind) {
  return kFindingKinds[static_cast<std::size_t>(kind)];
}

// In any letter case.
std::optional<FindingKind> ParseFindingKind(std::string_view name);

// What a finding's `made` stack shows.
enum class Origin : std::uint8_t { kMade, kEnqueued, kUsed };
inline const char* Name(Origin origin) {
  return std::array{"made", "enqueued",
                    "used"}[static_cast<std::size_t>(origin)];
}

// Reads: "<kind>: <call>: <object> <handle> <what>; <action>. <remedy>."
struct Finding {
  FindingKind kind;
  std::string_view call;  // Has static storage, like `object`.
  std::string_view object = "";
  const void* handle = nullptr;
  std::string_view what;
  std::string_view action;
  std::string_view remedy = "";  // If it can be more exact than the kind's.
  // Of a call that is judged after it has returned. Else the caller's is taken.
  StackId misused = kNoStack;
  // Tells apart findings of one kind at one place.
  std::int32_t variant = 0;
  StackId made = kNoStack;
  Origin made_means = Origin::kMade;
  bool always_shows_stacks = false;  // Without CLGUARD_STACKS too.
  StackId released = kNoStack;
  std::span<const StackId> retained = {};  // Where no release matched a retain.
  // False at exit and on drivers' threads, where the stack names no culprit.
  bool blames_caller = true;
  // A notice is logged and listed, but the program is not at fault.
  bool notice = false;
  std::uint64_t count = 1;
  std::uint64_t bytes = 0;
};

// Every occurrence of a finding at one call site, or with one stack if stacks
// are shown.
struct FindingGroup {
  FindingKind kind;
  std::string_view call;
  std::string_view object;
  std::string module;
  std::string message;
  bool notice;
  std::uint64_t count;
  std::uint64_t bytes;
  bool repeated;
  Origin made_means;
  std::vector<Frame> misused, made, released;
  std::vector<std::vector<Frame>> retained;
};

struct SuppressionLine {
  int number;
  std::string text;
};

// Logs the first finding of each group and counts the rest.
[[gnu::cold]] void Report(const Finding& finding);

// A message with its stacks, as it is logged.
std::string WithStacks(const FindingGroup& group);
// What Report would log for a leak, which this does not count. Nothing if it is
// suppressed.
std::optional<std::string> Describe(const Finding& leak);

// Logs how often each repeated finding happened.
void LogRepeats();

std::vector<FindingGroup> Groups();
// Without notices and suppressed findings.
std::uint64_t FindingCount(std::optional<FindingKind> kind = std::nullopt);
std::uint64_t SuppressedCount();
std::vector<SuppressionLine> UnusedSuppressions();

// A forked child answers only for its own findings.
void ForgetFindings();

using Listener = void (*)(const char* kind, const char* message, void* data);
void SetListener(Listener listener, void* data);

// Reads the file that the settings name, and warns about its bad lines.
void LoadSuppressions();

}  // namespace clguard::report

#endif  // CLGUARD_LAYER_REPORT_FINDING_H_
