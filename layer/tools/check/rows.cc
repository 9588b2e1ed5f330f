#include "layer/tools/check/rows.h"

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <set>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "layer/report/glob.h"
#include "layer/tools/check/json.h"
#include "layer/tools/host/paths.h"
#include "layer/tools/scenarios/protocol.h"
#include "layer/tools/scripts/generator.h"
#include "layer/tools/scripts/model.h"
#include "layer/tools/scripts/protocol.h"

namespace clguard::tools::check {
namespace {

namespace fs = std::filesystem;

// A whole name, a group or a glob; failing those, a part of a name.
std::set<const Row*> Matches(const std::string& filter,
                             const std::vector<Row>& rows) {
  std::set<const Row*> matches;
  for (const Row& row : rows) {
    if (report::MatchGlob(filter, row.name) || filter == row.group) {
      matches.insert(&row);
    }
  }
  if (!matches.empty()) return matches;
  for (const Row& row : rows) {
    if (report::MatchGlob('*' + filter + '*', row.name)) matches.insert(&row);
  }
  if (!matches.empty()) return matches;
  throw std::runtime_error(Printable(
      "--filter " + filter + " matches no scenario; --list shows them all"));
}

Row RowForProgram(const std::string& shell_line) {
  Row row{"program: " + Printable(shell_line),
          "Given with --program; clean if it exits with 0", kProgramsGroup,
          "unknown"};
  row.shell_line = shell_line;
  return row;
}

Row RowForRequirement(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == text.npos ||
      text.find_first_not_of(" \t", equals + 1) == text.npos) {
    throw std::runtime_error(
        Printable("--require " + text + ": give NAME=COMMAND"));
  }
  Row row{Printable(text.substr(0, equals)),
          "Given with --require: " + Printable(text.substr(equals + 1)),
          kProgramsGroup, std::string(Name(scenarios::Standing::kRequired))};
  row.shell_line = text.substr(equals + 1);
  return row;
}

Row RowForGenerated(std::uint32_t seed, std::uint32_t index) {
  Row row = RowForScript(scripts::Generate(seed, index),
                         scripts::GeneratedName(seed, index));
  row.group = kGeneratedGroup;
  row.player_arguments = {scripts::kGeneratedFlag, std::to_string(seed),
                          std::to_string(index)};
  row.seed = seed;
  row.index = index;
  return row;
}

std::vector<fs::path> ScriptFiles(const std::string& given) {
  const fs::path path = PathOf(given);
  std::error_code error;
  if (fs::is_regular_file(path, error)) return {path};
  if (!fs::is_directory(path, error)) {
    throw std::runtime_error(
        Printable("--script " + given + ": there is no such file or folder"));
  }
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    const fs::path& file = entry.path();
    if (file.filename().string().starts_with('.')) continue;
    if (entry.is_regular_file() && (file.extension() == scripts::kExtension ||
                                    scripts::MentionsHeader(file.string()))) {
      files.push_back(file);
    } else {
      std::cerr << Printable("clguard: warning: " + file.string() +
                             " is no script, and is left out\n");
    }
  }
  if (files.empty()) {
    throw std::runtime_error(
        Printable("--script " + given + ": the folder holds no script"));
  }
  std::ranges::sort(files);
  return files;
}

std::vector<Row> OwnRows(const Choice& choice) {
  std::vector<Row> rows;
  const auto add = [&](const Row& row) {
    const auto same = std::ranges::find(rows, row.name, &Row::name);
    if (same == rows.end() && scenarios::FindScenario(row.name) == nullptr &&
        row.name != scenarios::kSimplestKernel &&
        !(choice.generated != 0 &&
          row.name.starts_with(absl::StrCat(kGeneratedGroup, "-")) &&
          row.name.find('.') == row.name.npos)) {
      rows.push_back(row);
    } else if (same == rows.end() || same->shell_line != row.shell_line ||
               same->player_arguments != row.player_arguments) {
      throw std::runtime_error("the name " + row.name +
                               " is taken, and a baseline goes by names");
    }
  };
  for (const std::string& it : choice.programs) add(RowForProgram(it));
  for (const std::string& it : choice.requirements) add(RowForRequirement(it));
  for (const std::string& given : choice.scripts) {
    for (const fs::path& file : ScriptFiles(given)) {
      add(RowForScript(scripts::Load(file.string()),
                       fs::absolute(file).lexically_normal().string()));
    }
  }
  for (std::uint32_t index = 1; index <= choice.generated; ++index) {
    rows.push_back(RowForGenerated(choice.seed, index));
  }
  return rows;
}

}  // namespace

Row RowForScript(const scripts::Script& script, const std::string& file) {
  const scripts::Breach breach = scripts::Analyse(script).breach();
  Row row{Printable(PathOf(file).filename().string()),
          breach.reason.empty() ? "It breaks no rule"
                                : absl::StrCat("At line ", breach.line, ", ",
                                               std::string(breach.reason)),
          kScriptsGroup, std::string(Name(breach.standing))};
  row.player_arguments = {file};
  for (const scripts::Step& step : script.steps) {
    constexpr std::uint64_t kForBuild = 250'000;
    const std::uint64_t expected =
        step[scripts::Option::kMicroseconds] +
        (step.verb == scripts::Verb::kBuild ? kForBuild : 100);
    row.own_time += std::chrono::microseconds(2 * expected);
  }
  return row;
}

std::vector<Row> ChooseRows(const Choice& choice) {
  std::vector<Row> all;
  for (const scenarios::Scenario& scenario : scenarios::Catalog()) {
    all.push_back(RowFor(scenario));
  }
  std::ranges::move(OwnRows(choice), std::back_inserter(all));
  std::set<const Row*> chosen;
  for (const std::string& filter : choice.filters) {
    chosen.merge(Matches(filter, all));
  }
  const bool narrows_search = std::ranges::any_of(chosen, &Row::IsGenerated);
  const auto is_wanted = [&](const Row& row) {
    if (chosen.contains(&row) || row.group == kProgramsGroup) return true;
    if (row.IsGenerated()) return !narrows_search;
    return choice.filters.empty() && (row.IsScript() || choice.generated == 0);
  };
  std::vector<Row> rows;
  for (Row& row : all) {
    if (is_wanted(row)) rows.push_back(std::move(row));
  }
  if (!choice.scripts.empty() &&
      std::ranges::count(rows, kScriptsGroup, &Row::group) == 0) {
    std::cerr << "clguard: warning: --filter leaves out every script; add "
                 "\"scripts\" to it to play them\n";
  }
  return rows;
}

std::set<std::string> KeepShard(Shard shard, std::vector<Row>& rows) {
  std::vector<Row> own;
  std::set<std::string> others;
  // In turn, since neighbours take about as long.
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (i % shard.count == shard.index - 1) {
      own.push_back(std::move(rows[i]));
    } else {
      others.insert(rows[i].name);
    }
  }
  rows = std::move(own);
  return others;
}

}  // namespace clguard::tools::check
