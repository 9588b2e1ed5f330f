// The command lines of `clguard check`, `clguard merge` and `clguard reduce`.

#ifndef CLGUARD_LAYER_TOOLS_CLI_CHECK_COMMANDS_H_
#define CLGUARD_LAYER_TOOLS_CLI_CHECK_COMMANDS_H_

namespace CLI {
class App;
}  // namespace CLI

namespace clguard::tools {

// When one of them runs it sets `exit_status`, or throws a std::exception whose
// text names what was wrong with the request.
void AddCheckCommands(CLI::App& app, int& exit_status);

}  // namespace clguard::tools

#endif  // CLGUARD_LAYER_TOOLS_CLI_CHECK_COMMANDS_H_
