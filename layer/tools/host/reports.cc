#include "layer/tools/host/reports.h"

#include <map>
#include <set>
#include <sstream>
#include <stdexcept>
#include <unordered_set>

#include "layer/report/run_folder.h"
#include "layer/tools/host/json_file.h"

namespace clguard::tools {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostReportMib = 1024;

// The updates hold every finding, and the report may have later counts.
void ApplyUpdates(const fs::path& path, Json& process) {
  std::map<std::size_t, Json> latest;
  std::istringstream lines(ReadTextFile(path.string(), kMostReportMib));
  // A last line with no end is still being written.
  for (std::string line; std::getline(lines, line) && !lines.eof();) {
    Json update = ParseJson(line);
    Json& known = latest[update.at("index").get<std::size_t>()];
    if (known.is_null() ||
        known["entry"]["count"] <= update.at("entry").at("count")) {
      known = std::move(update);
    }
  }
  std::map<std::string, std::size_t> positions;
  for (auto& [index, update] : latest) {
    const char* const name = update.at("notice") ? "notices" : "findings";
    Json& entry = process.at(name)[positions[name]++];
    if (entry.is_null() || entry["count"] < update["entry"]["count"]) {
      entry = std::move(update["entry"]);
    }
  }
}

void AddCount(Json& total, const Json& more) {
  total = (total.is_null() ? 0 : total.get<std::uint64_t>()) +
          more.get<std::uint64_t>();
}

void KeepCommon(Json& list, const Json& other) {
  std::unordered_set<std::string> wanted;
  for (const Json& item : other) wanted.insert(item.dump());
  std::erase_if(list.get_ref<Json::array_t&>(), [&](const Json& item) {
    return !wanted.contains(item.dump());
  });
}

// `drivers` has the text of each driver that `merged` lists.
void AddProcess(Json& merged, std::unordered_set<std::string>& drivers,
                Json process) {
  if (process.at("version") != merged["version"]) {
    throw std::runtime_error("it has another version of the format");
  }
  if (merged["processes"].empty()) {
    for (const char* key :
         {"pid", "mode", "hooks", "shutdown", "unused_suppressions"}) {
      merged[key] = process.at(key);
    }
  }
  Json summary;
  for (const char* key : {"pid", "complete", "mode", "hooks", "shutdown"}) {
    summary[key] = process.at(key);
  }
  summary["findings"] = 0;
  for (const Json& finding : process.at("findings")) {
    AddCount(summary["findings"], finding.at("count"));
  }
  merged["processes"].push_back(std::move(summary));
  if (!process["complete"].get<bool>()) merged["complete"] = false;

  for (const char* list : {"findings", "notices", "live_sites"}) {
    if (!process.contains(list)) continue;
    if (!merged.contains(list)) merged[list] = Json::array();
    for (Json& entry : process[list]) {
      entry["pid"] = process["pid"];
      merged[list].push_back(std::move(entry));
    }
  }
  for (const Json& driver : process.at("drivers")) {
    if (drivers.insert(driver.dump()).second) {
      merged["drivers"].push_back(driver);
    }
  }
  KeepCommon(merged["unused_suppressions"], process.at("unused_suppressions"));
  for (const char* key : {"suppressed", "root_device_releases"}) {
    AddCount(merged[key], process.at(key));
  }
  for (const auto& kind : process.at("objects").items()) {
    for (const char* key : {"created", "live"}) {
      AddCount(merged["objects"][kind.key()][key], kind.value().at(key));
    }
  }
}

}  // namespace

void SendReportsTo(const fs::path& folder, EnvironmentChanges& environment) {
  const std::string variable(report::kRunFoldersVariable);
  const std::string outer = GetVariable(variable);
  environment[variable] = (outer.empty() ? "" : outer + '\n') + folder.string();
}

Json MergeReports(const fs::path& folder) {
  Json merged = ParseJson(R"({"version": 1, "clguard": ")" CLGUARD_VERSION R"(",
      "pid": 0, "complete": true, "mode": "off",
      "hooks": {"active": false, "reason": "no process was guarded"},
      "processes": [], "drivers": [], "findings": [], "notices": [],
      "shutdown": [], "suppressed": 0, "unused_suppressions": [],
      "root_device_releases": 0, "objects": {}})");
  std::set<fs::path> stems;  // In the order of the processes' starts.
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    const std::string suffix = file.path().extension().string();
    if (suffix == report::kReportSuffix || suffix == report::kUpdatesSuffix) {
      stems.insert(fs::path(file.path()).replace_extension());
    }
  }
  std::unordered_set<std::string> drivers;
  for (const fs::path& stem : stems) {
    try {
      Json process = ReadJsonFile(stem.string().append(report::kReportSuffix),
                                  kMostReportMib);
      const fs::path updates = fs::path(stem) += report::kUpdatesSuffix;
      if (!process.at("complete").get<bool>() && fs::exists(updates)) {
        ApplyUpdates(updates, process);
      }
      AddProcess(merged, drivers, std::move(process));
    } catch (const std::exception& error) {
      throw std::runtime_error("cannot use a process's report, " +
                               stem.string() + ": " + error.what());
    }
  }
  return merged;
}

}  // namespace clguard::tools
