#include "layer/tools/cli/doctor.h"

#include <cstdio>
#include <filesystem>
#include <sstream>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "layer/settings.h"
#include "layer/tools/cli/kernel_trial.h"
#include "layer/tools/cli/probe.h"
#include "layer/tools/host/host.h"
#include "layer/tools/host/paths.h"
#include "layer/tools/host/process.h"

namespace clguard::tools {
namespace {

namespace fs = std::filesystem;
using absl::StrCat;

// Prints the results. A warning does not keep the layer from working.
class Diagnosis {
 public:
  void Ok(const char* topic, const std::string& text) {
    Line("ok", topic, text);
  }
  void Warning(const char* topic, const std::string& text,
               const std::string& remedy) {
    Line("warning", topic, text);
    Line("", "remedy", remedy);
  }
  void Problem(const char* topic, const std::string& text,
               const std::string& remedy) {
    ++problems_;
    Line("PROBLEM", topic, text);
    Line("", "remedy", remedy);
  }

  int Conclude() const {
    if (problems_ == 0) {
      std::puts("\nThe layer works.");
      return 0;
    }
    std::printf("\n%d problem%s found.\n", problems_,
                problems_ == 1 ? "" : "s");
    return 1;
  }

 private:
  static void Line(const char* verdict, const char* topic,
                   const std::string& text) {
    std::printf("%-8s %-11s %s\n", verdict, topic, text.c_str());
  }

