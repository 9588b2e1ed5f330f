#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>
#include <stdexcept>
#include <system_error>

#include "layer/entry/private_queries.h"
#include "layer/platform/os/linux/elf_file.h"
#include "layer/tools/host/host.h"
#include "layer/tools/host/paths.h"

namespace clguard::tools {
namespace {

using platform::ElfFile;

namespace fs = std::filesystem;

std::vector<std::string> Split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) {
    parts.push_back(part);
  }
  return parts;
}

DriverEntry ReadIcdFile(const fs::path& file) {
  std::array<char, PATH_MAX> line{};  // No longer name could be opened.
  std::ifstream(file).getline(line.data(), line.size());
  return {file, line.data()};
}

// Calls `visit` with each function of LLVM or Clang that `module` exports.
// Weak ones are left out: anything that uses their headers has some.
template <class Visit>
void ForEachLlvmSymbol(const fs::path& module, Visit visit) {
  const ElfFile file(module.c_str());
  for (const ElfFile::Symbol& symbol : file.Symbols()) {
    if (symbol.defined && !symbol.weak &&
        (symbol.name.starts_with("_ZN4llvm") ||
         symbol.name.starts_with("_ZN5clang"))) {
      visit(symbol.name);
    }
  }
}

// A program calls these whether its sanitizer is linked statically or not.
const char* SanitizerOf(const fs::path& program) {
  const ElfFile file(program.c_str());
  for (const ElfFile::Symbol& symbol : file.Symbols()) {
    if (symbol.name == "__asan_init") return "AddressSanitizer";
    if (symbol.name == "__tsan_init") return "ThreadSanitizer";
    if (symbol.name == "__msan_init") return "MemorySanitizer";
  }
  return nullptr;
}

std::string JoinList(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() ? first + second
                                         : first + ":" + second;
}

bool Exports(const fs::path& module, std::string_view name) {
  const ElfFile file(module.c_str());
  return std::ranges::any_of(file.Symbols(),
                             [&](const ElfFile::Symbol& symbol) {
                               return symbol.defined && symbol.name == name;
                             });
}

constexpr const char* kPreloadName = "libclguard_preload.so";

fs::path Installed(const fs::path& relative) {
  fs::path file = LayerPath().parent_path() / relative;
  if (!fs::exists(file)) {
    throw std::runtime_error(file.string() +
                             " is missing. Install clguard again.");
  }
  return file;
}

// What a child will find in a variable.
std::string ValueIn(const EnvironmentChanges& environment, const char* name) {
  const auto changed = environment.find(name);
  return changed != environment.end() ? changed->second.value_or("")
                                      : GetVariable(name);
}

// LD_PRELOAD without any copy of clguard's library.
std::string OtherPreloads() {
  std::string list = GetVariable("LD_PRELOAD");
  std::ranges::replace(list, ' ', ':');
  std::string others;
  for (const std::string& library : Split(list, ':')) {
    if (fs::path(library).filename() != kPreloadName) {
      others = JoinList(others, library);
    }
  }
  return others;
}

}  // namespace

const char* const kLoaderName = "libOpenCL.so.1";
const char* const kGetLoaderAdvice =
    "Install an ICD loader (Debian: ocl-icd-libopencl1), and put its folder "
    "first in LD_LIBRARY_PATH if the system has another libOpenCL.so.1.";
const char* const kGetDriverAdvice =
    "Install your device's driver, or pocl-opencl-icd for the CPU. It needs an "
    ".icd file in /etc/OpenCL/vendors, or in $OCL_ICD_VENDORS if that is set.";
const char* const kOneDriverAdvice =
    "A driver or another layer is broken. To find it, unset "
    "OPENCL_LAYERS and set OCL_ICD_VENDORS to a folder with "
    "one driver's .icd file at a time.";
const char* const kLayerlessLoaders =
    "a driver that is itself named libOpenCL, which needs --opencl";

std::string NotStartedAdvice() {
  return "Mend the problems above. If there are none, OCL_ICD_DEBUG=7 "
         "(ocl-icd) "
         "or OCL_ICD_ENABLE_TRACE=1 (Khronos) makes the loader say why.";
}

std::string StandInAdvice(const std::string& library) {
  return "If it is a driver and no loader, use the stand-in: " +
         ShellLine(
             {{"clguard", "run", "--opencl", library, "--", "PROGRAM"}, {}});
}

Library::Library(const std::string& name)
    : handle_(dlopen(name.c_str(), RTLD_LAZY)) {
  if (handle_ == nullptr) throw std::runtime_error(dlerror());
}

fs::path Library::Path() const {
  const link_map* module = nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, &module);
  return module->l_name;
}

void* Library::Address(const char* name) const { return dlsym(handle_, name); }

// The union of what ocl-icd and the Khronos loader read.
std::vector<DriverEntry> RegisteredDrivers() {
  std::vector<DriverEntry> drivers;
  for (const std::string& name : Split(GetVariable("OCL_ICD_FILENAMES"), ':')) {
    drivers.push_back({"OCL_ICD_FILENAMES", name});
  }
  fs::path folder = GetVariable("OPENCL_VENDOR_PATH");
  if (folder.empty()) folder = "/etc/OpenCL/vendors";

  std::error_code error;
  const fs::path chosen = GetVariable("OCL_ICD_VENDORS");
  if (fs::is_directory(chosen, error)) {
    folder = chosen;
  } else if (chosen.extension() == ".icd") {
    const bool in_folder =
        !chosen.has_parent_path() && fs::exists(folder / chosen, error);
    drivers.push_back(ReadIcdFile(in_folder ? folder / chosen : chosen));
    return drivers;
  } else if (!chosen.empty()) {
    drivers.push_back({"OCL_ICD_VENDORS", chosen});
    return drivers;
  }
  for (const fs::path& file : fs::directory_iterator(folder, error)) {
    if (file.extension() == ".icd") drivers.push_back(ReadIcdFile(file));
  }
  std::ranges::stable_sort(drivers, {}, &DriverEntry::source);
  return drivers;
}

