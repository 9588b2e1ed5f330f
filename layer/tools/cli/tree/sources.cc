#include "layer/tools/cli/tree/sources.h"

#include <algorithm>

#include "layer/tools/host/paths.h"

namespace clguard::tools::tree {

namespace fs = std::filesystem;

fs::path Located(const std::string& name, const fs::path& root) {
  fs::path file = PathOf(name).lexically_normal();
  std::error_code error;
  if (file.is_relative()) {
    // A class knows only its package.
    for (const char* folder : {"src/main/java", "src/test/java", "src"}) {
      if (fs::exists(root / folder / file, error)) return folder / file;
    }
    return file;
  }
  fs::path inside = fs::relative(file, root, error);
  return inside.empty() || *inside.begin() == ".." ? file : inside;
}

Origin OriginOf(const Json& frame, const fs::path& root) {
  if (!frame.contains("line") || !frame.contains("file")) {
    return Origin::kUnknown;
  }
  const fs::path file = Located(frame["file"], root);
  std::error_code error;
  const bool installed = std::ranges::any_of(file, [](const fs::path& part) {
    return part == "site-packages" || part == "dist-packages";
  });
  return file.is_relative() && !installed && fs::exists(root / file, error)
             ? Origin::kOwn
             : Origin::kForeign;
}

std::vector<std::pair<std::string, const Json*>> StacksOf(const Json& finding) {
  std::vector<std::pair<std::string, const Json*>> stacks;
  if (finding.contains("stacks")) {
    for (const auto& stack : finding["stacks"].items()) {
      stacks.emplace_back(stack.key(), &stack.value());
    }
  }
  if (finding.contains("retains")) {
    for (const Json& frames : finding["retains"]) {
      stacks.emplace_back("retained and not released", &frames);
    }
  }
  return stacks;
}

std::vector<Json> BlamedFrames(const Json& finding, const fs::path& root) {
  const auto stacks = StacksOf(finding);
  std::vector<Json> blamed;
  for (const Origin best : {Origin::kOwn, Origin::kForeign, Origin::kUnknown}) {
    for (const auto& stack : stacks) {
      for (const Json& frame : *stack.second) {
        if (OriginOf(frame, root) == best) blamed.push_back(frame);
      }
      if (!blamed.empty()) return blamed;
    }
  }
  return blamed;
}

}  // namespace clguard::tools::tree
