// The driver's threads, and the commands and callbacks that they run. Every
// function needs the driver's lock.

#ifndef TESTS_FAKE_DRIVER_SCHEDULER_H_
#define TESTS_FAKE_DRIVER_SCHEDULER_H_

#include "tests/fake_driver/call.h"

namespace fakecl {

void StartThreads();
void MaybeLeakThread();
void PostCallback(std::function<void(Lock&)> callback);
void PostBuild(std::function<void(Lock&)> build);

// Adds a command to the queue that `call` names first. The command holds the
// call's objects, waits for its wait list and gives it an event.
void Submit(Call& call, cl_command_type type, Work work = {},
            cl_bool blocking = CL_FALSE);

// The body of a command that moves no data.
template <cl_command_type kType>
void SubmitInert(Call& call) {
  Submit(call, kType);
}

// Returns whether there was anything to flush.
bool Flush(cl_command_queue queue);
void SetStatus(cl_event event, cl_int status);
void WaitUntil(Call& call, const std::function<bool()>& done);
// Aborts on a thread of the driver's, which must not wait.
void RequireOwnThread(const Call& call);
// Flushes it, and waits until it is empty.
void AwaitQueue(Call& call, cl_command_queue queue);
void Sleep(Lock& lock, uint64_t microseconds);
cl_ulong Nanoseconds();

// Makes the call's command a user of the SVM or USM that `pointer` lies in.
void UsePointer(Call& call, const void* pointer);

// The compiler is a static that the first build constructs, and the code
// generator one that a worker constructs at the first launch. Each of these
// takes its time, and aborts if its static is destroyed first.
void RunCompiler(Lock& lock);
void RunCodeGenerator(Lock& lock);

}  // namespace fakecl

#endif  // TESTS_FAKE_DRIVER_SCHEDULER_H_
