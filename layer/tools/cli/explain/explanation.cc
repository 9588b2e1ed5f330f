#include "layer/tools/cli/explain/explanation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "layer/report/error_names.h"
#include "layer/tools/cli/explain/places.h"

namespace clguard::tools::explain {
namespace {

using absl::StrAppend;
using absl::StrCat;
using absl::StrFormat;
using journal::Activity;
using journal::OpenCall;
using journal::Stage;
using report::ErrorName;
using Lines = std::vector<std::string>;

// Of threads, commands and sites in a verdict, and in the evidence.
constexpr std::size_t kMostInVerdict = 3;
constexpr std::size_t kMostInEvidence = 8;

std::string Counted(std::uint64_t count, const std::string& noun) {
  std::string digits = StrCat(count);
  for (std::size_t at = digits.size(); at > 3;) digits.insert(at -= 3, ",");
  return StrCat(digits, " ", noun, count == 1 ? "" : "s");
}

std::string Seconds(std::uint64_t milliseconds) {
  return StrFormat("%.*f s", milliseconds < 10'000 ? 1 : 0,
                   static_cast<double>(milliseconds) / 1000);
}

struct Bytes {
  explicit Bytes(std::uint64_t count) {
    constexpr std::array kUnits = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    auto value = static_cast<double>(count);
    std::size_t step = 0;
    for (; value >= 1024 && step + 1 < kUnits.size(); ++step) value /= 1024;
    // Rounded down, so that nearly all does not read as all.
    number = StrFormat("%g", std::floor(value * 10) / 10);
    unit = kUnits[step];
  }

  std::string Text() const { return StrCat(number, " ", unit); }
  std::string Beside(const Bytes& other) const {
    return unit == other.unit ? number : Text();
  }

  std::string number;
  std::string unit;
};

// The word for a command, from its call's name.
std::string CommandNoun(const std::string& call) {
  for (const auto& [part, noun] : {std::pair{"Read", "read"},
                                   {"Write", "write"},
                                   {"Unmap", "unmap"},
                                   {"Map", "map"},
                                   {"Copy", "copy"},
                                   {"Memcpy", "copy"}}) {
    if (absl::StrContains(call, part)) return noun;
  }
  return "command";
}

class Explainer {
 public:
  Explainer(const Snapshot& snapshot, const Request& request)
      : snapshot_(snapshot),
        request_(request),
        file_(*snapshot.file),
        stage_(file_.header.stage()),
        places_(file_, request.binaries) {
    for (const journal::Thread& thread : file_.threads.Used()) {
      if (thread.depth != 0) busy_.push_back(&thread);
    }
    // A live process's longest call is its hang. A dead one's thread that only
    // waited is the least likely to have failed.
    std::ranges::stable_sort(busy_, {}, [&](const journal::Thread* thread) {
      const OpenCall& open = OpenCalls(*thread).back();
      const bool only_waits = open.activity == Activity::kWait;
      return IsHang() ? std::pair(0, open.call.time)
                      : std::pair(int{only_waits} + int{!GatesOf(open).empty()},
                                  ~open.call.time);
    });
  }

  Lines Verdict() {
    Lines lines;
    const bool short_now =
        file_.shortage.name() != 0 && file_.shortage.recovered() == 0;
    if (short_now) lines.push_back(Shortage());
    if (stage_ == Stage::kStopped) {
      lines.emplace_back("The program turned this journal off, and went on.");
    } else if (snapshot_.is_live) {
      SayLive(lines);
    } else if (stage_ == Stage::kExited && !request_.signal) {
      lines.push_back(
          StrFormat("The program exited with status %d. It did not crash.",
                    file_.header.exit_status()));
    } else {
      SayDead(lines);
      if (!short_now) SayIfMuchMemory(lines);
      SayWhatIsUnknown(lines);
    }
    return lines;
  }

