#include "layer/tools/cli/recording.h"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "layer/entry/recorder_interface.h"
#include "layer/platform/os/process.h"
#include "layer/tools/host/json_file.h"
#include "layer/tools/host/paths.h"
#include "layer/tools/scripts/script.h"

namespace clguard::tools {
namespace {

namespace fs = std::filesystem;
using scripts::Verb;

// The recorder cannot know which exit handlers will matter.
scripts::Script WithoutIdleHandlers(const scripts::Script& script) {
  std::set<std::uint32_t> reached;
  for (const scripts::Step& step : script.steps) {
    if (step.verb == Verb::kHandler && !step.operands.empty()) {
      reached.insert(step.operands[0].id);
    }
  }
  std::vector<bool> dropped(script.steps.size());
  for (std::size_t i = 0; i < dropped.size(); ++i) {
    const scripts::Step& step = script.steps[i];
    dropped[i] = step.verb == Verb::kAtExit && step.made &&
                 !reached.contains(step.made->id);
  }
  return scripts::Renumbered(scripts::Without(script, dropped));
}

}  // namespace

Recording::Recording(const std::string& file, Command& command)
    : name_(file), path_(fs::weakly_canonical(fs::absolute(PathOf(file)))) {
  const fs::path recorder = LayerPath().parent_path() / entry::kRecorderFile;
  if (!fs::exists(recorder)) {
    throw std::runtime_error(recorder.string() +
                             " is missing. Install clguard again.");
  }
  if (platform::IsStream(file) || fs::is_directory(path_)) {
    throw std::runtime_error("--record " + file + ": give an ordinary file");
  }
  if (fs::exists(path_) && fs::file_size(path_) != 0 &&
      !scripts::MentionsHeader(path_.string())) {
    throw std::runtime_error("--record " + file +
                             ": that file exists, and is no script");
  }
  // The first process to make a context creates it.
  WriteTextFile(path_.string(), "");
  fs::remove(path_);
  earlier_ = OtherScripts();
  command.environment[entry::kRecordVariable] = path_.string();
}

std::vector<fs::path> Recording::OtherScripts() const {
  std::vector<fs::path> files;
  const std::string start = path_.stem().string() + '.';
  const std::string end = path_.extension().string();
  std::error_code ignored;
  for (const auto& entry :
       fs::directory_iterator(path_.parent_path(), ignored)) {
    const std::string name = entry.path().filename().string();
    if (name.size() > start.size() + end.size() && name.starts_with(start) &&
        name.ends_with(end) &&
        name.find_first_not_of("0123456789", start.size()) >=
            name.size() - end.size()) {
      files.push_back(entry.path());
    }
  }
  return files;
}

std::vector<std::string> Recording::Conclude(const Outcome& outcome) const {
  if (!fs::exists(path_)) {
    return {
        "warning: nothing was recorded, since no guarded process made a "
        "context"};
  }
  std::vector<std::string> messages;
  try {
    const scripts::Script script =
        WithoutIdleHandlers(scripts::Load(path_.string()));
    WriteTextFile(
        path_.string(),
        scripts::Format(script, "The program's end: " + Describe(outcome)));
    const auto skipped =
        std::ranges::count(script.steps, Verb::kSkip, &scripts::Step::verb);
    if (skipped != 0) {
      messages.push_back(
          absl::StrCat(name_, " marks ", skipped,
                       " of the calls with `skip`: they cannot be replayed"));
    }
  } catch (const std::runtime_error& error) {
    messages.push_back(absl::StrCat("warning: ", error.what()));
  }
  for (const fs::path& other : OtherScripts()) {
    if (std::ranges::count(earlier_, other) != 0) continue;
    messages.push_back("a further process was recorded in " + other.string());
  }
  return messages;
}

}  // namespace clguard::tools
