#include "layer/tools/cli/explain/command.h"

#include <cstdio>
#include <memory>

#include "absl/strings/str_join.h"
#include "layer/tools/cli/explain/explanation.h"

namespace clguard::tools::explain {

void AddExplainCommand(CLI::App& app) {
  struct Arguments {
    std::string file;
    Request request;
  };
  const auto given = std::make_shared<Arguments>();
  CLI::App* const command = app.add_subcommand(
      "explain",
      "Say from a journal why a program crashed, hangs or ran out of memory");
  command->add_option("file", given->file, "What CLGUARD_JOURNAL wrote")
      ->type_name("FILE")
      ->required();
  command
      ->add_option("--calls", given->request.calls,
                   "Show so many of each thread's last calls. Default: 10")
      ->type_name("N")
      ->check(CLI::NonNegativeNumber.description(""));
  command
      ->add_option("--binaries", given->request.binaries,
                   "A program or library with its debug information, or a "
                   "folder of them; may be repeated")
      ->type_name("PATH")
      ->allow_extra_args(false)
      ->check(CLI::ExistingPath.description(""));
  command->callback([given] {
    const Explanation text = Explain(TakeSnapshot(given->file), given->request);
    if (std::printf("%s\n\n%s\n", absl::StrJoin(text.verdict, "\n").c_str(),
                    absl::StrJoin(text.evidence, "\n").c_str()) < 0 ||
        std::fflush(stdout) != 0) {
      throw std::runtime_error("cannot write the explanation");
    }
  });
}

void AddHangOption(CLI::App& run, Period& hang_after) {
  const auto store = [&hang_after](const std::string& value) {
    // It is spelt as that setting is.
    Settings parsed;
    if (parsed.Set("REPORT_EVERY", value)) {
      throw CLI::ValidationError("--hang-after " + value +
                                 " is not valid; give off, or a duration of "
                                 "10ms or more such as 30s");
    }
    hang_after = parsed.report_every;
  };
  run.add_option_function<std::string>(
         "--hang-after", store,
         "Explain any OpenCL call that lasts this long, and go on waiting")
      ->type_name("DURATION")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

}  // namespace clguard::tools::explain
