#include "layer/tools/check/devices.h"

#include <array>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "layer/tools/check/json.h"
#include "layer/tools/check/sanitizer.h"
#include "layer/tools/host/host.h"
#include "layer/tools/host/paths.h"
#include "layer/tools/scenarios/protocol.h"

namespace clguard::tools::check {
namespace {

namespace fs = std::filesystem;

Outcome RunLister(const EnvironmentChanges& environment, bool layer) {
  return RunCaptured(
      {{(LibexecPath() / "clguard-scenario").string(), scenarios::kListDevices},
       EnvironmentFor(environment, layer)},
      std::chrono::seconds(60));
}

std::string LibraryOf(const std::string& icd) {
  const fs::path path = PathOf(icd);
  if (!fs::is_regular_file(path)) {
    throw std::runtime_error("--icd " + icd + ": there is no such file");
  }
  if (absl::AsciiStrToLower(path.extension().string()) != ".icd") {
    return PathForLoader(fs::absolute(path));
  }
  std::array<char, 4096> line{};
  std::ifstream file(path);
  if (!(file >> std::ws).getline(line.data(), line.size()) && line[0] != '\0') {
    throw std::runtime_error("--icd " + icd + ": its line is over 4095 bytes");
  }
  std::string library = line.data();
  if (library.starts_with("\xef\xbb\xbf")) library.erase(0, 3);
  library.erase(library.find_last_not_of(" \t\r") + 1);
  if (library.empty()) {
    throw std::runtime_error("--icd " + icd + ": the file names no library");
  }
  return library;
}

// The variables that choose the driver. Inherited ones are spelled out too, so
// that the command which repeats a run works in another shell.
EnvironmentChanges DriverEnvironment(const std::string& icd) {
  EnvironmentChanges environment;
  for (const char* name :
       {"OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "LD_LIBRARY_PATH"}) {
    if (const std::string value = GetVariable(name); !value.empty()) {
      environment[name] = value;
    }
  }
  std::vector<std::string> drivers;
  if (icd.empty()) {
    for (const DriverEntry& it : RegisteredDrivers()) {
      drivers.push_back(it.library);
    }
  } else {
    // ocl-icd takes a library in the first. The Khronos loader finds no folder
    // there, and takes the second.
    environment["OCL_ICD_VENDORS"] = environment["OCL_ICD_FILENAMES"] =
        drivers.emplace_back(LibraryOf(icd));
  }
  AllowForSanitizer(drivers, environment);
  return environment;
}

bool IsChosen(const std::string& choice, const std::string& index,
              const std::string& name) {
  if (choice.empty()) return true;
  if (choice.size() <= 2 &&
      choice.find_first_not_of("0123456789") == std::string::npos) {
    return choice == index;
  }
  return absl::AsciiStrToLower(name).find(absl::AsciiStrToLower(choice)) !=
         std::string::npos;
}

struct Listed {
  std::string platform_index;
  std::string device_index;
  Device device;
};

std::vector<Listed> ListDevices(const std::string& icd) {
  const EnvironmentChanges environment = DriverEnvironment(icd);
  const Outcome outcome = RunLister(environment, false);
  const std::vector<std::string> lines = scenarios::ScenarioLines(outcome.out);
  // A driver that crashes at exit has still answered, and is worth checking.
  if (!outcome.Succeeded() &&
      (lines.empty() || outcome.kind == Outcome::Kind::kExited)) {
    throw std::runtime_error(
        Printable("cannot list the OpenCL devices with " +
                  (LibexecPath() / "clguard-scenario").string() + ": " +
                  Describe(outcome) + '\n' + outcome.out + outcome.err));
  }
  if (lines.empty()) {
    throw std::runtime_error(
        icd.empty() ? "no OpenCL device is installed; `clguard doctor` says "
                      "where the loader looks"
                    : "--icd " + icd + ": " + LibraryOf(icd) +
                          " does not load, or offers no device");
  }
  std::vector<Listed> listed;
  for (const std::string& line : lines) {
    auto& [platform_index, device_index, device] = listed.emplace_back();
    std::istringstream fields(Printable(line));
    std::getline(fields, platform_index, ':');
    for (std::string* field :
         {&device_index, &device.platform, &device.vendor, &device.name,
          &device.type, &device.driver_version}) {
      std::getline(fields, *field, '\t');
    }
    device.environment = environment;
    device.environment[scenarios::kDeviceVariable] =
        line.substr(0, line.find('\t'));
  }
  return listed;
}

}  // namespace

std::vector<Device> FindDevices(const Selection& selection,
                                std::vector<Device>* left_out) {
  std::vector<std::string> icds = selection.icds;
  if (icds.empty()) icds.emplace_back();
  std::vector<Device> devices;
  std::string others;
  for (const std::string& icd : icds) {
    for (const Listed& it : ListDevices(icd)) {
      if (IsChosen(selection.platform, it.platform_index, it.device.platform) &&
          IsChosen(selection.device, it.device_index, it.device.name)) {
        devices.push_back(it.device);
      } else {
        if (left_out != nullptr) left_out->push_back(it.device);
        others += "\n  --platform " + it.platform_index + " --device " +
                  it.device_index + "  " + it.device.Title();
      }
    }
  }
  if (devices.empty()) {
    throw std::runtime_error(
        "no device matches --platform and --device. These exist:" + others);
  }
  return devices;
}

bool NamesFit(const Selection& selection, const Device& device) {
  // Any index may have been this device's.
  return IsChosen(selection.platform, selection.platform, device.platform) &&
         IsChosen(selection.device, selection.device, device.name);
}

EnvironmentChanges EnvironmentFor(const EnvironmentChanges& device,
                                  bool layer) {
  EnvironmentChanges environment;
  if (layer) {
    environment["OPENCL_LAYERS"] = LayersWithClguard();
    Preload(environment);
  } else {
    // An administrator may have enabled the layer for every process.
    environment["CLGUARD_MODE"] = "off";
    if (!GetVariable("OPENCL_LAYERS").empty()) {
      environment["OPENCL_LAYERS"] = OtherLayers();
    }
    DropPreload(environment);
  }
  // A sanitizer's runtime must come first.
  if (const auto runtime = device.find("LD_PRELOAD"); runtime != device.end()) {
    std::optional<std::string>& list = environment["LD_PRELOAD"];
    const std::string rest = list.value_or(GetVariable("LD_PRELOAD"));
    const std::string first = runtime->second.value_or("");
    list = rest.starts_with(first) ? rest
           : rest.empty()          ? first
                                   : first + ':' + rest;
  }
  // Where both have a variable, the layer's has extended the device's.
  environment.insert(device.begin(), device.end());
  return environment;
}

bool LayerLoads(const Device& device) {
  const fs::path mark =
      fs::temp_directory_path() /
      ("clguard-check-" + std::to_string(std::random_device()()));
  if (!std::ofstream(mark)) {
    throw std::runtime_error("cannot create " + mark.string());
  }
  EnvironmentChanges environment = device.environment;
  environment["CLGUARD_LOADED_FILE"] = mark.string();
  RunLister(environment, true);
  const bool loaded = fs::file_size(mark) > 0;
  fs::remove(mark);
  return loaded;
}

}  // namespace clguard::tools::check
