#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <thread>
#include <tuple>
#include <utility>

#include "layer/tools/host/group_witness.h"
#include "layer/tools/host/paths.h"
#include "layer/tools/host/process.h"

namespace clguard::tools {
namespace {

using Clock = std::chrono::steady_clock;
using Kind = Outcome::Kind;

constinit std::atomic<bool> interrupted = false;

// A pipe from a child, and the text that it fills.
class Capture {
 public:
  explicit Capture(std::string& text) : text_(text) {
    if (pipe2(ends_.data(), O_CLOEXEC) != 0) {
      error_ = errno;
      return;
    }
    fcntl(read_end(), F_SETFL, O_NONBLOCK);
  }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() {
    Close(ends_[0]);
    Close(ends_[1]);
  }

  int error() const { return error_; }
  int read_end() const { return ends_[0]; }
  int write_end() const { return ends_[1]; }
  void CloseWriteEnd() { Close(ends_[1]); }

  // Reads once, at most what a pipe holds, so that an endless writer cannot
  // keep the caller from its deadline.
  void Read() {
    if (read_end() < 0) return;
    std::array<char, std::size_t{64} << 10> block;
    const ssize_t size = read(read_end(), block.data(), block.size());
    if (size == 0) Close(ends_[0]);
    if (size <= 0) return;
    text_.append(block.data(), std::min(static_cast<std::size_t>(size),
                                        kCaptureLimit - text_.size()));
  }

 private:
  static void Close(int& descriptor) {
    if (descriptor >= 0) close(std::exchange(descriptor, -1));
  }

  std::string& text_;
  std::array<int, 2> ends_ = {-1, -1};
  int error_ = 0;
};

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) {
    pointers.push_back(const_cast<char*>(text.c_str()));
  }
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> Environment(const EnvironmentChanges& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (!changes.contains(name)) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : changes) {
    if (value) entries.push_back(name + "=" + *value);
  }
  return entries;
}

// Starts `command` in a new process group. Returns 0 or an errno value.
int SpawnCaptured(const Command& command, const Capture& out,
                  const Capture& err, pid_t& child) {
  if (out.error() != 0) return out.error();
  if (err.error() != 0) return err.error();

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, out.write_end(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err.write_end(), STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null",
                                   O_RDONLY, 0);

  // The outcome must not depend on what the caller's shell ignores or blocks.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP |
                                            POSIX_SPAWN_SETSIGMASK |
                                            POSIX_SPAWN_SETSIGDEF);

  const int error =
      posix_spawnp(&child, command.arguments.front().c_str(), &actions,
                   &attributes, Pointers(command.arguments).data(),
                   Pointers(Environment(command.environment)).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

// Leaves the child unreaped, so that its id cannot pass to a stranger before
// its group is killed.
bool HasEnded(pid_t child) {
  siginfo_t info{};
  return waitid(P_PID, static_cast<id_t>(child), &info,
                WEXITED | WNOHANG | WNOWAIT) != 0 ||
         info.si_pid != 0;
}

void Reap(pid_t child, Outcome& outcome) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  outcome.kind = WIFSIGNALED(status) ? Kind::kSignaled : Kind::kExited;
  outcome.code = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
}

// Reaps the children that have ended, short of `kept`. Returns whether any
// child is left.
bool ReapOrphans(pid_t kept) {
  while (true) {
    siginfo_t info{};
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0) return false;
    if (info.si_pid == 0 || info.si_pid == kept) return true;
    waitpid(info.si_pid, nullptr, 0);
  }
}

// Returns the signals that were blocked before.
sigset_t BlockAllSignals() {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  return before;
}

sigset_t Only(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

void CloseAllButStderrAnd(int kept) {
  std::vector<int> files;
  std::error_code error;
  for (const auto& entry :
       std::filesystem::directory_iterator("/proc/self/fd", error)) {
    files.push_back(std::stoi(entry.path().filename()));
  }
  for (const int file : files) {
    if (file != STDERR_FILENO && file != kept) close(file);
  }
}

class Execution {
 public:
  explicit Execution(const Command& command)
      : environment_(Environment(command.environment)),
        variables_(Pointers(environment_)),
        words_(Pointers(command.arguments)) {}

  // Returns only on failure, with an errno value. Unlike posix_spawnp, it hands
  // a file with no "#!" line to the shell.
  int Start() const {
    execvpe(words_.front(), words_.data(), variables_.data());
    return errno;
  }

 private:
  std::vector<std::string> environment_;
  std::vector<char*> variables_;
  std::vector<char*> words_;
};

// Starts `command` with what it would inherit in this process's place, and
// leaves all signals blocked here. Returns 0 or an errno value.
int SpawnAttached(const Command& command, OwnFiles files, pid_t& child,
                  std::optional<GroupWitness>& witness) {
  const Execution execution(command);  // The child must not allocate.
  const sigset_t blocked = BlockAllSignals();
  const auto on_child = std::signal(SIGCHLD, SIG_DFL);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return errno;
  }
  const auto [ours, childs] = ends;
  child = fork();
  int error = child < 0 ? errno : 0;
  if (child == 0) {
    close(ours);
    // The one fatal signal that cannot be passed on.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    // The program starts only once there is a witness.
    if (recv(childs, &error, sizeof error, 0) > 0) {
      std::signal(SIGCHLD, on_child);
      sigprocmask(SIG_SETMASK, &blocked, nullptr);
      error = execution.Start();
      send(childs, &error, sizeof error, MSG_NOSIGNAL);
    }
    _exit(EXIT_FAILURE);
  }
  close(childs);
  if (files == OwnFiles::kClose) CloseAllButStderrAnd(ours);
  witness.emplace();
  send(ours, &error, sizeof error, MSG_NOSIGNAL);
  if (recv(ours, &error, sizeof error, 0) > 0) waitpid(child, nullptr, 0);
  close(ours);
  return error;
}

