#include "layer/report/json_report.h"

#include <array>
#include <atomic>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "layer/platform/os/process.h"
#include "layer/report/finding.h"
#include "layer/settings.h"

namespace clguard::report {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;
constexpr std::array kOutcomes = {"done", "skipped", "timed-out"};

constinit std::atomic<Summary (*)()> summary_source = nullptr;

// Paths and drivers' names need not be valid UTF-8.
std::string Dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json ToJson(const std::vector<Frame>& frames) {
  Json json = Json::array();
  for (const Frame& frame : frames) {
    if (frame.folded) continue;
    Json& entry = json.emplace_back();
    entry["function"] = frame.function;
    entry["module"] = frame.module;
    entry["offset"] = absl::StrFormat("0x%x", frame.offset);
    if (!frame.file.empty()) entry["file"] = frame.file;
    if (frame.line != 0) entry["line"] = frame.line;
    if (frame.inlined) entry["inlined"] = true;
  }
  return json;
}

Json ToJson(const FindingGroup& group) {
  Json json;
  json["kind"] = Info(group.kind).name;
  json["count"] = group.count;
  json["call"] = group.call;
  json["object"] = group.object;
  json["module"] = group.module;
  json["message"] = group.message;
  if (group.bytes != 0) json["bytes"] = group.bytes;
  const auto add_stack = [&](const char* name, const auto& frames) {
    if (!frames.empty()) json["stacks"][name] = ToJson(frames);
  };
  add_stack("misused", group.misused);
  add_stack("released", group.released);
  add_stack(Name(group.made_means), group.made);
  for (const std::vector<Frame>& frames : group.retained) {
    json["retains"].push_back(ToJson(frames));
  }
  return json;
}

}  // namespace

void SetSummarySource(Summary (*source)()) { summary_source = source; }

std::string RenderReport(Progress progress) {
  const auto source = summary_source.load();
  const Summary summary = source != nullptr ? source() : Summary{};

  Json json;
  json["version"] = kFormatVersion;
  json["clguard"] = CLGUARD_VERSION;
  json["pid"] = platform::ProcessId();
  json["complete"] = progress == Progress::kComplete;
  json["mode"] = Name(CurrentSettings().mode);
  json["hooks"]["active"] = summary.hooks_active;
  json["hooks"]["reason"] = summary.hooks_reason;
  for (const char* list : {"drivers", "findings", "notices", "shutdown"}) {
    json[list] = Json::array();
  }
  for (const Summary::Driver& driver : summary.drivers) {
    Json& entry = json["drivers"].emplace_back();
    entry["name"] = driver.name;
    entry["version"] = driver.version;
    entry["frees"]["seen"] = driver.frees_unseen.empty();
    entry["frees"]["reason"] = driver.frees_unseen;
  }
  for (const FindingGroup& group : Groups()) {
    json[group.notice ? "notices" : "findings"].push_back(ToJson(group));
  }
  for (const Step& step : summary.steps) {
    Json& entry = json["shutdown"].emplace_back();
    entry["step"] = step.name;
    entry["outcome"] = kOutcomes[static_cast<std::size_t>(step.outcome)];
    entry["detail"] = step.detail;
    entry["count"] = step.count;
    entry["milliseconds"] =
        std::chrono::duration<double, std::milli>(step.time).count();
  }
  json["suppressed"] = SuppressedCount();
  json["unused_suppressions"] = Json::array();
  for (const SuppressionLine& line : UnusedSuppressions()) {
    Json& entry = json["unused_suppressions"].emplace_back();
    entry["line"] = line.number;
    entry["text"] = line.text;
  }
  json["root_device_releases"] = summary.root_device_releases;
  for (const Summary::Objects& objects : summary.objects) {
    Json& entry = json["objects"][std::string(objects.kind)];
    entry["created"] = objects.created;
    entry["live"] = objects.live;
  }
  if (CurrentSettings().report_every) json["live_sites"] = Json::array();
  for (const Summary::Site& site : summary.sites) {
    Json& entry = json["live_sites"].emplace_back();
    entry["object"] = site.kind;
    entry["count"] = site.count;
    entry["bytes"] = site.bytes;
    entry["made"] = ToJson(Resolve(site.made));
  }
  return Dump(json, 2);
}

std::string RenderUpdate(std::size_t index, const FindingGroup& group) {
  Json json;
  json["version"] = kFormatVersion;
  json["index"] = index;
  json["notice"] = group.notice;
  json["entry"] = ToJson(group);
  return Dump(json, -1);
}

}  // namespace clguard::report
