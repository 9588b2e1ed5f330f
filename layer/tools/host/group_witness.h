// Tells a signal that was sent to this process from one that was sent to its
// whole group, which the signal itself does not say. Linux only.

#ifndef CLGUARD_LAYER_TOOLS_HOST_GROUP_WITNESS_H_
#define CLGUARD_LAYER_TOOLS_HOST_GROUP_WITNESS_H_

#include <signal.h>

namespace clguard::tools {

// An idle child in this process's group, in which signals stay pending. Create
// it with all of them blocked.
class GroupWitness {
 public:
  GroupWitness();
  ~GroupWitness();
  GroupWitness(const GroupWitness&) = delete;
  GroupWitness& operator=(const GroupWitness&) = delete;

  // Whether it got that signal from the same sender. It then forgets it.
  bool AlsoGot(const siginfo_t& signal) const;

 private:
  pid_t process_ = -1;
  int socket_ = -1;
};

}  // namespace clguard::tools

#endif  // CLGUARD_LAYER_TOOLS_HOST_GROUP_WITNESS_H_
