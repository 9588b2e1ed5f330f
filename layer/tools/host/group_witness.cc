#include "layer/tools/host/group_witness.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace clguard::tools {
namespace {

// Answers each signal number with its sender, or -1, until the asker is gone.
[[noreturn]] void Testify(int socket) {
  // Or `pkill clguard` would pass for a signal to the group.
  prctl(PR_SET_NAME, "signal-witness");
  std::memset(program_invocation_name, ' ',
              std::strlen(program_invocation_name));
  for (int number = 0; recv(socket, &number, sizeof number, 0) > 0;) {
    sigset_t asked;
    sigemptyset(&asked);
    sigaddset(&asked, number);
    siginfo_t info{};
    const timespec now{};
    const pid_t sender =
        sigtimedwait(&asked, &info, &now) > 0 ? info.si_pid : -1;
    send(socket, &sender, sizeof sender, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

GroupWitness::GroupWitness() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) != 0) return;
  process_ = fork();
  if (process_ == 0) {
    close(ends[0]);
    Testify(ends[1]);
  }
  close(ends[1]);
  socket_ = ends[0];
}

GroupWitness::~GroupWitness() {
  close(socket_);
  // Its id is a stranger's if it has been reaped.
  if (process_ > 0 && waitpid(process_, nullptr, WNOHANG) == 0) {
    kill(process_, SIGKILL);
    waitpid(process_, nullptr, 0);
  }
}

bool GroupWitness::AlsoGot(const siginfo_t& signal) const {
  // The group may have been stopped, and this process alone continued.
  if (siginfo_t state{}; waitid(P_PID, static_cast<id_t>(process_), &state,
                                WSTOPPED | WNOHANG) == 0 &&
                         state.si_pid != 0) {
    kill(process_, SIGCONT);
  }
  pid_t sender = -1;
  return send(socket_, &signal.si_signo, sizeof(int), MSG_NOSIGNAL) > 0 &&
         recv(socket_, &sender, sizeof sender, 0) > 0 &&
         sender == signal.si_pid;
}

}  // namespace clguard::tools
