#include "layer/tools/cli/check_commands.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <memory>
#include <thread>

#include "layer/tools/check/check.h"
#include "layer/tools/check/merge.h"
#include "layer/tools/check/reduce.h"

namespace clguard::tools {
namespace {

CLI::Option* AddText(CLI::App& command, const char* name, std::string& value,
                     const char* type, const char* help) {
  return command.add_option(name, value, help)->type_name(type);
}

CLI::Option* AddRepeatable(CLI::App& command, const char* name,
                           std::vector<std::string>& values, const char* type,
                           const char* help) {
  return command.add_option(name, values, help)
      ->type_name(type)
      ->allow_extra_args(false);
}

void AddDeviceOptions(CLI::App& command, check::DeviceOptions& options) {
  AddText(command, "--platform", options.selection.platform, "NAME",
          "Only this platform: its index or a part of its name");
  AddText(command, "--device", options.selection.device, "NAME",
          "Only this device: its index or a part of its name");
  AddRepeatable(command, "--icd", options.selection.icds, "FILE",
                "Use this driver, an .icd file or a library, in place of the "
                "installed ones");
  command.add_flag("--ignore-results", options.ignore_results,
                   "Judge only crashes, hangs and errors, not what kernels "
                   "compute: for simulators and null hardware");
  command
      .add_option("--timeout", options.timeout,
                  "Seconds after which a run counts as a hang")
      ->check(CLI::Range(0.1, 86'400.0))
      // No comparison holds for it, so it is outside no range.
      ->check([](const std::string& text) {
        return std::isnan(std::stod(text)) ? text + " is not a number" : "";
      })
      ->capture_default_str();
}

void AddChoiceOptions(CLI::App& command, check::Options& options) {
  check::Choice& choice = options.choice;
  AddRepeatable(command, "--filter", choice.filters, "PATTERN",
                "Only these scenarios and scripts: names, groups, globs or "
                "parts of names, separated by commas. Programs always run")
      ->delimiter(',');
  AddRepeatable(command, "--program", choice.programs, "COMMAND",
                "Also run this shell command; it is clean if it exits with 0, "
                "and unsupported with 77");
  AddRepeatable(command, "--require", choice.requirements, "NAME=COMMAND",
                "The same under a name, and fail unless every run is clean");
  AddRepeatable(command, "--script", choice.scripts, "FILE",
                "Also play this lifetime script, or those in this folder");
  CLI::Option* const generate =
      command
          .add_option("--generate", choice.generated,
                      "Play this many random scripts, and only the scenarios "
                      "that --filter names")
          ->check(CLI::Range(1U, 1'000'000U));
  command.add_option("--seed", choice.seed, "Which random scripts")
      ->check(CLI::Range(0U, UINT32_MAX))
      ->capture_default_str()
      ->needs(generate);
  AddText(command, "--save", options.save, "FOLDER",
          "Reduce the random scripts that fail, and save them here")
      ->needs(generate);
}

void AddCheckOptions(CLI::App& command, check::Options& options) {
  AddDeviceOptions(command, options);
  AddChoiceOptions(command, options);
  command.add_flag("--list", options.list,
                   "List the scenarios and run nothing");
  command.add_flag("--without-layer", options.without_layer,
                   "Leave out the runs with the layer");
  command.add_flag("--no-backtraces", options.no_backtraces,
                   "Do not run a debugger on crashes and hangs");
  command
      .add_option("--runs", options.runs,
                  "Run each scenario this many times; by default once, or "
                  "three times if "
                  "it may have passed by luck")
      ->check(CLI::Range(1, 100'000));
  options.jobs =
      static_cast<int>(std::clamp(std::thread::hardware_concurrency(), 1U, 8U));
  command.add_option("--jobs", options.jobs, "Run this many at a time")
      ->check(CLI::Range(1, 256))
      ->capture_default_str();
  AddText(command, "--json", options.json, "FILE", "Write the results as JSON");
  AddText(command, "--junit", options.junit, "FILE",
          "Write the results as JUnit XML");
  AddText(command, "--html", options.html, "FILE",
          "Write the results as a web page");
  command
      .add_option_function<std::string>(
          "--baseline",
          [&options](const std::string& path) { options.baseline = path; },
          "Compare with the file that an earlier --json wrote")
      ->type_name("FILE");
  AddRepeatable(command, "--expectations", options.expectations, "FILE",
                "Accept the known failures and flakes that this file lists");
  AddText(command, "--write-expectations", options.write_expectations, "FILE",
          "Write such a file, for the required results that failed");
  command
      .add_option_function<std::string>(
          "--shard",
          [&options](const std::string& text) {
            try {
              options.shard = check::Shard::Parse(text);
            } catch (const std::runtime_error& error) {
              throw CLI::ValidationError("--shard", error.what());
            }
          },
          "Run only the I-th of N equal shares; `clguard merge` joins them")
      ->type_name("I/N");
}

void AddReduceOptions(CLI::App& command, check::ReduceOptions& options) {
  AddText(command, "script", options.script, "FILE", "The script that fails")
      ->required();
  AddText(command, "--out", options.out, "FILE",
          "Write the reduced script here")
      ->required();
  AddText(command, "--c", options.c_program, "FILE",
          "Also write it as a standalone C program");
  AddDeviceOptions(command, options);
  command.add_flag("--with-layer", options.with_layer,
                   "Reduce a failure that the script has under the layer");
  command
      .add_option("--runs", options.runs,
                  "Give the script this many runs to fail")
      ->check(CLI::Range(1, 100'000))
      ->capture_default_str();
}

}  // namespace

void AddCheckCommands(CLI::App& app, int& exit_status) {
  CLI::App* command = app.add_subcommand(
      "check", "Test a driver's ordering, data, events, lifetimes and exit");
  command->footer(
      "Exit status: 1 for a regression, a new failure of what is required, an\n"
      "unexpected pass or a device that has gone; 2 for bad usage, no device "
      "or an\nunusable file; 130 if interrupted; otherwise 0.");
  const auto checking = std::make_shared<check::Options>();
  AddCheckOptions(*command, *checking);
  command->callback(
      [checking, &exit_status] { exit_status = check::Check(*checking); });

  command = app.add_subcommand(
      "merge", "Join the results of a check's shards into one baseline");
  const auto merging = std::make_shared<check::MergeOptions>();
  command->add_option("results", merging->files, "What each --json wrote")
      ->type_name("FILE")
      ->required();
  AddText(*command, "--json", merging->json, "FILE", "Write the whole here")
      ->required();
  command->callback([merging] { check::Merge(*merging); });

  command = app.add_subcommand(
      "reduce",
      "Shrink a lifetime script for as long as it fails the same way");
  command->footer(
      "Exit status: 0 if the script fails and was written; 1 if it does not "
      "fail;\n2 for bad usage or no device; 130 if interrupted.");
  const auto reducing = std::make_shared<check::ReduceOptions>();
  AddReduceOptions(*command, *reducing);
  command->callback(
      [reducing, &exit_status] { exit_status = check::Reduce(*reducing); });
}

}  // namespace clguard::tools
