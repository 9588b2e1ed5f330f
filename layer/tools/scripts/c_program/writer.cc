#include "layer/tools/scripts/c_program/writer.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "layer/tools/scripts/c_program.h"
#include "layer/tools/scripts/c_program/runtime.h"
#include "layer/tools/scripts/stand_in_kernel.h"

namespace clguard::scripts {
namespace c_program {

using absl::StrAppend;
using absl::StrCat;
using absl::Substitute;

Writer::Writer(const Script& script, std::uint32_t speed)
    : script_(script), model_(Analyse(script)), speed_(speed) {
  for (const Step& step : script.steps) {
    has_threads_ |= step.thread != 0;
    if (step.verb == Verb::kLaunch || step.verb == Verb::kRecord) {
      patience_ += 2 * step[Option::kMicroseconds] / 1000;
    }
  }
}

std::string Writer::Program(std::string_view comment) {
  for (StepIndex index = 0; index < script_.steps.size(); ++index) {
    AddStep(index);
  }
  std::string code = StrCat(callbacks_, Functions(), Main());
  for (const Helper& helper : kHelpers) {
    if (code.find(helper.name) != code.npos) {
      StrAppend(&globals_, "\n", helper.code);
    }
  }
  // Nothing in the comment may end it, or join the next line to it.
  const std::string heading = absl::StrReplaceAll(
      std::string(comment),
      {{"\n", "\n// "}, {"\r", " "}, {"\\", "/"}, {"??", "?"}});
  return StrCat("// ", heading, "\n//\n", kOpening, Constants(code),
                "\nstatic cl_device_id device;\n", globals_, code);
}

std::string Writer::Constants(const std::string& code) const {
  std::string text;
  if (code.find("AWAIT(") != code.npos) {
    StrAppend(&text, "#define PATIENCE_MS ", patience_, "\n");
  }
  if (code.find("&source") == code.npos) return text;
  std::string source =
      absl::StrReplaceAll(kKernelSource, {{"\n", "\\n\"\n    \""}});
  source.erase(source.rfind('\n'));
  return StrCat(text, "#define KERNEL_NAME \"", kKernelName,
                "\"\n#define PARAMETERS ", ParameterOf(kArguments),
                "\n\nstatic const char* source =\n    \"", source, ";\n");
}

// A step runs on its thread, or after `exit` in one of the handlers.
void Writer::AddStep(StepIndex index) {
  const Step& step = script_.steps[index];
  const Note& note = model_.notes()[index];
  if (step.verb == Verb::kHandler) {
    handler_ =
        step.operands.empty() ? "last_handler" : NameOf(step.operands[0]);
  }
  const bool is_exiting = exiting_thread_ == step.thread;
  body_ = is_exiting ? &handlers_[handler_] : &threads_[step.thread];
  StrAppend(body_, "  // ", Format(step), "\n");
  const StepIndex number = index + 1;
  if (has_threads_) {
    Add(StrCat("wait_for(&turn, ", number, ");"));
    for (const StepIndex earlier : note.joins) {
      Add(Substitute("wait_for(&returned[$0], $1);",
                     script_.steps[earlier].thread, earlier + 1));
    }
    if (step.overlaps) Add(StrCat("turn = ", number + 1, ";"));
  }
  if (step.verb == Verb::kExit) {
    Exit(step, index);
  } else {
    Translate(step, note, index);
  }
  if (has_threads_) {
    Add(step.overlaps ? StrCat("returned[", step.thread, "] = ", number, ";")
                      : StrCat("turn = ", number + 1, ";"));
  }
  last_steps_[step.thread] = index;
}

void Writer::Add(const std::string& statement) {
  StrAppend(body_, "  ", statement, "\n");
}

void Writer::Check(const std::string& call) {
  Add(may_fail_ ? call + ";" : "CHECK(" + call + ");");
}

void Writer::Exit(const Step& step, StepIndex index) {
  for (const auto& [thread, last] : last_steps_) {
    const bool goes_on = std::any_of(
        script_.steps.begin() + index, script_.steps.end(),
        [thread = thread](const Step& it) { return it.thread == thread; });
    if (thread != 0 && !goes_on && !script_.steps[last].overlaps) {
      Add(StrCat("pthread_join(threads[", thread, "], NULL);"));
    }
  }
  exiting_thread_ = step.thread;
  Add("atexit(first_handler);");
  Add("exit(0);");
  body_ = &handlers_[handler_ = "first_handler"];
}

std::string Writer::Functions() {
  std::string code;
  if (has_threads_) {
    StrAppend(&globals_, "static pthread_t threads[", kMostThreads, "];\n");
  }
  if (exiting_thread_ && has_threads_) {
    body_ = &handlers_[handler_];
    Add(StrCat("wait_for(&turn, ", script_.steps.size() + 1, ");"));
  }
  for (const auto& [name, body] : handlers_) {
    StrAppend(&code, "\nstatic void ", name, "(void) {\n", body, "}\n");
  }
  std::string starts;
  std::string joins;
  for (const auto& [thread, body] : threads_) {
    if (thread == 0) continue;
    StrAppend(&code, "\nstatic void* thread", thread, "(void* unused) {\n",
              body, "  return unused;\n}\n");
    StrAppend(
        &starts,
        Substitute("  pthread_create(&threads[$0], NULL, thread$0, NULL);\n",
                   thread));
    StrAppend(&joins, "  pthread_join(threads[", thread, "], NULL);\n");
  }
  if (has_threads_ && script_.repeat != 0) {
    StrAppend(&joins,
              "  turn = 1;\n  for (int i = 0; i < 64; ++i) returned[i] = 0;\n");
  }
  if (exiting_thread_)
    joins = exiting_thread_ != 0U ? "  for (;;) sleep(1);\n" : "";
  return StrCat(code, "\nstatic void play(void) {\n", starts, threads_[0],
                joins, "}\n");
}

std::string Writer::Main() const {
  std::string early;
  if (model_.exits_busy()) {
    early =
        "  putenv(\"POCL_KERNEL_CACHE=0\");\n"
        "  putenv(\"MESA_SHADER_CACHE_DISABLE=true\");\n";
  }
  if (handlers_.contains("last_handler")) {
    early += "  atexit(last_handler);  // Like the destructor of a global.\n";
  }
  return StrCat(
      "\nint main(int argc, char** argv) {\n", Substitute(kMainOpening, early),
      script_.repeat > 1 ? Substitute(kRepeating, script_.repeat / 5,
                                      kMostAddedThreads, kMostGrowthKib)
                         : "  play();\n",
      "  return 0;\n}\n");
}

}  // namespace c_program

std::string ToC(const Script& script, std::uint32_t speed,
                std::string_view comment) {
  return c_program::Writer(script, speed).Program(comment);
}

}  // namespace clguard::scripts
