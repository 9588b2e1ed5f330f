// `failed-call`: a call failed. That is a notice, since the program may have
// handled it, until the program goes on as if it had worked.

#ifndef CLGUARD_LAYER_CHECKS_FAILED_CALL_H_
#define CLGUARD_LAYER_CHECKS_FAILED_CALL_H_

#include <memory>
#include <string>

#include "layer/checks/access.h"

namespace clguard::checks {

struct Failure {
  const char* call;
  StackId stack;
  cl_int status;
  std::string what;
};

// After the driver's call, and with no lock. Reports a failure once, and
// returns it. Null if the call succeeded, or its failure needs no word.
std::shared_ptr<const Failure> Explain(Call& call);

// Of the last call that was to make such an object, if that failed.
std::shared_ptr<const Failure> FailedMakerOf(Kind kind)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks);
// A null handle in a new scope is not theirs.
void ForgetFailedMakers();

// `how` is what the program then did, in `call`.
Fault Ignored(const Failure& failure, Call& call, std::string_view how,
              Certainty certainty = Certainty::kCertain);

// A command that failed was to write something, which a later one reads.
void NoteLostWrites(const Command& command,
                    const std::shared_ptr<const Failure>& failure)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks);
void CheckLostWrites(Call& call, const Command& command)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks);

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_FAILED_CALL_H_
