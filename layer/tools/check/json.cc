#include "layer/tools/check/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <stdexcept>

#include "layer/tools/host/json_file.h"
#include "layer/tools/host/reports.h"

namespace clguard::tools::check {
namespace {

Json DeviceJson(const Device& device) {
  return {{"platform", device.platform},
          {"vendor", device.vendor},
          {"name", device.name},
          {"type", device.type},
          {"driver_version", device.driver_version}};
}

Json TallyJson(const Tally& tally) {
  Json counts = Json::object();
  for (const auto& [verdict, count] : tally.counts) {
    counts[std::string(Name(verdict))] = count;
  }
  return counts;
}

Json CellJson(const Results& results, const Cell& cell) {
  Json json = {{"scenario", results.rows[cell.row].name},
               {"layer", cell.layer},
               {"outcome", Name(cell.tally.Overall())},
               {"runs", cell.tally.Runs()},
               {"counts", TallyJson(cell.tally)},
               {"milliseconds", static_cast<int>(cell.seconds * 1000)}};
  if (cell.tally.Overall() != Verdict::kClean) {
    const Evidence example = cell.Example();
    json["detail"] = example.detail;
    json["command"] = example.command;
    json["output"] = example.output;
    if (!example.backtrace.empty()) json["backtrace"] = example.backtrace;
    if (!example.step.empty()) json["step"] = example.step;
  }
  for (const auto& [promise, runs] : cell.tally.broken) {
    json["broken"].push_back(promise);
  }
  if (cell.expected) json["expected"] = true;
  if (!cell.unexpected_passes.empty()) {
    json["unexpected_passes"] = cell.unexpected_passes;
  }
  if (cell.layer) json["findings"] = Json::array();
  for (const Finding& it : cell.findings) {
    json[it.is_notice ? "notices" : "findings"].push_back(
        {{"kind", it.kind}, {"count", it.count}, {"message", it.message}});
  }
  if (cell.slow_runs != 0) json["slow_runs"] = cell.slow_runs;
  if (!cell.saved.empty()) json["script"] = cell.saved;
  if (!cell.advice.empty()) json["advice"] = cell.advice;
  if (cell.baseline) {
    json["baseline_counts"] = TallyJson(*cell.baseline);
    json["change"] = Name(cell.change);
  }
  return json;
}

const Json& Member(const Json& object, const char* name,
                   bool (Json::*has_type)() const noexcept, const char* type) {
  if (!object.contains(name) || !(object[name].*has_type)()) {
    throw std::runtime_error(std::string("\"") + name +
                             "\" is missing or is not " + type);
  }
  return object[name];
}

std::string Text(const Json& object, const char* name) {
  return Printable(
      Member(object, name, &Json::is_string, "a string").get<std::string>());
}

const Json& List(const Json& object, const char* name) {
  return Member(object, name, &Json::is_array, "an array");
}

Tally ReadTally(const Json& result) {
  Tally tally;
  for (const auto& item :
       Member(result, "counts", &Json::is_object, "an object").items()) {
    const std::optional<Verdict> verdict = scenarios::ParseVerdict(item.key());
    if (!verdict) {
      throw std::runtime_error('"' + item.key() + "\" is not an outcome");
    }
    if (!item.value().is_number_unsigned() || item.value() > 10'000'000) {
      throw std::runtime_error(item.value().dump() + " is not a count of runs");
    }
    if (item.value() != 0) tally.counts[*verdict] = item.value().get<int>();
  }
  if (tally.counts.empty()) throw std::runtime_error("it has no runs");
  // Someone who edits a baseline may change one and not the other.
  if (Text(result, "outcome") != Name(tally.Overall())) {
    throw std::runtime_error(R"("outcome" disagrees with "counts")");
  }
  if (!result.contains("broken")) return tally;
  for (const Json& promise : List(result, "broken")) {
    if (!promise.is_string()) {
      throw std::runtime_error(promise.dump() + " is not a promise");
    }
    tally.broken[Printable(promise.get<std::string>())] = 1;
  }
  return tally;
}

// Each cell gets a row of its own. `seen` is of its device.
void ReadCell(const Json& result, std::set<std::pair<std::string, bool>>& seen,
              Results& results) {
  const std::string name = Text(result, "scenario");
  Cell cell;
  cell.device = results.devices.size() - 1;
  cell.row = results.rows.size();
  results.rows.push_back({name});
  try {
    cell.layer =
        Member(result, "layer", &Json::is_boolean, "true or false").get<bool>();
    cell.tally = ReadTally(result);
    if (!seen.emplace(name, cell.layer).second) {
      throw std::runtime_error("it is there twice");
    }
  } catch (const std::runtime_error& error) {
    throw std::runtime_error("in the result of " + name + ", " + error.what());
  }
  results.cells.push_back(cell);
}

Results ResultsIn(const Json& json) {
  const Json& version =
      Member(json, "version", &Json::is_number_integer, "a whole number");
  if (version != kFormatVersion) {
    throw std::runtime_error("it has version " + version.dump() +
                             ", and this clguard reads version " +
                             std::to_string(kFormatVersion));
  }
  Results results;
  // Older files lack it.
  results.ignore_results =
      json.contains("ignore_results") &&
      Member(json, "ignore_results", &Json::is_boolean, "true or false")
          .get<bool>();
  if (json.contains("shard")) results.shard = Shard::Parse(Text(json, "shard"));
  for (const Json& device : List(json, "devices")) {
    results.devices.push_back({Text(device, "platform"),
                               Text(device, "vendor"),
                               Text(device, "name"),
                               Text(device, "type"),
                               Text(device, "driver_version"),
                               {}});
    std::set<std::pair<std::string, bool>> seen;
    for (const Json& result : List(device, "results")) {
      ReadCell(result, seen, results);
    }
  }
  return results;
}

// The length of the character at the start of `text` if it is a control
// character or one that XML forbids, else 0.
std::size_t UnprintableLength(std::string_view text) {
  const auto byte = [text](std::size_t i) {
    return static_cast<unsigned char>(text[i]);
  };
  if (text[0] == '\t' || text[0] == '\n') return 0;
  if (byte(0) < 0x20 || byte(0) == 0x7f) return 1;
  if (byte(0) == 0xc2 && byte(1) < 0xa0) return 2;
  if (text.starts_with("\xef\xbf\xbe") || text.starts_with("\xef\xbf\xbf")) {
    return 3;
  }
  return 0;
}

}  // namespace

std::string ToJson(const Results& results) {
  Json json = {{"version", kFormatVersion},
               {"clguard", CLGUARD_VERSION},
               {"date", results.date},
               {"loader", results.loader},
               {"passed", results.Passed() && !results.interrupted},
               {"interrupted", results.interrupted},
               {"ignore_results", results.ignore_results},
               {"scenarios", Json::array()},
               {"devices", Json::array()}};
  if (results.shard.count > 1) {
    json["shard"] = std::to_string(results.shard.index) + '/' +
                    std::to_string(results.shard.count);
  }
  for (const Device& device : results.gone) {
    json["gone"].push_back(DeviceJson(device));
  }
  for (const Row& row : results.rows) {
    json["scenarios"].push_back({{"name", row.name},
                                 {"description", row.description},
                                 {"group", row.group},
                                 {"specification", row.standing},
                                 {"section", row.section}});
  }
  for (std::size_t i = 0; i < results.devices.size(); ++i) {
    Json device = DeviceJson(results.devices[i]);
    if (!results.earlier_devices.empty() && results.earlier_devices[i]) {
      device["compared_with"] = DeviceJson(*results.earlier_devices[i]);
      device["only_in_baseline"] = Json::array();
      for (const auto& [scenario, layer] : results.missing[i]) {
        device["only_in_baseline"].push_back(
            {{"scenario", scenario}, {"layer", layer}});
      }
    }
    device["results"] = Json::array();
    json["devices"].push_back(device);
  }
  for (const Cell& cell : results.cells) {
    json["devices"][cell.device]["results"].push_back(CellJson(results, cell));
  }
  return json.dump(2) + '\n';
}

Results ReadResults(const std::string& path) {
  return ResultsIn(ReadJsonFile(path, kMostResultsMib));
}

Results ReadBaseline(const std::string& path) {
  try {
    Results results = ReadResults(path);
    if (results.cells.empty()) throw std::runtime_error("it holds no results");
    return results;
  } catch (const std::exception& error) {
    throw std::runtime_error(
        Printable("cannot use the baseline " + path + ": " + error.what() +
                  ". Give a UTF-8 file that `clguard check --json` wrote."));
  }
}

std::string Printable(std::string_view bytes) {
  const auto valid =
      Json::parse(
          Json(bytes).dump(-1, ' ', false, Json::error_handler_t::replace))
          .get<std::string>();
  std::string text;
  for (std::string_view rest = valid; !rest.empty();) {
    const std::size_t length = UnprintableLength(rest);
    if (length == 0) {
      text += rest[0];
    } else if (!rest.starts_with("\r\n")) {
      text += "\xef\xbf\xbd";
    }
    rest.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return text;
}

}  // namespace clguard::tools::check
