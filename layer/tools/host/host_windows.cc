#include <windows.h>

#include <array>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "layer/platform/os/windows/win32.h"
#include "layer/tools/host/host.h"
#include "layer/tools/host/paths.h"

namespace clguard::tools {
namespace {

namespace fs = std::filesystem;
using platform::LongText;
using platform::Narrow;
using platform::Wide;

// Both are under HKLM.
constexpr char kVendorsKey[] = R"(SOFTWARE\Khronos\OpenCL\Vendors)";
constexpr char kLayersKey[] = R"(SOFTWARE\Khronos\OpenCL\Layers)";

std::error_code LastError() {
  return {static_cast<int>(GetLastError()), std::system_category()};
}

bool IsElevated() {
  TOKEN_ELEVATION elevation{};
  HANDLE token = nullptr;
  if (OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token)) {
    DWORD size = 0;
    GetTokenInformation(token, TokenElevation, &elevation, sizeof elevation,
                        &size);
    CloseHandle(token);
  }
  return elevation.TokenIsElevated != 0;
}

// Each value's name is a library, and its data is 0 unless it is turned off.
void AddVendorsKey(std::vector<DriverEntry>& drivers) {
  HKEY key = nullptr;
  if (RegOpenKeyExA(HKEY_LOCAL_MACHINE, kVendorsKey, 0, KEY_READ, &key)) return;
  LSTATUS status = ERROR_SUCCESS;
  for (DWORD index = 0; status == ERROR_SUCCESS || status == ERROR_MORE_DATA;
       ++index) {
    DWORD type = REG_NONE;
    DWORD off = 1;
    const std::wstring library = LongText([&](wchar_t* name, DWORD size) {
      DWORD bytes = sizeof off;
      status = RegEnumValueW(key, index, name, &size, nullptr, &type,
                             reinterpret_cast<BYTE*>(&off), &bytes);
      return size;
    });
    if (status == ERROR_SUCCESS && type == REG_DWORD && off == 0) {
      drivers.push_back({absl::StrCat("HKLM\\", kVendorsKey), Narrow(library)});
    }
  }
  RegCloseKey(key);
}

}  // namespace

const char* const kLoaderName = "OpenCL.dll";
const char* const kGetLoaderAdvice =
    "Update the graphics driver, which installs OpenCL.dll, or put the Khronos "
    "loader's OpenCL.dll beside the program and beside clguard.exe.";
const char* const kGetDriverAdvice =
    "Install your device's driver. One that is not a display driver needs a "
    "DWORD value of 0, named by its DLL's path, in "
    R"(HKLM\SOFTWARE\Khronos\OpenCL\Vendors.)";
const char* const kOneDriverAdvice =
    "A driver or another layer is broken. To find it, unset OPENCL_LAYERS and "
    "turn the drivers off one at a time.";
const char* const kLayerlessLoaders =
    "one that is linked into the program, or a driver that is opened directly";

std::string NotStartedAdvice() {
  return absl::StrCat(
      IsElevated() ? "This process is elevated. " : "",
      "An elevated process ignores OPENCL_LAYERS, so it is guarded only if "
      "clguard run can bring the layer in. Otherwise give every program the "
      "layer with a DWORD value in HKLM\\",
      kLayersKey, " whose name is ", PathForLoader(LayerPath()),
      " and whose data is its priority. OCL_ICD_ENABLE_TRACE=1 makes the "
      "loader name other causes.");
}

std::string StandInAdvice(const std::string& /*library*/) {
  return absl::StrCat(
      "Update the graphics driver, or copy ",
      (LayerPath().parent_path() / "clguard" / kLoaderName).string(), " and ",
      LayerPath().string(), " beside the program.");
}

// With a full path, the DLL's own folder is searched for what it needs, as it
// is when a loader opens a driver.
Library::Library(const std::string& name)
    : handle_(LoadLibraryExW(
          Wide(name).c_str(), nullptr,
          PathOf(name).is_absolute() ? LOAD_WITH_ALTERED_SEARCH_PATH : 0)) {
  if (handle_ != nullptr) return;
  const std::string reason = LastError().message();
  throw std::runtime_error(absl::StrCat(name, ": ", reason));
}

fs::path Library::Path() const {
  return LongText([&](wchar_t* path, DWORD size) {
    return GetModuleFileNameW(static_cast<HMODULE>(handle_), path, size);
  });
}

void* Library::Address(const char* name) const {
  return platform::FunctionOf<void>(static_cast<HMODULE>(handle_), name);
}

// Leaves out the drivers that display adapters register. Those show as
// platforms.
std::vector<DriverEntry> RegisteredDrivers() {
  std::vector<DriverEntry> drivers;
  for (const auto name : absl::StrSplit(GetVariable("OCL_ICD_FILENAMES"),
                                        kListSeparator, absl::SkipEmpty())) {
    drivers.push_back({"OCL_ICD_FILENAMES", std::string(name)});
  }
  AddVendorsKey(drivers);
  return drivers;
}

bool IsOpenClLibrary(const fs::path& module) {
  return module.filename() == kLoaderName;
}

bool SupportsLayers(const fs::path& loader) {
  std::ostringstream bytes;
  bytes << std::ifstream(loader, std::ios::binary).rdbuf();
  return bytes.str().find("OPENCL_LAYERS") != std::string::npos;
}

std::optional<fs::path> FindProgram(const std::string& name) {
  const fs::path file = LongText([&](wchar_t* path, DWORD size) {
    return SearchPathW(nullptr, Wide(name).c_str(), L".exe", size, path,
                       nullptr);
  });
  std::error_code error;
  if (fs::is_regular_file(file, error)) return file;
  return std::nullopt;
}

// Only the loader matters here, and Windows takes one beside the program first.
std::vector<fs::path> LoadedWith(const fs::path& module) {
  std::vector<fs::path> modules = {module};
  const fs::path loader = module.parent_path() / kLoaderName;
  if (fs::exists(loader)) modules.push_back(loader);
  return modules;
}

// An import names its DLL, so one module's symbols never replace another's.
std::optional<LlvmClash> FindLlvmClash(
    const std::vector<fs::path>& /*program*/,
    const std::vector<fs::path>& /*driver*/) {
  return std::nullopt;
}

void Preload(EnvironmentChanges& environment) {
  environment[kInjectVariable] = Narrow(LayerPath().native());
}

// Only a command's own variables count.
void DropPreload(EnvironmentChanges& /*environment*/) {}

void UseStandIn(const fs::path& /*opencl*/,
                EnvironmentChanges& /*environment*/) {
  throw std::runtime_error(
      "--opencl is for Linux. On Windows, copy " +
      (LayerPath().parent_path() / "clguard" / kLoaderName).string() + " and " +
      LayerPath().string() + " beside the program, and set CLGUARD_OPENCL.");
}

void Isolate(Command& /*command*/) {
  throw std::runtime_error(
      "--isolate is for Linux. On Windows a program's symbols never replace a "
      "driver's.");
}

fs::path CreateTemporaryFile() {
  std::array<wchar_t, MAX_PATH> name;
  const fs::path folder = fs::temp_directory_path();
  if (GetTempFileNameW(folder.c_str(), L"clg", 0, name.data()) == 0) {
    const std::error_code error = LastError();
    throw std::system_error(error, folder.string());
  }
  return name.data();
}

}  // namespace clguard::tools
