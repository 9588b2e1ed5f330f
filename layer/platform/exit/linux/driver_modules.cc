#include "layer/platform/exit/linux/driver_modules.h"

#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <set>

#include "absl/strings/ascii.h"
#include "layer/platform/hooks/linux/opened_names.h"
#include "layer/platform/os/linux/module_graph.h"

namespace clguard::platform {
namespace {

using Node = ModuleGraph::Node;
using Set = ModuleGraph::Set;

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

// Never held back, whoever needs it. A graphics library has modules of its own
// that would be finalised before it, and the recorder follows the program's
// exit.
bool IsForeign(const ElfImage& image) {
  return image.Contains(getauxval(AT_PHDR)) || image.IsRuntime() ||
         image.Contains(reinterpret_cast<Address>(&IsForeign)) ||
         image.NameStartsWith(
             {"libGL", "libEGL", "libOpenGL", "libva", "libclguard"});
}

// The strings in a module's constants that end like a library's name, without
// their folders. Also each of `folders` that is a string there.
std::set<std::string, std::less<>> NamesIn(
    Address base, const std::set<std::string_view>& folders) {
  std::set<std::string, std::less<>> names;
  ForEachImage([&](const ElfImage& image) {
    if (image.base() != base || image.ImportSlots("dlopen").empty())
      return true;
    image.ForEachText(
        ".so", [&](std::string_view text) { names.emplace(FileName(text)); });
    for (const std::string_view folder : folders) {
      if (image.HasText(folder)) names.emplace(folder);
    }
    return false;
  });
  return names;
}

// False before glibc 2.32, which does not say. If the program has a copy of the
// flag, that is the one in use.
bool NeverHadThreads() {
  const std::vector<void*> flags = FindExports("__libc_single_threaded");
  return !flags.empty() && *static_cast<const char*>(flags.front()) != 0;
}

class Search {
 public:
  Search(const DriverRoots& roots, const DriverModules& known)
      : known_(known),
        graph_([&](const ElfImage& image) { Classify(image, roots); }) {}

  DriverModules Run() {
    first_driver_ = static_cast<std::size_t>(
        std::ranges::find(is_driver_, true) - is_driver_.begin());
    for (std::size_t i = 0; i < size(); ++i) {
      if (is_driver_[i]) AddPrivateFolder(i);
      if (WasOpened(node(i).path) || WasOpened(node(i).name) ||
          WasOpened(FileName(node(i).path))) {
        (i > first_driver_ ? own_ : shared_)[i] = true;
      }
    }
    // What was opened before the layer could watch.
    const bool all_is_drivers = known_.empty() && OnlyTheLoaderRan();
    for (std::size_t i = first_driver_; i < size(); ++i) {
      if (all_is_drivers && !Tied()[i]) own_[i] = true;
      if (own_[i] && !known_.contains(node(i).base) &&
          (is_driver_[i] || !all_is_drivers)) {
        AddNamedBy(i);
      }
    }

    DriverModules found;
    const Set tied = Tied();
    for (std::size_t i = 0; i < size(); ++i) {
      if (!tied[i] || foreign_[i]) continue;
      found[node(i).base] = own_[i] ? Tie::kOwn : Tie::kShared;
    }
    return found;
  }

 private:
  std::size_t size() const { return graph_.nodes().size(); }
  const Node& node(std::size_t index) const { return graph_.nodes()[index]; }

  void Classify(const ElfImage& image, const DriverRoots& roots) {
    const bool root = std::ranges::any_of(
        roots.addresses, [&](Address each) { return image.Contains(each); });
    const auto known = known_.find(image.base());
    foreign_.push_back(IsForeign(image));
    is_driver_.push_back(root && !foreign_.back() && !image.IsLoader() &&
                         !image.Export("clGetLayerInfo"));
    own_.push_back(is_driver_.back() ||
                   (known != known_.end() && known->second == Tie::kOwn));
    // The loader and the other layers have no threads, and may have output.
    shared_.push_back(
        root || known != known_.end() ||
        std::ranges::any_of(roots.runtime_exports, [&](auto name) {
          return image.Export(name) != nullptr;
        }));
  }

  Set Tied() const {
    Set tied(size());
    for (std::size_t i = 0; i < size(); ++i) {
      tied[i] = (own_[i] || shared_[i]) && !foreign_[i];
    }
    return graph_.WithNeeds(std::move(tied));
  }

  // Whether nothing but the loader's start can have loaded what came after the
  // first driver: that one was not there from the beginning, and there has
  // never been another thread.
  bool OnlyTheLoaderRan() const {
    Set linked(size());
    linked[0] = true;
    linked = graph_.WithNeeds(std::move(linked));
    const auto from = linked.begin() + static_cast<long>(first_driver_);
    return std::count(from, linked.end(), true) == 0 && NeverHadThreads();
  }

  void AddPrivateFolder(std::size_t root) {
    const std::string icd = Canonical(node(root).path);
    for (std::size_t i = root + 1; i < size(); ++i) {
      if (own_[i] || !NamesDriver(Folder(node(i).path), icd)) continue;
      const std::string folder = Canonical(std::string(Folder(node(i).path)));
      own_[i] = IsPrivateFolder(folder, icd) &&
                folder != Folder(Canonical("/proc/self/exe"));
    }
  }

  // Modules that the opener's constants name, or whose folder they name if that
  // lies beneath the opener's own. One that was there before the driver is the
  // program's too, and the driver may open it at any time.
  void AddNamedBy(std::size_t opener) {
    const Set tied = Tied();
    const std::string home =
        std::string(Folder(Canonical(node(opener).path))) + '/';
    std::vector<std::size_t> candidates;
    std::set<std::string_view> folders;
    for (std::size_t i = is_driver_[opener] ? 0 : opener + 1; i < size(); ++i) {
      if (tied[i] || foreign_[i]) continue;
      candidates.push_back(i);
      const std::string_view folder = Folder(node(i).path);
      if (folder.starts_with(home)) folders.insert(folder);
    }
    if (candidates.empty()) return;
    const auto names = NamesIn(node(opener).base, folders);
    for (const std::size_t i : candidates) {
      if (names.contains(FileName(node(i).path)) ||
          (i > opener && names.contains(Folder(node(i).path)))) {
        (i > opener ? own_ : shared_)[i] = true;
      }
    }
  }

  const DriverModules& known_;
  Set foreign_, is_driver_, own_, shared_;
  const ModuleGraph graph_;
  std::size_t first_driver_ = 0;
};

}  // namespace

bool IsPrivateFolder(std::string_view folder, std::string_view icd) {
  if (folder == Folder(icd)) return NamesDriver(folder, icd);
  return Folder(folder) == Folder(icd) && FileName(folder) == Stem(icd);
}

DriverModules FindDriverModules(const DriverRoots& roots,
                                const DriverModules& known) {
  return Search(roots, known).Run();
}

}  // namespace clguard::platform
