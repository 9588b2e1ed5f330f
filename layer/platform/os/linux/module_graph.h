// A copy of the list of loaded modules, and of which needs which.

#ifndef CLGUARD_LAYER_PLATFORM_OS_LINUX_MODULE_GRAPH_H_
#define CLGUARD_LAYER_PLATFORM_OS_LINUX_MODULE_GRAPH_H_

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "layer/platform/os/linux/elf_image.h"

namespace clguard::platform {

class ModuleGraph {
 public:
  struct Node {
    Address base;
    std::string path;  // Empty for the program.
    std::string name;  // By which others need it.
    std::vector<std::size_t> needs;
  };
  // A flag for each node.
  using Set = std::vector<bool>;

  // `visit` sees each module's image, in the order of the nodes.
  explicit ModuleGraph(const std::function<void(const ElfImage&)>& visit = {});

  // In load order.
  const std::vector<Node>& nodes() const { return nodes_; }

  // Those modules and all that they need.
  Set WithNeeds(Set modules) const;

 private:
  std::vector<Node> nodes_;
};

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_OS_LINUX_MODULE_GRAPH_H_
