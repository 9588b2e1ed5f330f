#include "layer/tools/cli/run.h"

#include <cstdio>
#include <filesystem>
#include <stdexcept>
#include <system_error>
#include <tuple>

#include "layer/entry/test_settings.h"
#include "layer/settings.h"
#include "layer/tools/cli/explain/watch.h"
#include "layer/tools/cli/recording.h"
#include "layer/tools/cli/tree/summary.h"
#include "layer/tools/host/host.h"
#include "layer/tools/host/paths.h"
#include "layer/tools/host/process.h"

namespace clguard::tools {
namespace {

namespace fs = std::filesystem;

void Say(const std::string& message) {
  std::fprintf(stderr, "clguard: %s\n", message.c_str());
}

// The program may change its folder, or start others elsewhere, before the
// layer reads a path.
std::string Anchored(std::string_view name, const std::string& value) {
  Settings parsed;
  std::ignore = parsed.Set(name, value);
  std::string path;
  if (name == "REPORT") path = parsed.report;
  if (name == "JOURNAL") path = parsed.journal;
  if (name == "SUPPRESSIONS") path = parsed.suppressions;
  if (name == "LOG" && parsed.log != kLogStderr && parsed.log != kLogOff) {
    path = parsed.log;
  }
  return path.empty() ? value : fs::absolute(PathOf(path)).string();
}

// Empty if there is nowhere to put it, which must not stop the program.
fs::path CreateLoadedFile(std::string& why_not) {
  try {
    return CreateTemporaryFile();
  } catch (const std::system_error& error) {
    why_not = error.what();
    return {};
  }
}

bool IsEmptyFile(const fs::path& file) {
  std::error_code error;
  return fs::file_size(file, error) == 0;
}

void WarnNeverLoaded(const std::string& program) {
  Say("warning: the layer never loaded. The program made no OpenCL call, "
      "found no driver, or uses a library that the layer cannot get behind (" +
      std::string(kLayerlessLoaders) + "). To find out which: " +
      ShellLine({{"clguard", "doctor", program}, {}}));
}

}  // namespace

void Run(const RunOptions& options) {
  if (!fs::exists(LayerPath())) {
    throw std::runtime_error("the layer is not at " + LayerPath().string() +
                             ". Keep clguard's folders together.");
  }
  Command command{options.command, {{"OPENCL_LAYERS", LayersWithClguard()}}};
  for (const auto& [name, value] : options.settings) {
    command.environment[std::string(kSettingPrefix).append(name)] =
        Anchored(name, value);
  }
  // A kernel from its cache of binaries does not show what it only reads.
  if (tree::SettingsOf(command).validate.any()) {
    command.environment["PYOPENCL_NO_CACHE"] = "1";
  }
  if (!options.opencl.empty()) {
    UseStandIn(fs::absolute(PathOf(options.opencl)), command.environment);
  }
  if (!options.no_preload) Preload(command.environment);
  if (options.isolate) Isolate(command);
  std::optional<Recording> recording;
  if (!options.record.empty()) {
    if (tree::SettingsOf(command).mode == Mode::kOff) {
      throw std::runtime_error(
          "--record needs the layer. To record a program that it does not "
          "rescue, use --mode observe.");
    }
    recording.emplace(options.record, command);
  }
  tree::Collector collector(options.tree, command);
  explain::Watch journals(options.hang_after, command);
  std::string why_no_file;
  const fs::path loaded_file = CreateLoadedFile(why_no_file);
  if (!loaded_file.empty()) {
    command.environment[std::string(kLoadedFileVariable)] =
        loaded_file.string();
  }
  const std::string& program = options.command.front();
  std::error_code ignored;
  const auto check_loaded = [&] {
    const bool never_loaded = IsEmptyFile(loaded_file);
    fs::remove(loaded_file, ignored);
    if (never_loaded) WarnNeverLoaded(program);
    if (loaded_file.empty()) {
      Say("warning: cannot tell whether the layer loads: " + why_no_file);
    }
  };

  const bool has_work_after = recording || collector.AwaitsOutcome();
  std::optional<Outcome> failure;
  if (!has_work_after && !loaded_file.empty()) {
    failure = Become(command,
                     journals.Beside({[&] { return IsEmptyFile(loaded_file); },
                                      [&](int) { check_loaded(); }}));
  }
  journals.Begin();
  const OwnFiles files = has_work_after ? OwnFiles::kKeep : OwnFiles::kClose;
  const Outcome outcome = failure ? *failure : RunAttached(command, files);
  journals.Conclude(outcome);

  if (outcome.kind == Outcome::Kind::kNotStarted) {
    fs::remove(loaded_file, ignored);
    Say(program + ": " + Describe(outcome));
  } else {
    check_loaded();
  }
  const Outcome verdict = collector.Conclude(outcome);
  if (recording && outcome.kind != Outcome::Kind::kNotStarted) {
    for (const std::string& message : recording->Conclude(outcome))
      Say(message);
  }
  std::fputs(collector.summary().c_str(), stderr);
  ExitLike(verdict);
}

void Test(RunOptions options) {
  Settings given;
  for (const auto& [name, value] : options.settings) {
    std::ignore = given.Set(name, value);
  }
  // The layer would warn that this does nothing.
  if (given.mode == Mode::kObserve) {
    options.settings.try_emplace("HOST_MEMORY", "off");
  }
  for (const auto& [name, value] : entry::kTestSettings) {
    options.settings.try_emplace(name, value);
  }
  options.settings.try_emplace("ERROR_EXITCODE", "9");
  options.tree.summarise = true;
  try {
    Run(options);
  } catch (const std::exception& error) {
    const Outcome failure{Outcome::Kind::kExited, kUsageError, "", "", {}};
    std::fputs(tree::SummariseError(failure, error.what()).c_str(), stderr);
    ExitLike(failure);
  }
}

}  // namespace clguard::tools
