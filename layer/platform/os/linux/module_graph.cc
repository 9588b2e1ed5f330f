#include "layer/platform/os/linux/module_graph.h"

#include <map>

namespace clguard::platform {

ModuleGraph::ModuleGraph(const std::function<void(const ElfImage&)>& visit) {
  std::vector<std::vector<std::string>> needed;
  ForEachImage([&](const ElfImage& image) {
    nodes_.push_back({image.base(),
                      std::string(image.path()),
                      std::string(image.Name()),
                      {}});
    needed.push_back(image.Needed());
    if (visit) visit(image);
    return true;
  });
  std::map<std::string_view, std::size_t> by_name;
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    by_name.emplace(nodes_[i].name, i);
    by_name.emplace(FileName(nodes_[i].path), i);
  }
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    for (const std::string& name : needed[i]) {
      const auto found = by_name.find(name);
      if (found != by_name.end()) nodes_[i].needs.push_back(found->second);
    }
  }
}

ModuleGraph::Set ModuleGraph::WithNeeds(Set modules) const {
  std::vector<std::size_t> open;
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    if (modules[i]) open.push_back(i);
  }
  while (!open.empty()) {
    const Node& node = nodes_[open.back()];
    open.pop_back();
    for (const std::size_t need : node.needs) {
      if (!modules[need]) open.push_back(need);
      modules[need] = true;
    }
  }
  return modules;
}

}  // namespace clguard::platform
