#include "layer/tools/cli/explain/places.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_format.h"
#include "layer/platform/os/process.h"
#include "layer/platform/stacks/symbols.h"
#include "layer/report/stacks.h"
#include "layer/tools/cli/explain/snapshot.h"

namespace clguard::tools::explain {
namespace {

bool IsInWrapper(const platform::SourcePlace& place) {
  constexpr std::array kFolders = {"/usr/include/", "/include/c++/", "/CL/",
                                   "/boost/"};
  std::string file = place.file;
  std::ranges::replace(file, '\\', '/');
  return place.function.starts_with("cl::") ||
         std::ranges::any_of(kFolders, [&](const char* folder) {
           return file.find(folder) != file.npos;
         });
}

}  // namespace

const std::string& Places::Of(journal::Caller caller) {
  const auto [place, is_new] = places_.try_emplace(caller);
  if (is_new) place->second = Printable(Look(caller));
  return place->second;
}

std::string Places::Look(journal::Caller caller) {
  std::string text = "an unknown place";
  for (; caller != 0; caller >>= journal::kCallerBits) {
    const journal::Site* const site =
        file_.sites.Find(static_cast<journal::Id>(caller));
    const journal::Module* const module =
        site != nullptr ? file_.modules.Find(site->module) : nullptr;
    if (module == nullptr) break;
    const std::string& path = FileOf(*module);
    for (const platform::SourcePlace& place :
         path.empty() ? std::vector<platform::SourcePlace>(1)
                      : platform::SourceInFile(path, site->offset)) {
      text = place.line != 0
                 ? absl::StrFormat("%s:%d", report::ShortName(place.file),
                                   place.line)
                 : absl::StrFormat(
                       "%s+%#x%s%s", report::ShortName(module->path()),
                       site->offset, place.function.empty() ? "" : " in ",
                       place.function);
      if (!IsInWrapper(place)) return text;
    }
  }
  return text;
}

const std::string& Places::FileOf(const journal::Module& module) {
  const auto [found, is_new] = files_.try_emplace(&module);
  if (!is_new) return found->second;
  const std::string name(report::ShortName(module.path()));
  std::vector<std::string> candidates;
  for (const std::string& given : binaries_) {
    candidates.push_back(given);
    candidates.push_back(absl::StrFormat("%s/%s", given, name));
  }
  // On Windows, even to look for \\HOST\FILE is to log in there.
  if (module.path().find_first_not_of("/\\") < 2) {
    candidates.emplace_back(module.path());
  }
  bool is_other_build = false;
  for (const std::string& path : candidates) {
    const std::uint64_t build =
        platform::IsStream(path) ? 0 : journal::BuildOf(path);
    if (build != 0 && build == module.build) return found->second = path;
    is_other_build |= build != 0 && report::ShortName(path) == name;
  }
  missing_.insert(Printable(absl::StrFormat(
      "%s %s. For its lines, give the build that ran with --binaries.", name,
      is_other_build ? "is another build here" : "is not on this machine")));
  return found->second;
}

}  // namespace clguard::tools::explain
