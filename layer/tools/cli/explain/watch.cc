#include "layer/tools/cli/explain/watch.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <list>
#include <mutex>
#include <set>
#include <stdexcept>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "layer/platform/os/mapped_file.h"
#include "layer/platform/os/process.h"
#include "layer/platform/os/threads.h"
#include "layer/report/stacks.h"
#include "layer/tools/cli/explain/explanation.h"
#include "layer/tools/cli/explain/other_process.h"
#include "layer/tools/host/paths.h"
#include "layer/tools/host/temporary_folder.h"

namespace clguard::tools::explain {
namespace {

// An interrupt is explained if a call had lasted this many milliseconds.
constexpr std::uint64_t kLongWait = 1000;
// The journals are examined less often than their list.
constexpr unsigned kLooksPerRound = 10;

bool IsJournalOff(const Command& command) {
  const std::string name = std::string(kSettingPrefix).append("JOURNAL");
  const auto changed = command.environment.find(name);
  const std::string value = changed != command.environment.end()
                                ? changed->second.value_or("")
                                : GetVariable(name);
  Settings parsed;
  return !value.empty() && !parsed.Set(name, value) && parsed.journal.empty();
}

// The calls that have lasted so long, by their threads and starts.
using Waits = std::set<std::pair<std::uint64_t, std::uint64_t>>;
Waits LongCalls(const Snapshot& snapshot, std::uint64_t milliseconds) {
  Waits waits;
  for (const journal::Thread& thread : snapshot.file->threads.Used()) {
    for (const journal::OpenCall& open : OpenCalls(thread)) {
      if (open.activity != journal::Activity::kCallback &&
          AgeOf(snapshot, open.call) >= milliseconds) {
        waits.emplace(thread.id, open.call.time);
      }
    }
  }
  return waits;
}

void PrintExplanation(const Snapshot& snapshot,
                      const std::optional<FatalSignal>& signal,
                      const std::string& remark = "") {
  Explanation explanation =
      Explain(snapshot, {.signal = signal, .calls = 5, .binaries = {}});
  if (!remark.empty()) explanation.verdict.push_back(remark);
  std::string text;
  for (const std::string& line : explanation.verdict) {
    absl::StrAppend(&text, "clguard: ", line, "\n");
  }
  for (const std::string& line : explanation.evidence) {
    if (!line.empty()) absl::StrAppend(&text, "  ", line, "\n");
  }
  std::fputs(text.c_str(), stderr);
  std::fflush(stderr);  // Windows buffers it if it is a file.
}

// Only the header: most processes need no more.
bool HasExited(const std::string& path) {
  journal::Header header{};
  std::ifstream(PathOf(path), std::ios::binary)
      .read(reinterpret_cast<char*>(&header), sizeof header);
  return header.stage() == journal::Stage::kExited;
}

}  // namespace

class Watch::State {
 public:
  explicit State(Period hang_after) : hang_after_(hang_after) {
    list_ = folder_.emplace().path() / "journal";
    if (!std::ofstream(list_)) throw std::runtime_error("the disk is full");
  }

  const std::filesystem::path& list() const { return list_; }
  // That of the program too, if this process becomes it.
  std::int64_t own_id() const { return own_id_; }

  // Returns false once the watch is over.
  bool Look() {
    const std::lock_guard lock(mutex_);
    if (!folder_) return false;
    // How a process ends can be learnt only if it is met while it lives.
    ReadList();
    if (++looks_ % kLooksPerRound != 0) return true;
    ExplainUnknownEnd();
    for (auto at = journals_.begin(); at != journals_.end();) {
      const auto each = at++;
      if (platform::IsMapped(each->path)) {
        if (hang_after_) ExplainHangs(*each, *hang_after_);
      } else if (!IsProgram(*each) && !each->process.Runs()) {
        Settle(each, each->process.HowItEnded());
      }
    }
    return true;
  }

  // `outcome` is the program's, if that is known.
  void Conclude(const std::optional<Outcome>& outcome) {
    const std::lock_guard lock(mutex_);
    if (!folder_) return;
    ReadList();
    const std::optional<FatalSignal> signal =
        outcome ? SignalOf(*outcome, /*through_shell=*/true) : std::nullopt;
    bool is_accounted_for = false;
    while (!journals_.empty()) {
      const auto each = journals_.begin();
      if (platform::IsMapped(each->path)) {
        // The program was a script, and what hung is still there.
        if (signal) ExplainHangs(*each, std::chrono::milliseconds(kLongWait));
        journals_.erase(each);
      } else {
        is_accounted_for |= IsProgram(*each);
        Settle(each, IsProgram(*each) ? outcome : each->process.HowItEnded());
      }
    }
    const bool may_be_its_end = signal && unexplained_ && !is_accounted_for &&
                                IsNoteworthy(*unexplained_, *signal);
    if (may_be_its_end && outcome->kind == Outcome::Kind::kExited) {
      // A shell ends as its last command did, which need not be this one.
      PrintExplanation(
          *unexplained_, std::nullopt,
          absl::StrCat("The command's status, ", outcome->code,
                       ", is how a shell reports ", signal->name, "."));
    } else if (may_be_its_end && platform::ParentId() == 0) {
      // Windows does not name a parent, so this may be the program.
      PrintExplanation(*unexplained_, signal);
    } else {
      ExplainUnknownEnd();
    }
    folder_.reset();
  }

 private:
  struct Journal {
    Journal(std::int64_t its_id, std::int64_t its_parent, std::string its_path)
        : id(its_id),
          parent(its_parent),
          path(std::move(its_path)),
          process(id) {}