  Lines Evidence() {
    const journal::Header& header = file_.header;
    Lines lines = {
        StrFormat("Process %d, %s; journal begun %s by clguard %s in %s mode",
                  header.process, Printable(header.program()),
                  absl::FormatTime("%Y-%m-%d %H:%M:%S UTC",
                                   absl::FromUnixSeconds(header.started),
                                   absl::UTCTimeZone()),
                  Printable(header.layer_version()), Printable(header.mode()))};
    for (const journal::Driver& driver : file_.drivers.Used()) {
      lines.push_back(Printable(
          StrFormat("Platform: %s, %s", driver.name(), driver.version())));
    }
    for (const journal::Device& device : file_.devices.Used()) {
      lines.push_back(Printable(
          StrFormat("Device: %s, %s, driver %s", device.name(),
                    Bytes(device.memory).Text(), device.driver_version())));
    }
    if (file_.shortage.recovered() != 0) {
      lines.push_back(StrCat("Earlier, and not for good: ", Shortage()));
    }
    ListMemory(lines);
    if (ShowsCommands()) ListCommands(lines);
    for (const journal::Thread& thread : file_.threads.Used()) {
      ListCalls(lines, thread);
    }
    if (const std::uint32_t count = file_.threads_left_out; count != 0) {
      lines.push_back(StrCat("The journal had no room for ",
                             Counted(count, "thread"), "."));
    }
    lines.insert(lines.end(), places_.missing().begin(),
                 places_.missing().end());
    return lines;
  }

 private:
  // Live memory of one kind from one place.
  struct Holding {
    std::uint64_t bytes = 0;
    std::uint64_t count = 0;
    std::string text;
  };
  enum class Moment : bool { kLast, kShortage };

  bool SignalIs(FatalSignal::Kind kind) const {
    return request_.signal && request_.signal->kind == kind;
  }
  bool IsHang() const {
    return snapshot_.is_live || SignalIs(FatalSignal::Kind::kInterrupt);
  }
  // The journal does not hear of what exit waits for.
  bool ShowsCommands() const {
    return stage_ == Stage::kRunning ||
           (stage_ == Stage::kExiting && !busy_.empty());
  }

  // Names

  std::size_t NumberOf(const journal::Thread& thread) const {
    return static_cast<std::size_t>(&thread - file_.threads.items.data()) + 1;
  }

  std::string CallName(journal::Id name) const {
    const auto* const text = file_.names.Find(name);
    return text != nullptr && !(*text)().empty() ? std::string((*text)())
                                                 : "an OpenCL call";
  }

  std::string KernelName(journal::Id kernel) const {
    const auto* const text = file_.kernels.Find(kernel);
    return text != nullptr ? StrCat("kernel `", Printable((*text)()), "`") : "";
  }

  std::string CallAt(const journal::Call& call) {
    const std::string kernel = KernelName(call.kernel);
    return StrCat(CallName(call.name), kernel.empty() ? "" : " of ", kernel,
                  " (", places_.Of(call.caller), ")");
  }

  std::string CommandAt(const journal::Command& command) {
    const std::string kernel = KernelName(command.kernel());
    return StrCat(kernel.empty() ? CallName(command.name()) : kernel, " (",
                  places_.Of(command.caller()), ")");
  }

  // What a thread is in, innermost first.
  std::string Whereabouts(const journal::Thread& thread) {
    Lines parts;
    for (const OpenCall& open : OpenCalls(thread)) {
      parts.insert(parts.begin(), open.activity == Activity::kCallback
                                      ? "a callback of the program's"
                                      : CallAt(open.call));
    }
    return absl::StrJoin(parts, ", under ");
  }

  // Commands

  const journal::Queue* QueueOn(std::uint32_t lane) const {
    const journal::Queue& queue = file_.queues[lane % file_.queues.size()];
    return lane != 0 && queue.lane() == lane ? &queue : nullptr;
  }

  static std::uint32_t Backlog(const journal::Queue& queue) {
    const auto count =
        static_cast<std::int32_t>(queue.submitted() - queue.ended());
    return static_cast<std::uint32_t>(std::max(count, 0));
  }

  // Oldest first.
  static std::vector<const journal::Command*> Unfinished(
      const journal::Queue& queue) {
    const auto rank = [&](const journal::Command* command) {
      return command->place().number - queue.ended() - 1;
    };
    std::vector<const journal::Command*> commands;
    for (const journal::Command& command : queue.commands) {
      if (queue.lane() != 0 && command.place().lane == queue.lane() &&
          rank(&command) < Backlog(queue) && command.done() == 0) {
        commands.push_back(&command);
      }
    }
    std::ranges::sort(commands, {}, rank);
    return commands;
  }

  // How many more there may be, which are older than those.
  static std::uint64_t Forgotten(const journal::Queue& queue) {
    return Backlog(queue) -
           std::min<std::uint64_t>(Backlog(queue), queue.commands.size());
  }