bool IsOpenClLibrary(const fs::path& module) {
  return Exports(module, "clGetPlatformIDs");
}

bool SupportsLayers(const fs::path& loader) {
  return ElfFile(loader.c_str()).bytes().find("OPENCL_LAYERS") !=
         std::string_view::npos;
}

std::optional<fs::path> FindProgram(const std::string& name) {
  std::error_code error;
  if (name.find('/') == std::string::npos) {
    for (const std::string& folder : Split(GetVariable("PATH"), ':')) {
      const fs::path file = fs::path(folder) / name;
      if (fs::is_regular_file(file, error) && access(file.c_str(), X_OK) == 0) {
        return file;
      }
    }
  }
  if (fs::is_regular_file(name, error)) return name;
  return std::nullopt;
}

std::vector<fs::path> LoadedWith(const fs::path& module) {
  // Our own dynamic linker, since a file can name any program as its own.
  const std::string linker(ElfFile(SelfPath().c_str()).Interpreter());
  std::vector<fs::path> modules = {fs::canonical(module)};
  // Unlike --list, this goes on past a library that is not found.
  const Outcome listing =
      RunCaptured({{linker, modules[0]}, {{"LD_TRACE_LOADED_OBJECTS", "1"}}},
                  std::chrono::seconds(60));
  // Each line is "\t[NAME => ]PATH (ADDRESS)".
  for (const std::string& line : Split(listing.out, '\n')) {
    const std::size_t start = line.find('/');
    const std::size_t end = line.rfind(" (0x");
    if (end == std::string::npos || start > end) continue;
    std::error_code error;
    const fs::path path = fs::canonical(line.substr(start, end - start), error);
    if (!error) modules.push_back(path);
  }
  if (modules.size() == 1) modules.clear();
  return modules;
}

std::optional<LlvmClash> FindLlvmClash(const std::vector<fs::path>& program,
                                       const std::vector<fs::path>& driver) {
  std::map<std::string, const fs::path*, std::less<>> owners;
  for (const fs::path& module : program) {
    ForEachLlvmSymbol(
        module, [&](std::string_view name) { owners.emplace(name, &module); });
  }
  LlvmClash clash;
  for (const fs::path& module : driver) {
    const bool shared = std::ranges::count(program, module) != 0;
    ForEachLlvmSymbol(module, [&](std::string_view name) {
      const auto owner = owners.find(name);
      if (owner == owners.end()) return;
      if (shared) {
        clash.shared = module;
      } else if (clash.in_driver.empty()) {
        clash.in_program = *owner->second;
        clash.in_driver = module;
      }
    });
  }
  if (clash.in_driver.empty()) return std::nullopt;
  return clash;
}

void Isolate(Command& command) {
  const std::string& name = command.arguments.front();
  if (const char* sanitizer = SanitizerOf(FindProgram(name).value_or(""))) {
    throw std::runtime_error(
        "--isolate cannot run " + name + ": it is built with " + sanitizer +
        ", which ends a program that opens a library with RTLD_DEEPBIND. Run "
        "it without --isolate, or build it without the sanitizer.");
  }
  command.environment[entry::kIsolateVariable] = "1";
}

void Preload(EnvironmentChanges& environment) {
  environment["LD_PRELOAD"] = OtherPreloads();
  AlsoPreload(Installed(kPreloadName), environment);
}

void AlsoPreload(const fs::path& library, EnvironmentChanges& environment) {
  // LD_PRELOAD splits at spaces and colons and has no quoting, but a bare name
  // is looked up in LD_LIBRARY_PATH, which may hold spaces.
  std::string name = library;
  if (name.find(' ') != std::string::npos) {
    name = library.filename();
    environment["LD_LIBRARY_PATH"] = JoinList(
        ValueIn(environment, "LD_LIBRARY_PATH"), library.parent_path());
  }
  environment["LD_PRELOAD"] =
      JoinList(name, ValueIn(environment, "LD_PRELOAD"));
  // The library says so too, but a program's own default options replace its.
  environment["ASAN_OPTIONS"] =
      JoinList("verify_asan_link_order=0", GetVariable("ASAN_OPTIONS"));
}

void DropPreload(EnvironmentChanges& environment) {
  if (GetVariable("LD_PRELOAD").find(kPreloadName) != std::string::npos) {
    environment["LD_PRELOAD"] = OtherPreloads();
  }
}

void UseStandIn(const fs::path& opencl, EnvironmentChanges& environment) {
  const fs::path stand_in = Installed(fs::path("clguard") / kLoaderName);
  const bool is_stand_in = Exports(opencl, entry::kStandInMark);
  if (is_stand_in || !IsOpenClLibrary(opencl)) {
    throw std::runtime_error(
        "--opencl " + opencl.string() +
        (is_stand_in
             ? ": that is the stand-in. Name the vendor's library."
             : ": that is no library with clGetPlatformIDs for this machine"));
  }
  environment[entry::kOpenClVariable] = opencl;
  environment["LD_LIBRARY_PATH"] =
      JoinList(stand_in.parent_path(), ValueIn(environment, "LD_LIBRARY_PATH"));
}

fs::path CreateTemporaryFile() {
  std::string name = fs::absolute(fs::temp_directory_path()) / "clguard-XXXXXX";
  const int file = mkstemp(name.data());
  if (file < 0) throw std::system_error(errno, std::generic_category(), name);
  close(file);
  return name;
}

}  // namespace clguard::tools
