// What the command uses of a glibc later than 2.28, for the portable build.

#ifndef CLGUARD_LAYER_CMAKE_OLD_GLIBC_H_
#define CLGUARD_LAYER_CMAKE_OLD_GLIBC_H_

#include <array>
#include <csignal>

#define SYS_pidfd_open 434  // On x86 and Arm.

// In the order of x86 and Arm.
inline const char* sigabbrev_np(int signal) {
  static_assert(SIGBUS == 7 && SIGSYS == 31);
  constexpr std::array kNames = {
      "HUP",  "INT",    "QUIT", "ILL",   "TRAP", "ABRT", "BUS",  "FPE",
      "KILL", "USR1",   "SEGV", "USR2",  "PIPE", "ALRM", "TERM", "STKFLT",
      "CHLD", "CONT",   "STOP", "TSTP",  "TTIN", "TTOU", "URG",  "XCPU",
      "XFSZ", "VTALRM", "PROF", "WINCH", "POLL", "PWR",  "SYS"};
  return signal >= 1 && signal <= SIGSYS
             ? kNames[static_cast<std::size_t>(signal - 1)]
             : nullptr;
}

#endif  // CLGUARD_LAYER_CMAKE_OLD_GLIBC_H_