  const journal::Command* UnfinishedAt(journal::Place place) const {
    if (const journal::Queue* queue = QueueOn(place.lane)) {
      for (const journal::Command* command : Unfinished(*queue)) {
        if (command->place() == place) return command;
      }
    }
    return nullptr;
  }

  // Null once it has been set.
  const journal::Deed* Gate(journal::Tag tag) const {
    return DeedOn(file_.gates[tag % file_.gates.size()], tag);
  }

  std::vector<const journal::Deed*> GatesOf(const OpenCall& open) const {
    std::vector<const journal::Deed*> gates;
    for (const journal::Tag tag : open.gates) {
      if (const journal::Deed* gate = Gate(tag)) gates.push_back(gate);
    }
    return gates;
  }

  std::string Unset(const journal::Deed& gate) {
    return StrCat("the user event made at ", places_.Of(gate.caller()),
                  ", which nobody has set");
  }

  // Sentences on what it waits for and has lost, each after a space.
  std::string Remarks(const journal::Command& command) {
    std::string text;
    for (const auto& after : command.after) {
      if (after().lane == journal::kUserEventLane) {
        const journal::Deed* const gate = Gate(after().number);
        if (gate != nullptr)
          StrAppend(&text, " It waits for ", Unset(*gate), ".");
      } else if (const journal::Command* other = UnfinishedAt(after())) {
        StrAppend(&text, " It waits for ", CommandAt(*other), ".");
      }
    }
    for (std::size_t i = 0; i < command.argument_count(); ++i) {
      if (const auto* gone = DeedOn(file_.releases, command.arguments[i]())) {
        StrAppend(&text, " Its argument ", i, " was released at ",
                  places_.Of(gone->caller()), ".");
      }
    }
    return text;
  }

  // Each distinct one once, with its count.
  Lines DescribeAll(std::span<const journal::Command* const> commands,
                    std::uint64_t forgotten, std::size_t most) {
    struct Group {
      std::pair<std::string, std::string> name_and_remarks;
      std::uint64_t count;
    };
    std::vector<Group> groups;
    for (const journal::Command* command : commands) {
      const std::pair key(CommandAt(*command), Remarks(*command));
      auto same = std::ranges::find(groups, key, &Group::name_and_remarks);
      if (same == groups.end()) same = groups.insert(same, {key, 0});
      ++same->count;
    }
    std::stable_partition(groups.begin(), groups.end(), [](const Group& group) {
      return !group.name_and_remarks.second.empty();
    });
    Lines lines;
    for (const auto& [texts, count] : groups) {
      if (lines.size() == most) {
        forgotten += count;
      } else {
        lines.push_back(StrCat(texts.first,
                               count == 1 ? "" : StrCat(", ", count, " times"),
                               ".", texts.second));
      }
    }
    if (forgotten != 0) {
      lines.push_back(
          StrCat("up to ", Counted(forgotten, "more command"), "."));
    }
    return lines;
  }

  // Of the queue on `lane`, or of all if that is 0, unless they have been told.
  void SayUnfinished(Lines& lines, const char* title, std::uint32_t lane) {
    std::vector<const journal::Command*> commands;
    std::uint64_t forgotten = 0;
    for (const journal::Queue& queue : file_.queues) {
      if ((lane != 0 && queue.lane() != lane) ||
          !lanes_told_.insert(queue.lane()).second)
        continue;
      std::ranges::copy(Unfinished(queue), std::back_inserter(commands));
      forgotten += Forgotten(queue);
    }
    const Lines texts = DescribeAll(commands, forgotten, kMostInVerdict);
    for (const std::string& text : texts) {
      lines.push_back(
          StrCat(&text == texts.data() ? title : "Also", ": ", text));
    }
    if (forgotten != 0) {
      lines.emplace_back(
          "The journal has only a queue's newest commands, and the one that "
          "was running may be older.");
    }
  }

  // Whether a queue has work that the journal has no entry for.
  bool AnyBacklog() const {
    return std::ranges::any_of(file_.queues, [](const journal::Queue& queue) {
      return Backlog(queue) >
             std::ranges::count_if(queue.commands, [&](const auto& command) {
               return command.done() != 0 &&
                      command.place().number - queue.ended() - 1 <
                          Backlog(queue);
             });
    });
  }