    std::int64_t id;
    std::int64_t parent;
    std::string path;
    OtherProcess process;
    Waits explained;
  };
  using Journals = std::list<Journal>;

  bool IsProgram(const Journal& journal) const {
    return (platform::ProcessId() == own_id_ ? journal.parent : journal.id) ==
           own_id_;
  }

  // It opens nothing until there is news, because RunAttached closes this
  // process's files before it starts the program.
  void ReadList() {
    std::error_code error;
    if (std::filesystem::file_size(list_, error) == read_ || error) return;
    std::ifstream list(list_, std::ios::binary);
    list.seekg(static_cast<std::streamoff>(read_));
    std::int64_t id = 0;
    std::int64_t parent = 0;
    for (std::string path; list >> id >> parent && list.ignore() &&
                           std::getline(list, path, '\0') && !list.eof();) {
      read_ = static_cast<std::uintmax_t>(list.tellg());
      // It has become another program, or has moved its journal.
      const auto older = std::ranges::find(journals_, id, &Journal::id);
      if (older != journals_.end()) Forget(older);
      journals_.emplace_back(id, parent, path);
    }
  }

  void Forget(Journals::iterator journal) {
    if (journal->path.starts_with(list_.string())) {
      platform::MoveAside(journal->path, "");
    }
    journals_.erase(journal);
  }

  // Nothing if it is damaged or gone.
  static std::optional<Snapshot> Read(const Journal& journal) {
    // A later process may have moved it out of its way.
    for (const std::string& path : {journal.path, journal.path + ".old"}) {
      try {
        Snapshot snapshot = TakeSnapshot(path);
        snapshot.time = platform::Milliseconds();
        if (std::cmp_equal(snapshot.file->header.process, journal.id)) {
          return snapshot;
        }
      } catch (const std::runtime_error&) {
        continue;
      }
    }
    return std::nullopt;
  }

  static void ExplainHangs(Journal& journal, Duration limit) {
    const std::optional<Snapshot> snapshot = Read(journal);
    if (!snapshot || !snapshot->is_live) return;
    Waits waits = LongCalls(
        *snapshot,
        static_cast<std::uint64_t>(limit / std::chrono::milliseconds(1)));
    if (!std::ranges::includes(journal.explained, waits)) {
      PrintExplanation(*snapshot, std::nullopt);
      journal.explained.merge(waits);
    }
  }

  static bool IsNoteworthy(const Snapshot& snapshot,
                           const FatalSignal& signal) {
    return signal.kind != FatalSignal::Kind::kInterrupt ||
           !LongCalls(snapshot, kLongWait).empty();
  }

  // Its process has ended.
  void Settle(Journals::iterator journal, const std::optional<Outcome>& end) {
    const std::optional<FatalSignal> signal =
        end ? SignalOf(*end, /*through_shell=*/false) : std::nullopt;
    std::optional<Snapshot> snapshot;
    if (signal || (!end && !HasExited(journal->path)))
      snapshot = Read(*journal);
    Forget(journal);
    ExplainUnknownEnd();
    if (snapshot && signal) {
      if (IsNoteworthy(*snapshot, *signal)) PrintExplanation(*snapshot, signal);
    } else {
      unexplained_ = std::move(snapshot);
    }
  }

  void ExplainUnknownEnd() {
    // With no call in progress, it may have been an ordinary _exit.
    if (unexplained_ &&
        unexplained_->file->header.stage() == journal::Stage::kRunning &&
        !LongCalls(*unexplained_, 0).empty()) {
      PrintExplanation(*unexplained_, std::nullopt);
    }
    unexplained_.reset();
  }

  const Period hang_after_;
  const std::int64_t own_id_ = platform::ProcessId();
  std::mutex mutex_;
  std::optional<TemporaryFolder> folder_;
  std::filesystem::path list_;
  std::uintmax_t read_ = 0;
  unsigned looks_ = 0;
  Journals journals_;
  // Of a process that has just ended, nobody knows how. The program's own end
  // may be about to tell.
  std::optional<Snapshot> unexplained_;
};

Watch::Watch(Period hang_after, Command& command) {
  // An outer run is to hear of no more than it can explain.
  command.environment[journal::kListVariable] = std::nullopt;
  try {
    if (IsJournalOff(command)) throw std::runtime_error("it is off");
    state_ = std::make_shared<State>(hang_after);
    command.environment[journal::kListVariable] = state_->list().string();
  } catch (const std::runtime_error& error) {
    if (!hang_after) return;
    throw std::runtime_error(
        absl::StrCat("--hang-after needs a journal: ", error.what()));
  }
}

Watch::~Watch() {
  if (state_ != nullptr) state_->Conclude(std::nullopt);
}

Watcher Watch::Beside(Watcher other) {
  if (state_ == nullptr) return other;
  return {
      [state = state_] {
        // Its reader must see the end of a pipe when the program closes it.
        if (HasClosedOurStderr(state->own_id())) {
          std::ignore = std::freopen("/dev/null", "w", stderr);
        }
        return state->Look();
      },
      [state = state_, conclude = std::move(other.conclude)](int process) {
        conclude(process);
        state->Conclude(OtherProcess(state->own_id(), process).HowItEnded());
      }};
}

void Watch::Begin() {
  if (state_ == nullptr) return;
  std::ignore = platform::StartThread([state = state_] {
    do {
      platform::Sleep(Watcher::kPeriod);
    } while (state->Look());
  });
}

void Watch::Conclude(const Outcome& outcome) {
  if (state_ != nullptr) state_->Conclude(outcome);
}

}  // namespace clguard::tools::explain
