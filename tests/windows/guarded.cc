// Starts a program as `clguard run` does: guarded LAYER PROGRAM [ARGUMENTS...]

#include "layer/tools/host/process.h"

int main(int argc, char** argv) {
  namespace tools = clguard::tools;
  tools::ExitLike(tools::RunAttached(
      {{argv + 2, argv + argc},
       {{"OPENCL_LAYERS", argv[1]}, {tools::kInjectVariable, argv[1]}}},
      tools::OwnFiles::kKeep));
}