  int problems_ = 0;
};

// The probe sees the user's settings, except those that would overwrite a
// file of theirs or blame it for the contexts that it leaves.
// With the layer, it is started as `clguard run` would start it.
enum class WithLayer : bool { kNo, kYes };
Command ChildFor(const char* name, const std::string& loader,
                 WithLayer with_layer) {
  Command command{{SelfPath().string(), name, loader},
                  {{"OPENCL_LAYERS", OtherLayers()},
                   {"CLGUARD_LOG", std::nullopt},
                   {"CLGUARD_REPORT", std::nullopt},
                   {"CLGUARD_LEAKS", std::nullopt},
                   {"CLGUARD_ERROR_EXITCODE", std::nullopt}}};
  if (with_layer == WithLayer::kNo) {
    command.environment["CLGUARD_MODE"] = "off";
    DropPreload(command.environment);
  } else {
    command.environment["OPENCL_LAYERS"] = LayersWithClguard();
    // A missing layer is for the probe to report.
    if (fs::exists(LayerPath())) Preload(command.environment);
  }
  return command;
}

Outcome RunChild(const Command& command) {
  Outcome outcome = RunCaptured(command, std::chrono::seconds(60));
  if (Interrupted()) throw std::runtime_error("interrupted");
  return outcome;
}

Outcome RunProbe(const std::string& loader, WithLayer with_layer) {
  return RunChild(ChildFor(kProbeCommand, loader, with_layer));
}

// A program may bring a loader of its own, under any name.
std::string LoaderOf(const std::vector<fs::path>& program) {
  for (const fs::path& module : program) {
    if (module != program.front() && IsOpenClLibrary(module)) {
      return module.string();
    }
  }
  return kLoaderName;
}

bool LayerIsOff() {
  Settings settings;
  return !settings.Set("mode", GetVariable("CLGUARD_MODE")) &&
         settings.mode == Mode::kOff;
}

void CheckLoader(const Probe& probe, Diagnosis& diagnosis) {
  const Probe::Loader& loader = probe.loader;
  if (!loader.error.empty()) {
    diagnosis.Problem("loader", loader.error, kGetLoaderAdvice);
    return;
  }
  const std::string what =
      StrCat(loader.path, " (",
             loader.name.empty() ? "a vendor's own loader" : loader.name, ")");
  const bool has_layers = SupportsLayers(loader.path);
  switch (probe.layer.route) {
    case entry::Route::kLayer:
      diagnosis.Ok("loader", what + " supports layers");
      return diagnosis.Ok("route", "the loader's layers, by OPENCL_LAYERS");
    case entry::Route::kTables:
      diagnosis.Ok("loader", what + (has_layers ? " ignores OPENCL_LAYERS here"
                                                : " does not support layers"));
      return diagnosis.Ok("route",
                          "the drivers' tables, by clguard run, clguard_enable "
                          "or LD_PRELOAD; OPENCL_LAYERS alone does nothing");
    case entry::Route::kStandIn:
      diagnosis.Ok("loader", loader.path + " is clguard's stand-in");
      return diagnosis.Ok("route", "the stand-in");
    case entry::Route::kNone:
      if (has_layers || probe.platforms.empty() || LayerIsOff()) {
        return diagnosis.Ok("loader",
                            what + (has_layers ? " supports layers"
                                               : " does not support layers"));
      }
      diagnosis.Problem(
          "loader",
          what +
              " does not support layers, and the layer saw it open no driver",
          StandInAdvice(loader.path));
  }
}

void CheckDrivers(const Probe& probe, Diagnosis& diagnosis) {
  for (const Probe::Driver& driver : probe.drivers) {
    if (driver.error.empty()) {
      diagnosis.Ok("driver", StrCat(driver.path, ", from ", driver.source));
    } else {
      diagnosis.Warning("driver", StrCat(driver.source, ": ", driver.error),
                        "Install that driver again, or remove its entry.");
    }
  }
  bool usable = false;
  for (const Probe::Platform& platform : probe.platforms) {
    const std::string what = StrCat(platform.name, " (", platform.version, ")");
    if (platform.fault.empty()) {
      usable = true;
      diagnosis.Ok("platform",
                   StrCat(what, ": ", absl::StrJoin(platform.devices, ", ")));
    } else {
      diagnosis.Warning("platform", StrCat(what, ": ", platform.fault),
                        "If you need this platform, check that its device is "
                        "present, enabled and open to this user.");
    }
  }
  if (!usable && probe.loader.error.empty()) {
    diagnosis.Problem("platform", "no driver offers a working device",
                      kGetDriverAdvice);
  }
}

void CheckLayer(const Probe& probe, Diagnosis& diagnosis) {
  const Probe::Layer& layer = probe.layer;
  if (!layer.error.empty()) {
    diagnosis.Problem("layer", layer.error,
                      "Install clguard again, and keep its folders together.");
    return;
  }
  Settings settings;
  const bool valid = !settings.Set("mode", GetVariable("CLGUARD_MODE"));
  if (valid &&
      (settings.mode == Mode::kOff || settings.mode == Mode::kObserve)) {
    diagnosis.Problem("layer",
                      StrCat("CLGUARD_MODE=", std::string(Name(settings.mode)),
                             " turns its protection off"),
                      "Unset CLGUARD_MODE.");
    return;
  }
  const std::string what =
      StrCat(LayerPath().string(), " (", layer.version, ")");
  if (!layer.active) {
    diagnosis.Problem("layer", what + " was not started by the loader",
                      NotStartedAdvice());
    return;
  }
  diagnosis.Ok("layer", what + " is active");
  for (const Probe::Platform& platform : probe.platforms) {
    if (platform.fault.empty() && !platform.counted) {
      diagnosis.Problem("layer", "it does not see calls to " + platform.name,
                        "Try again with no other layer in OPENCL_LAYERS.");
    } else if (!platform.frees_unseen.empty()) {
      diagnosis.Warning(
          "frees",
          StrCat("those of ", platform.name,
                 " cannot be seen: ", platform.frees_unseen),
          "Unset CLGUARD_HOOKS if it is set. Otherwise none is needed, but a "
          "stale handle is caught only until its address is used again.");
    } else if (platform.fault.empty()) {
      diagnosis.Ok("frees",
                   StrCat("those of ", platform.name,
                          " are seen, so dead handles keep their addresses"));
    }
  }
  if (layer.hooks_active) {
    diagnosis.Ok("exit hooks", "they passed their self-check");
  } else {
    diagnosis.Problem("exit hooks", "they are off: " + layer.hooks_reason,
                      "Unset CLGUARD_HOOKS if it is set. Without the hooks, "
                      "handles are guarded and work is drained, but have the "
                      "program call clguard_shutdown() before it exits.");
  }
}

void CheckSettings(const Outcome& outcome, Diagnosis& diagnosis) {
  constexpr std::string_view kWarning = "clguard: warning: ";
  std::istringstream messages(outcome.err);
  for (std::string line; std::getline(messages, line);) {
    // The probe opens each registered driver itself.
    if (line.starts_with(kWarning) &&
        line.find("past the layer") == line.npos) {
      diagnosis.Warning("settings", line.substr(kWarning.size()),
                        "Correct it, or unset the variable.");
    }
  }
}

void CheckSurvival(const Outcome& outcome, const std::string& loader,
                   Diagnosis& diagnosis) {
  if (outcome.Succeeded()) return;
  const std::string what =
      StrCat("a program that only makes a context ends with ",
             Describe(outcome), ReadProbe(outcome) ? " at exit" : "");
  if (RunProbe(loader, WithLayer::kNo).Succeeded()) {
    diagnosis.Problem("test run", what + ", but only with the layer",
                      "Try CLGUARD_EXIT=drain, then CLGUARD_HOOKS=off, and "
                      "report this output as a fault of clguard.");
  } else {
    diagnosis.Problem("test run", what + ", and also fails without the layer",
                      kOneDriverAdvice);
  }
}

void CheckSignals(const KernelTrials& trials, Diagnosis& diagnosis) {
  std::vector<std::string> sentences;
  const auto add = [&](const KernelTrial& trial) {
    if (trial.signals.empty()) return;
    sentences.push_back(
        StrCat(trial.who, " replaces the handlers of ", trial.signals));
  };
  add(trials.loading);
  for (const auto& [index, trial] : trials.platforms) add(trial);
  if (sentences.empty()) return;
  diagnosis.Warning(
      "signals", absl::StrJoin(sentences, ". "),
      "This can break a JVM, Julia and Ctrl-C. Start Java with "
      "LD_PRELOAD=$JAVA_HOME/lib/libjsig.so. Elsewhere, save those handlers "
      "with sigaction() before the first OpenCL call, and put them back after "
      "the first kernel has run. POCL_SIGFPE_HANDLER=0 keeps PoCL off SIGFPE.");
}

void CheckKernels(const std::string& loader, const std::string& program,
                  Diagnosis& diagnosis) {
  const KernelTrials trials = TryKernels(
      ChildFor(kKernelTrialCommand, loader, WithLayer::kYes), RunChild);
  for (const auto& [index, trial] : trials.platforms) {
    const std::string what = StrCat(trial.who, " ", trial.fault);
    if (trial.fault.empty()) {
      diagnosis.Ok("kernel", trial.who + " builds and runs one");
    } else if (trial.isolation_cures) {
      diagnosis.Problem(
          "kernel",
          what +
              ", because another driver's libraries, most often its LLVM, "
              "clash with its own",
          ShellLine({{"clguard", "run", "--isolate", "--",
                      program.empty() ? "PROGRAM" : program},
                     {}}));
    } else if (trial.fatal) {
      diagnosis.Problem("kernel", what, kOneDriverAdvice);
    } else {
      diagnosis.Warning("kernel", what,
                        "If you need this platform, check that its compiler "
                        "is installed.");
    }
  }
  CheckSignals(trials, diagnosis);
}

void CheckLlvm(const std::string& program, const std::vector<fs::path>& modules,
               const Probe& probe, Diagnosis& diagnosis) {
  if (modules.empty()) {
    diagnosis.Warning(
        "LLVM", program + " is not a dynamically linked program or library",
        "Name the program or library that it starts, and that uses OpenCL.");
    return;
  }
  bool found = false;
  for (const Probe::Driver& driver : probe.drivers) {
    if (!driver.error.empty()) continue;
    const auto clash = FindLlvmClash(modules, LoadedWith(driver.path));
    if (!clash) continue;
    found = true;
    diagnosis.Problem(
        "LLVM",
        StrCat("two copies will meet: the program's in ",
               clash->in_program.string(), " and the driver's in ",
               clash->in_driver.string(), " (", driver.source, ")"),
        clash->shared.empty()
            ? ShellLine({{"clguard", "run", "--isolate", "--", program}, {}})
            : StrCat("Both use ", clash->shared.string(),
                     ", which --isolate cannot separate. Link the program's "
                     "LLVM statically with hidden symbols, or use another "
                     "version of it."));
  }
  if (!found) {
    diagnosis.Ok("LLVM", StrCat("nothing that ", program,
                                " links has a copy that meets a driver's"));
  }
}

}  // namespace

int Doctor(const std::string& program) {
  CatchInterrupts();
  DisableCoreDumps();
  std::vector<fs::path> modules;
  if (!program.empty()) {
    const std::optional<fs::path> file = FindProgram(program);
    if (!file) throw std::runtime_error(program + ": no such program");
    modules = LoadedWith(*file);
  }
  const std::string loader = LoaderOf(modules);
  const Outcome outcome = RunProbe(loader, WithLayer::kYes);

  Diagnosis diagnosis;
  if (const std::optional<Probe> probe = ReadProbe(outcome)) {
    CheckLoader(*probe, diagnosis);
    CheckDrivers(*probe, diagnosis);
    if (probe->loader.error.empty()) CheckLayer(*probe, diagnosis);
    if (!probe->platforms.empty()) CheckKernels(loader, program, diagnosis);
    if (!program.empty()) CheckLlvm(program, modules, *probe, diagnosis);
  } else if (outcome.Succeeded()) {
    diagnosis.Problem("test run", "a driver ended the program: " + outcome.err,
                      kGetDriverAdvice);
  }
  CheckSettings(outcome, diagnosis);
  CheckSurvival(outcome, loader, diagnosis);
  return diagnosis.Conclude();
}

}  // namespace clguard::tools