  // Adds to the last line, which has named the call.
  void SayWhatItAwaits(Lines& lines, const OpenCall& open) {
    const std::string name = CallName(open.call.name);
    Lines gates;
    for (const journal::Deed* gate : GatesOf(open))
      gates.push_back(Unset(*gate));
    if (!gates.empty()) {
      StrAppend(&lines.back(),
                name.starts_with("clEnqueue")
                    ? StrCat(" That ", CommandNoun(name), " is queued behind ")
                    : " That wait cannot end before ",
                absl::StrJoin(gates, ", and "), ".");
    } else if (open.call.lane != 0) {
      SayUnfinished(lines, "Unfinished there", open.call.lane);
    }
  }

  // Memory

  // Largest first.
  std::vector<Holding> Holdings(Moment moment) {
    constexpr std::array<const char*, journal::kMemoryKinds> kNouns = {
        "buffer", "image", "pipe", "SVM allocation", "USM allocation"};
    std::map<std::pair<journal::Memory, std::string>, Holding> groups;
    for (const journal::Usage& usage : file_.usage.Used()) {
      const bool last = moment == Moment::kLast;
      const std::uint64_t count =
          last ? usage.count.load() : usage.count_then();
      if (count == 0) continue;
      Holding& group = groups[{usage.kind(), places_.Of(usage.caller())}];
      group.count += count;
      group.bytes += last ? usage.bytes.load() : usage.bytes_then();
    }
    std::vector<Holding> holdings;
    for (auto& [key, group] : groups) {
      group.text = StrCat(
          Counted(group.count, kNouns[static_cast<std::size_t>(key.first)]),
          " made at ", key.second);
      holdings.push_back(group);
    }
    std::ranges::stable_sort(holdings, std::greater(), &Holding::bytes);
    return holdings;
  }

  static std::uint64_t Total(std::span<const Holding> holdings) {
    std::uint64_t total = 0;
    for (const Holding& holding : holdings) total += holding.bytes;
    return total;
  }

  // 0 with several devices, since the journal does not say which has what.
  std::uint64_t DeviceMemory() const {
    return file_.devices.size() == 1 ? file_.devices.items[0].memory : 0;
  }

  std::string LiveMemory(std::span<const Holding> holdings) const {
    if (holdings.empty()) return "No OpenCL memory is live.";
    const Bytes live(Total(holdings));
    const Bytes device(DeviceMemory());
    return StrCat(DeviceMemory() != 0
                      ? StrCat(live.Beside(device), " of ", device.Text())
                      : live.Text(),
                  " are live, ", Bytes(holdings[0].bytes).Beside(live),
                  " of them in ", holdings[0].text, ".");
  }

  std::string Shortage() {
    const journal::Shortage& shortage = file_.shortage;
    return StrCat(CallName(shortage.name()), " failed. ",
                  LiveMemory(Holdings(Moment::kShortage)), " The call, at ",
                  places_.Of(shortage.caller()), ", gave ",
                  ErrorName(shortage.status()), ".");
  }

  // The system kills a process that takes too much, and no call fails.
  void SayIfMuchMemory(Lines& lines) {
    constexpr std::uint64_t kMuch = std::uint64_t{256} << 20;
    const std::vector<Holding> holdings = Holdings(Moment::kLast);
    if (Total(holdings) >= kMuch && stage_ == Stage::kRunning &&
        (!request_.signal || SignalIs(FatalSignal::Kind::kKill))) {
      lines.push_back(LiveMemory(holdings));
    }
  }

  // Verdicts

  const journal::Call* LastCall() const {
    const journal::Call* last = nullptr;
    for (const journal::Thread& thread : file_.threads.Used()) {
      const journal::Call& call =
          thread.history[(thread.calls - 1) % thread.history.size()];
      if (thread.calls != 0 && (!last || call.time > last->time)) last = &call;
    }
    return last;
  }

  void SayLastCall(Lines& lines) {
    const journal::Call* const last = LastCall();
    if (last == nullptr) return;
    const std::optional<std::uint64_t> age = AgeOf(snapshot_, *last);
    lines.push_back(StrCat(
        "Its last OpenCL call was ", CallAt(*last),
        age && snapshot_.is_live ? StrCat(", ", Seconds(*age), " ago") : "",
        last->status != CL_SUCCESS
            ? StrCat(", which failed with ", ErrorName(last->status))
            : "",
        "."));
  }

