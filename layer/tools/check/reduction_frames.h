// Tells one crash from another with the same signal, by where it happens.

#ifndef CLGUARD_LAYER_TOOLS_CHECK_REDUCTION_FRAMES_H_
#define CLGUARD_LAYER_TOOLS_CHECK_REDUCTION_FRAMES_H_

#include <string>

namespace clguard::tools::check {

// The three top frames of the thread that has crashed, in what RunTrapped gave,
// such as "pocl_flush < clFlush < libOpenCL.so.1+0x3f1". Those of the C library
// and of the player do not count. Empty if no thread has crashed.
std::string TopFrames(const std::string& backtraces);

}  // namespace clguard::tools::check

#endif  // CLGUARD_LAYER_TOOLS_CHECK_REDUCTION_FRAMES_H_