bool IsForJobControl(int signal) {
  return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

// Gives the child a signal that this process got, unless it has it already: a
// second one often means "stop at once".
void PassOn(const siginfo_t& signal, pid_t child, const GroupWitness& witness) {
  if (signal.si_signo < SIGRTMIN) {
    // `timeout` and service managers signal this process, and then the rest.
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    const sigset_t same = Only(signal.si_signo);
    const timespec now{};
    sigtimedwait(&same, nullptr, &now);
  }
  // In a leader's place, the child's own group would be this one.
  const bool missed = getpgid(child) != getpgrp() && getpgrp() == getpid();
  if ((witness.AlsoGot(signal) && !missed) || signal.si_pid == child) return;
  if (signal.si_code == SI_QUEUE) {
    sigqueue(child, signal.si_signo, signal.si_value);
  } else {
    kill(child, signal.si_signo);
  }
}

// The signal that has the child stopped, or 0.
int StopSignalOf(pid_t child) {
  siginfo_t info{};
  waitid(P_PID, static_cast<id_t>(child), &info, WSTOPPED | WNOHANG | WNOWAIT);
  return info.si_pid != 0 ? info.si_status : 0;
}

// So that the shell sees its job stop.
void StopWith(pid_t child, int signal) {
  // It waits to be unblocked, and a SIGCONT that comes meanwhile discards it.
  const sigset_t stop = Only(signal);
  raise(signal);
  if (const timespec now{}; StopSignalOf(child) == 0) {
    sigtimedwait(&stop, nullptr, &now);
  }
  sigprocmask(SIG_UNBLOCK, &stop, nullptr);
  sigprocmask(SIG_BLOCK, &stop, nullptr);
}

void RelaySignalsUntilEnd(pid_t child, const GroupWitness& witness) {
  sigset_t all;
  sigfillset(&all);
  bool told_to_stop = false;
  while (!HasEnded(child)) {
    siginfo_t info{};
    const int signal = sigwaitinfo(&all, &info);
    if (signal == SIGCHLD) {
      ReapOrphans(child);
      // Whoever sends the child a SIGSTOP will continue only the child. But a
      // program may answer Ctrl-Z with one.
      const int stop = info.si_code == CLD_STOPPED ? StopSignalOf(child) : 0;
      if (IsForJobControl(stop) || (stop != 0 && told_to_stop)) {
        StopWith(child, stop == SIGSTOP ? SIGTSTP : stop);
      }
    } else if (signal > 0) {
      told_to_stop =
          IsForJobControl(signal) || (told_to_stop && signal != SIGCONT);
      PassOn(info, child, witness);
    }
  }
}

[[noreturn]] void Watch(int process, const Watcher& watcher) noexcept {
  BlockAllSignals();
  CloseAllButStderrAnd(process);
  std::ignore = chdir("/");
  pollfd end{process, POLLIN, 0};
  while (poll(&end, 1, Watcher::kPeriod.count()) <= 0 && watcher.is_needed()) {
  }
  watcher.conclude(process);
  _exit(0);
}

std::string Quote(const std::string& word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
      "%+,-./:=@_";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string::npos) {
    return word;
  }
  std::string quoted = "'";
  for (const char letter : word) {
    quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  }
  return quoted + "'";
}

}  // namespace

const char kListSeparator = ':';

std::filesystem::path SelfPath() {
  return std::filesystem::read_symlink("/proc/self/exe");
}

std::string PathForLoader(const std::filesystem::path& library) {
  return library;
}