  // From `first` on.
  void SayBusyThreads(Lines& lines, std::size_t first) {
    for (std::size_t i = first; i < std::min(busy_.size(), kMostInVerdict);
         ++i) {
      const OpenCall& open = OpenCalls(*busy_[i]).back();
      const bool waits = open.activity == Activity::kWait;
      const std::optional<std::uint64_t> age = AgeOf(snapshot_, open.call);
      lines.push_back(
          StrCat("Thread ", NumberOf(*busy_[i]),
                 age && (IsHang() || *age >= 1000)
                     ? StrCat(snapshot_.is_live ? " has " : " had ",
                              waits ? "waited " : "been ", Seconds(*age))
                 : waits ? " was waiting"
                         : " was",
                 " in ", Whereabouts(*busy_[i]), "."));
      SayWhatItAwaits(lines, open);
    }
    // It may be what those wait for, or what has crashed.
    if (!lanes_told_.empty()) SayUnfinished(lines, "On another queue", 0);
    if (busy_.size() > kMostInVerdict) {
      lines.push_back(
          StrCat("The evidence has the calls of ",
                 Counted(busy_.size() - kMostInVerdict, "more thread"), "."));
    }
  }

  void SayLive(Lines& lines) {
    if (!busy_.empty()) {
      SayBusyThreads(lines, 0);
      lines.emplace_back(stage_ == Stage::kRunning
                             ? "The program is still running."
                             : "The program is still running, in its exit.");
    } else if (stage_ != Stage::kRunning) {
      lines.push_back(
          StrCat("The program is still running, ", ExitPart(), "."));
    } else {
      lines.emplace_back(
          "The program is still running, and no thread is in an OpenCL call.");
      SayLastCall(lines);
      SayUnfinished(lines, "Not known to be done", 0);
    }
  }

  const char* ExitPart() const {
    return stage_ == Stage::kExiting
               ? "in its exit, outside any OpenCL call: its last commands were "
                 "being finished, or its destructors were running"
           : stage_ == Stage::kCleaning
               ? "in its exit, after its own destructors: its OpenCL objects "
                 "were being freed, or the driver was shutting down"
               : "at the very end of its exit, after OpenCL had shut down";
  }

  std::string Ended() const {
    if (!request_.signal) return "The program died";
    return StrCat(SignalIs(FatalSignal::Kind::kFault) ? "The program died of "
                  : SignalIs(FatalSignal::Kind::kKill)
                      ? "The program was killed by "
                      : "The program was interrupted by ",
                  request_.signal->name);
  }

  void SayDead(Lines& lines) {
    if (busy_.empty() || stage_ >= Stage::kCleaning)
      return SayDeadOutside(lines);
    const journal::Thread& thread = *busy_.front();
    const OpenCall& open = OpenCalls(thread).back();
    // A wait that nothing can end is the story, and no place to crash.
    if (IsHang() || !GatesOf(open).empty()) {
      SayBusyThreads(lines, 0);
      lines.push_back(request_.signal ? StrCat(Ended(), " meanwhile.")
                                      : "The journal ends there.");
      return;
    }
    const bool is_alone =
        std::ranges::all_of(file_.threads.Used(), [&](const auto& other) {
          return &other == &thread || (other.calls == 0 && other.depth == 0);
        });
    const bool in_callback = open.activity == Activity::kCallback;
    // The fault's name follows, so that the sentence starts the same way.
    const bool is_fault = SignalIs(FatalSignal::Kind::kFault);
    lines.push_back(StrCat(
        is_fault ? "The program died" : Ended(),
        is_alone ? "" : StrCat(" while thread ", NumberOf(thread), " was"),
        in_callback ? " in " : " inside the driver, in ", Whereabouts(thread),
        stage_ == Stage::kExiting ? ", during its exit." : ".",
        is_fault ? StrCat(" The signal was ", request_.signal->name, ".")
                 : ""));
    SayWhatItAwaits(lines, open);
    SayBusyThreads(lines, 1);
    if (lanes_told_.empty()) SayUnfinished(lines, "Not known to be done", 0);
    if (open.activity == Activity::kWait &&
        !SignalIs(FatalSignal::Kind::kKill)) {
      lines.emplace_back(
          "The journal cannot tell which thread failed: one of the program's "
          "own may have, while that call waited.");
    }
  }

