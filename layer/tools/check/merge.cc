#include "layer/tools/check/merge.h"

#include <iostream>
#include <set>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "layer/tools/check/baseline.h"
#include "layer/tools/check/check.h"
#include "layer/tools/check/json.h"
#include "layer/tools/host/json_file.h"
#include "layer/tools/host/reports.h"
#include "layer/tools/scenarios/protocol.h"

namespace clguard::tools::check {
namespace {

class Merger {
 public:
  void Add(const std::string& path) {
    const Results part = ReadResults(path);
    const Json json = ReadJsonFile(path, kMostResultsMib);
    if (json.at("interrupted").get<bool>()) {
      throw std::runtime_error("its check was interrupted");
    }
    if (merged_.empty()) Start(part, json);
    if (part.ignore_results != first_.ignore_results) {
      throw std::runtime_error(
          "only some files were made with --ignore-results");
    }
    if (part.shard.count != first_.shard.count) {
      throw std::runtime_error(absl::StrCat(
          "it is one of ", part.shard.count,
          " shards, and the first file one of ", first_.shard.count));
    }
    if (!shards_.insert(part.shard.index).second && part.shard.count > 1) {
      throw std::runtime_error(
          absl::StrCat("shard ", part.shard.index, " is given twice"));
    }
    if (!json.at("passed").get<bool>()) merged_["passed"] = false;
    for (const Json& row : json.at("scenarios")) {
      if (rows_.insert(row.at("name").get<std::string>()).second) {
        merged_["scenarios"].push_back(row);
      }
    }
    AddDevices(part.devices, json.at("devices"));
  }

  [[nodiscard]] std::string Finish() const {
    for (std::uint32_t index = 1; index <= first_.shard.count; ++index) {
      if (shards_.contains(index)) continue;
      throw std::runtime_error(absl::StrCat("cannot merge: shard ", index, "/",
                                            first_.shard.count, " is missing"));
    }
    if (cells_.empty()) throw std::runtime_error("the files hold no results");
    return merged_.dump(2) + '\n';
  }

  [[nodiscard]] std::size_t size() const { return cells_.size(); }

 private:
  void Start(const Results& part, const Json& json) {
    first_ = part;
    merged_ = json;
    merged_.erase("shard");
    merged_["scenarios"] = Json::array();
    for (Json& device : merged_["devices"]) device["results"] = Json::array();
  }

  // Two machines of one CI may give the same device different names.
  void AddDevices(const std::vector<Device>& devices, const Json& json) {
    if (devices.size() != first_.devices.size()) {
      throw std::runtime_error("it has other devices than the first file");
    }
    const auto matches = MatchDevices(devices, first_.devices);
    for (std::size_t i = 0; i < devices.size(); ++i) {
      const std::optional<std::size_t>& match = matches[i];
      if (!match ||
          first_.devices[*match].driver_version != devices[i].driver_version) {
        throw std::runtime_error(devices[i].Title() +
                                 " is not in the first file");
      }
      for (const Json& result : json[i]["results"]) {
        const auto name = result["scenario"].get<std::string>();
        if (cells_.emplace(*match, name, result["layer"].get<bool>()).second) {
          merged_["devices"][*match]["results"].push_back(result);
        } else if (name != scenarios::kSimplestKernel) {  // Each shard runs it.
          throw std::runtime_error(name + " is in an earlier file too");
        }
      }
    }
  }

  Results first_;
  Json merged_ = Json::object();
  std::set<std::uint32_t> shards_;
  std::set<std::string> rows_;
  std::set<std::tuple<std::size_t, std::string, bool>> cells_;
};

}  // namespace

void Merge(const MergeOptions& options) {
  CheckOutputs(options.files, {options.json});
  Merger merger;
  for (const std::string& path : options.files) {
    try {
      merger.Add(path);
    } catch (const std::exception& error) {
      throw std::runtime_error(
          Printable("cannot merge " + path + ": " + error.what()));
    }
  }
  WriteTextFile(options.json, merger.Finish());
  std::cout << "Merged " << merger.size() << " results into " << options.json
            << '\n';
}

}  // namespace clguard::tools::check
