// The command line's part: `clguard explain`, and the option of `run`.

#ifndef CLGUARD_LAYER_TOOLS_CLI_EXPLAIN_COMMAND_H_
#define CLGUARD_LAYER_TOOLS_CLI_EXPLAIN_COMMAND_H_

#include <CLI/CLI.hpp>

#include "layer/settings.h"

namespace clguard::tools::explain {

void AddExplainCommand(CLI::App& app);
void AddHangOption(CLI::App& run, Period& hang_after);

}  // namespace clguard::tools::explain

#endif  // CLGUARD_LAYER_TOOLS_CLI_EXPLAIN_COMMAND_H_