  void SayDeadOutside(Lines& lines) {
    if (stage_ != Stage::kRunning) {
      lines.push_back(StrCat(request_.signal ? Ended() : "The journal ends",
                             " ", ExitPart(), "."));
      return;
    }
    if (!AnyBacklog() && file_.threads_left_out == 0) {
      // The program may have used the null result of a failed call.
      const journal::Call* const last = LastCall();
      lines.push_back(StrCat(
          Ended(), last != nullptr && last->status != CL_SUCCESS
                       ? " outside any OpenCL call."
                       : " outside OpenCL. OpenCL was not involved: no "
                         "call was in progress, and no command unfinished."));
      return SayLastCall(lines);
    }
    lines.push_back(
        StrCat(Ended(), " outside any OpenCL call",
               file_.threads_left_out != 0 ? " that was recorded" : "",
               ", but the driver may have been at work."));
    SayUnfinished(lines, "Not known to be done", 0);
    SayLastCall(lines);
  }

  void SayWhatIsUnknown(Lines& lines) const {
    if (request_.signal) return;
    lines.push_back(StrCat(
        "The journal cannot tell a crash from a kill or an _exit",
        snapshot_.is_copy
            ? ", nor whether the program went on after this copy was made."
            : "."));
  }

  // Evidence

  void ListMemory(Lines& lines) {
    const std::vector<Holding> holdings = Holdings(Moment::kLast);
    if (holdings.empty()) return;
    lines.emplace_back();
    lines.push_back(StrCat(stage_ >= Stage::kCleaning
                               ? "Memory that the program did not release: "
                               : "Live memory: ",
                           Bytes(Total(holdings)).Text()));
    const std::size_t shown = std::min(holdings.size(), kMostInEvidence);
    for (const Holding& holding : std::span(holdings).first(shown)) {
      lines.push_back(
          StrFormat("  %s in %s", Bytes(holding.bytes).Text(), holding.text));
    }
    if (const auto rest = std::span(holdings).subspan(shown); !rest.empty()) {
      lines.push_back(StrFormat("  %s from %s", Bytes(Total(rest)).Text(),
                                Counted(rest.size(), "more place")));
    }
  }

  void ListCommands(Lines& lines) {
    for (const journal::Queue& queue : file_.queues) {
      const Lines texts =
          DescribeAll(Unfinished(queue), Forgotten(queue), kMostInEvidence);
      if (texts.empty()) continue;
      lines.emplace_back();
      lines.push_back(
          StrFormat("Not known to be done on queue %d (%s):", queue.lane() - 1,
                    queue.in_order() ? "in order" : "out of order"));
      for (const std::string& text : texts) lines.push_back("  " + text);
    }
  }

  void ListCalls(Lines& lines, const journal::Thread& thread) {
    if (thread.calls == 0 && thread.depth == 0) return;
    lines.emplace_back();
    lines.push_back(
        StrFormat("Thread %d (id %d%s), oldest call first:", NumberOf(thread),
                  thread.id, thread.is_main != 0 ? ", main" : ""));
    const auto add = [&](const journal::Call& call, const std::string& end) {
      std::string line =
          StrFormat("  %9.2f s  %s",
                    static_cast<double>(
                        call.time - std::min(call.time, file_.header.time)) /
                        1000,
                    CallAt(call));
      if (call.object != 0) absl::StrAppendFormat(&line, " %#x", call.object);
      if (call.lane != 0) StrAppend(&line, " on queue ", call.lane - 1);
      StrAppend(&line, ": ", end);
      if (call.repeats != 0) {
        StrAppend(&line, ", ",
                  Counted(call.repeats + std::uint64_t{1}, "time"));
      }
      lines.push_back(line);
    };
    const auto shown = std::min<std::uint64_t>(
        {thread.calls, thread.history.size(), request_.calls});
    for (std::uint64_t i = thread.calls - shown; i < thread.calls; ++i) {
      const journal::Call& call = thread.history[i % thread.history.size()];
      add(call, call.status == CL_SUCCESS ? "ok" : ErrorName(call.status));
    }
    for (const OpenCall& open : OpenCalls(thread)) {
      if (open.activity == Activity::kCallback) {
        lines.push_back(StrFormat("%15sa callback: in progress", ""));
      } else {
        add(open.call, "in progress");
      }
    }
  }

  const Snapshot& snapshot_;
  const Request& request_;
  const journal::File& file_;
  const Stage stage_;
  Places places_;
  std::vector<const journal::Thread*> busy_;  // The most telling first.
  std::set<std::uint32_t> lanes_told_;
};

}  // namespace

Explanation Explain(const Snapshot& snapshot, const Request& request) {
  Explainer explainer(snapshot, request);
  return {explainer.Verdict(), explainer.Evidence()};
}

}  // namespace clguard::tools::explain
