#include "layer/platform/linux/driver_modules.h"

#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "absl/strings/ascii.h"

namespace clguard::platform {
namespace {

struct Loaded {
  ElfImage image;
  std::string path;
  std::string name;
  std::vector<std::string> needed;
  bool root = false;
  bool foreign = false;  // Never a driver's, whoever needs it.
  bool pin = false;
  bool chosen = false;
};

std::string_view Folder(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return path.substr(0, slash == path.npos ? 0 : slash);
}

std::string Canonical(const std::string& path) {
  std::array<char, PATH_MAX> resolved;
  return realpath(path.c_str(), resolved.data()) ? resolved.data() : path;
}

// "pocl" for "/usr/lib/libpocl.so.2".
std::string Stem(std::string_view path) {
  std::string_view name = FileName(path);
  if (name.starts_with("lib")) name.remove_prefix(3);
  return absl::AsciiStrToLower(std::string(name.substr(0, name.find('.'))));
}

bool NamesDriver(std::string_view folder, std::string_view icd) {
  const std::string name = absl::AsciiStrToLower(std::string(FileName(folder)));
  return name == Stem(icd) || name.find("ocl") != name.npos ||
         name.find("opencl") != name.npos;
}

// Calls `enter` for each module that `from` needs, and goes on through those
// for which it returns true.
template <class Enter>
void FollowNeeds(std::vector<Loaded>& modules, const Loaded& from,
                 const Enter& enter) {
  for (const std::string& name : from.needed) {
    const auto needed =
        std::find_if(modules.begin(), modules.end(), [&](const Loaded& module) {
          return module.name == name || FileName(module.path) == name;
        });
    if (needed != modules.end() && enter(*needed)) {
      FollowNeeds(modules, *needed, enter);
    }
  }
}

}  // namespace

bool IsPrivateFolder(std::string_view folder, std::string_view icd) {
  if (folder == Folder(icd)) return NamesDriver(folder, icd);
  return Folder(folder) == Folder(icd) && FileName(folder) == Stem(icd);
}

std::vector<DriverModule> FindDriverModules(std::span<const Address> roots) {
  std::vector<Loaded> modules;
  const auto self = reinterpret_cast<Address>(&FindDriverModules);
  ForEachImage([&](const ElfImage& image) {
    Loaded& module =
        modules.emplace_back(Loaded{image, std::string(image.path()),
                                    std::string(image.Name()), image.Needed()});
    module.foreign = image.Contains(getauxval(AT_PHDR)) || image.Contains(self);
    module.root = !module.foreign &&
                  std::any_of(roots.begin(), roots.end(), [&](Address root) {
                    return image.Contains(root);
                  });
    return true;
  });
  const std::string program = Canonical("/proc/self/exe");

  for (auto root = modules.begin(); root != modules.end(); ++root) {
    if (!root->root) continue;
    // The program's: what was loaded earlier, and what that needs. The second
    // part matters when a root was itself loaded at start-up.
    std::vector<bool> settled(modules.size());
    const auto settle = [&](const Loaded& module) {
      auto seen = settled[static_cast<std::size_t>(&module - modules.data())];
      if (seen || module.root) return false;
      seen = true;
      return true;
    };
    for (auto earlier = modules.begin(); earlier != root; ++earlier) {
      if (settle(*earlier)) FollowNeeds(modules, *earlier, settle);
    }
    const auto choose = [&](Loaded& module) {
      if (module.foreign || !settle(module)) return false;
      module.chosen = true;
      return true;
    };

    root->chosen = root->pin = true;
    FollowNeeds(modules, *root, choose);
    const std::string icd = Canonical(root->path);
    for (auto later = root + 1; later != modules.end(); ++later) {
      if (later->chosen || !NamesDriver(Folder(later->path), icd)) continue;
      const std::string folder = Canonical(std::string(Folder(later->path)));
      if (folder != Folder(program) && IsPrivateFolder(folder, icd) &&
          choose(*later)) {
        later->pin = true;
        FollowNeeds(modules, *later, choose);
      }
    }
  }

  std::vector<DriverModule> chosen;
  for (const Loaded& module : modules) {
    if (module.chosen) {
      chosen.push_back({module.image, module.pin ? module.path : ""});
    }
  }
  return chosen;
}

}  // namespace clguard::platform
