// The command line of the `clguard` program.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <exception>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "layer/entry/test_settings.h"
#include "layer/settings.h"
#include "layer/tools/cli/check_commands.h"
#include "layer/tools/cli/doctor.h"
#include "layer/tools/cli/explain/command.h"
#include "layer/tools/cli/kernel_trial.h"
#include "layer/tools/cli/probe.h"
#include "layer/tools/cli/run.h"

namespace clguard::tools {
namespace {

std::string FlagOf(std::string_view setting) {
  std::string flag = "--" + absl::AsciiStrToLower(std::string(setting));
  std::ranges::replace(flag, '_', '-');
  return flag;
}

std::string TestDefaults() {
  std::string text =
      "Here the defaults are:\n  --require-layer --error-exitcode=9\n ";
  for (const auto& [name, value] : entry::kTestSettings) {
    text += " " + FlagOf(name) + "=" + value;
  }
  return text;
}

void AddSettingOption(CLI::App& command, const SettingInfo& setting,
                      RunOptions& options) {
  const std::string flag = FlagOf(setting.name);
  const auto store = [&setting, &options](const CLI::results_t& values) {
    if (const auto fault = Settings().Set(setting.name, values.back())) {
      throw CLI::ValidationError(*fault);
    }
    options.settings[setting.name] = values.back();
    return true;
  };
  std::string help(setting.help);
  if (setting.is_boolean && setting.default_value == "off") {
    if (setting.values != "on, off")
      help.append("\nValues, after =: ").append(setting.values);
    // A switch: --leaks, or --leaks=off to override the environment.
    command.add_option(flag, store, help)
        ->expected(0)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
    return;
  }
  help.append("\nValues: ").append(setting.values);
  if (!setting.default_value.empty()) {
    help.append(". Default: ").append(setting.default_value);
  }
  command.add_option(flag, store, help)
      ->type_name("VALUE")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

// `verbatim` is the command line from the first "--" on.
void AddRunOptions(CLI::App* command, RunOptions& options,
                   const std::vector<std::string>& verbatim) {
  command->prefix_command();
  for (const SettingInfo& setting : kSettingList) {
    AddSettingOption(*command, setting, options);
  }
  command->add_flag("--require-layer", options.tree.require_layer,
                    "Exit with 125 if no process was guarded");
  command
      ->add_option("--sarif", options.tree.sarif,
                   "Write the findings as SARIF 2.1.0; implies --stacks")
      ->type_name("FILE");
  command
      ->add_option("--record", options.record,
                   "Write the program's calls as a lifetime script, with none "
                   "of its code or data")
      ->type_name("FILE");
  explain::AddHangOption(*command, options.hang_after);
  command->add_flag("--isolate", options.isolate,
                    "Keep the drivers' LLVM apart from the program's");
  command
      ->add_flag("--no-preload", options.no_preload,
                 "Rely on the loader's layer support, and preload nothing")
      ->excludes("--isolate");
  command
      ->add_option("--opencl", options.opencl,
                   "Put the stand-in in front of this OpenCL library, which is "
                   "a driver and no loader")
      ->type_name("PATH")
      ->check(CLI::ExistingFile);
  command->callback([command, &options, &verbatim] {
    std::vector<std::string>& words = options.command = command->remaining();
    if (!words.empty() && words.front().starts_with('-')) {
      throw CLI::ValidationError(words.front() + " is not an option of " +
                                 command->get_name());
    }
    const bool skip_dashes = words.empty() && !verbatim.empty();
    words.insert(words.end(), verbatim.begin() + (skip_dashes ? 1 : 0),
                 verbatim.end());
    if (words.empty()) throw CLI::RequiredError("A program to run");
    if (command->get_name() == "test") Test(options);
    Run(options);
  });
}

void AddDoctorCommands(CLI::App& app, std::string& argument, int& exit_status) {
  app.add_subcommand("doctor", "Check that the layer works on this machine")
      ->callback([&] { exit_status = Doctor(argument); })
      ->add_option("program", argument,
                   "Also check this program's loader and LLVM; it is not run");
  app.add_subcommand(kProbeCommand)
      ->group("")
      ->callback([&] { PrintProbe(argument); })
      ->add_option("loader", argument)
      ->required();
  const auto skipped = std::make_shared<std::vector<std::size_t>>();
  CLI::App* const trial = app.add_subcommand(kKernelTrialCommand)->group("");
  trial->callback([&, skipped] { RunKernelTrial(argument, *skipped); });
  trial->add_option("loader", argument)->required();
  trial->add_option("skipped", *skipped);
}

int Main(int argc, char** argv) {
  CLI::App app("Finds and survives bugs in OpenCL programs, and tests drivers.",
               "clguard");
  app.set_version_flag("--version", "clguard " CLGUARD_VERSION);
  app.require_subcommand(0, 1);
  app.failure_message([](const CLI::App*, const CLI::Error& error) {
    return std::string("clguard: ") + error.what() + "\nTry --help.\n";
  });

  // CLI11 would rewrite some of a program's arguments, such as "[a,b]".
  char** const end = argv + argc;
  const bool is_run = argc > 1 && (argv[1] == std::string_view("run") ||
                                   argv[1] == std::string_view("test"));
  char** const dashes =
      is_run ? std::find(argv, end, std::string_view("--")) : end;
  const std::vector<std::string> verbatim(dashes, end);

  int exit_status = 0;
  RunOptions run_options;
  RunOptions test_options;
  test_options.tree.require_layer = true;
  std::string doctor_argument;
  AddRunOptions(
      app.add_subcommand(
          "run",
          "Run a program under the layer: run [OPTIONS] -- PROGRAM [ARGS]"),
      run_options, verbatim);
  AddRunOptions(
      app.add_subcommand(
             "test",
             "Run tests with every check on: test [OPTIONS] -- COMMAND [ARGS]")
          ->footer(TestDefaults()),
      test_options, verbatim);
  AddDoctorCommands(app, doctor_argument, exit_status);
  explain::AddExplainCommand(app);
  AddCheckCommands(app, exit_status);
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return kUsageError;
  }
  return exit_status;
}

}  // namespace
}  // namespace clguard::tools

int main(int argc, char** argv) {
  try {
    return clguard::tools::Main(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "clguard: %s\n", error.what());
    return clguard::tools::kUsageError;
  }
}