Outcome RunCaptured(const Command& command, std::chrono::nanoseconds timeout,
                    const Inspection& inspection) {
  Outcome outcome;
  if (Interrupted()) {
    outcome.kind = Kind::kInterrupted;
    return outcome;
  }
  // If it is ignored, as a parent may leave it, children leave no status.
  std::signal(SIGCHLD, SIG_DFL);

  const Clock::time_point start = Clock::now();
  Capture out(outcome.out);
  Capture err(outcome.err);
  pid_t child = 0;
  outcome.code = SpawnCaptured(command, out, err, child);
  if (outcome.code != 0) return outcome;
  out.CloseWriteEnd();
  err.CloseWriteEnd();

  // The end of the pipes does not mark the end of the program: it may close
  // them early, or leave them open in a child of its own.
  std::optional<Kind> cut_short;
  while (!cut_short && !HasEnded(child)) {
    std::array<pollfd, 2> pipes = {pollfd{out.read_end(), POLLIN, 0},
                                   pollfd{err.read_end(), POLLIN, 0}};
    const bool closed = out.read_end() < 0 && err.read_end() < 0;
    poll(pipes.data(), pipes.size(), closed ? 1 : 20);
    out.Read();
    err.Read();
    if (Interrupted()) {
      cut_short = Kind::kInterrupted;
    } else if ((Clock::now() - start > timeout ||
                (inspection.is_due && inspection.is_due())) &&
               !HasEnded(child)) {
      cut_short = Kind::kTimedOut;
    }
  }
  outcome.elapsed = Clock::now() - start;
  if (cut_short == Kind::kTimedOut && inspection.inspect)
    inspection.inspect(child);
  kill(-child, SIGKILL);
  kill(child, SIGKILL);  // It may have left its group.
  Reap(child, outcome);
  out.Read();
  err.Read();
  if (cut_short) {
    outcome.kind = *cut_short;
    outcome.code = 0;
  }
  return outcome;
}

Outcome RunAttached(const Command& command, OwnFiles files) {
  Outcome outcome;
  const Clock::time_point start = Clock::now();
  pid_t child = 0;
  std::optional<GroupWitness> witness;
  outcome.code = SpawnAttached(command, files, child, witness);
  if (outcome.code != 0) return outcome;
  RelaySignalsUntilEnd(child, *witness);
  Reap(child, outcome);
  outcome.elapsed = Clock::now() - start;
  return outcome;
}

std::optional<Outcome> Become(const Command& command, const Watcher& watcher) {
  // Its words may come a moment after the program's end. Only the reader of a
  // pipe or a socket waits for them.
  if (struct stat target{};
      isatty(STDERR_FILENO) != 0 ||
      (fstat(STDERR_FILENO, &target) == 0 && S_ISREG(target.st_mode))) {
    return std::nullopt;
  }
  // The watcher must not be the program's child, which it might wait for.
  int adopts_orphans = 0;
  prctl(PR_GET_CHILD_SUBREAPER, &adopts_orphans);
  if (adopts_orphans != 0 || getpid() == 1) return std::nullopt;
  const auto self = static_cast<int>(syscall(SYS_pidfd_open, getpid(), 0));
  if (self < 0) return std::nullopt;
  const pid_t between = fork();
  if (between == 0) {
    setsid();
    if (fork() == 0) Watch(self, watcher);
    _exit(0);
  }
  close(self);
  if (between < 0) return std::nullopt;
  waitpid(between, nullptr, 0);

  Outcome outcome;
  outcome.code = Execution(command).Start();
  return outcome;
}

void AdoptOrphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

bool AwaitOrphans(std::chrono::nanoseconds timeout) {
  // RunAttached left these blocked. One of them ends the wait.
  sigset_t stop;
  sigemptyset(&stop);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    sigaddset(&stop, signal);
  }
  const timespec pause{.tv_sec = 0, .tv_nsec = 5'000'000};
  const Clock::time_point deadline = Clock::now() + timeout;
  while (ReapOrphans(0)) {
    if (Clock::now() >= deadline || sigtimedwait(&stop, nullptr, &pause) > 0) {
      return false;
    }
  }
  return true;
}

bool IsRunning(std::int64_t process) {
  return kill(static_cast<pid_t>(process), 0) == 0 || errno == EPERM;
}

void ExitLike(const Outcome& outcome) {
  // The statuses that shells give.
  constexpr int kCannotRun = 126;
  constexpr int kNotFound = 127;
  constexpr int kSignalBase = 128;

  if (outcome.kind == Kind::kExited) std::exit(outcome.code);
  if (outcome.kind != Kind::kSignaled) {
    std::exit(outcome.code == ENOENT ? kNotFound : kCannotRun);
  }
  std::fflush(nullptr);
  DisableCoreDumps();  // Ours would replace the program's.
  std::signal(outcome.code, SIG_DFL);
  const sigset_t only = Only(outcome.code);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  raise(outcome.code);
  std::exit(kSignalBase + outcome.code);  // A container's first process lives.
}

void CatchInterrupts() {
  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    sigaction(signal, &action, nullptr);
  }
}

bool Interrupted() { return interrupted; }

void DisableCoreDumps() {
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
}

std::string SignalName(int signal) {
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? std::string("SIG") + name
                         : "signal " + std::to_string(signal);
}

std::string ShellLine(const Command& command) {
  std::string removed;
  std::string line;
  for (const auto& [name, value] : command.environment) {
    if (value) {
      line += name + "=" + Quote(*value) + " ";
    } else {
      removed += "-u " + Quote(name) + " ";
    }
  }
  if (!removed.empty()) line = "env " + removed + line;
  for (const std::string& argument : command.arguments) {
    line += Quote(argument) + " ";
  }
  line.pop_back();
  return line;
}

Command ShellCommand(const std::string& line) {
  return {{"/bin/sh", "-c", line}, {}};
}

std::string GetVariable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

}  // namespace clguard::tools
