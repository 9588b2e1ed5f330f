// Which commands an unset user event holds back, directly or through others.

#ifndef CLGUARD_LAYER_TOOLS_SCRIPTS_MODEL_HOLDS_H_
#define CLGUARD_LAYER_TOOLS_SCRIPTS_MODEL_HOLDS_H_

#include <cstdint>
#include <vector>

namespace clguard::scripts {

// User events and commands are numbered together, as they are added.
using CommandIndex = std::uint32_t;

class Holds {
 public:
  void AddGate() { nodes_.push_back({1, {}}); }

  void AddCommand(const std::vector<CommandIndex>& follows) {
    const auto index = static_cast<CommandIndex>(nodes_.size());
    nodes_.emplace_back();
    for (const CommandIndex earlier : follows) {
      if (!IsHeld(earlier)) continue;
      nodes_[earlier].waiters.push_back(index);
      ++nodes_[index].blockers;
    }
  }

  // Returns all that is no longer held, the gate too.
  std::vector<CommandIndex> Open(CommandIndex gate) {
    std::vector<CommandIndex> freed = {gate};
    nodes_[gate].blockers = 0;
    for (std::size_t i = 0; i < freed.size(); ++i) {
      for (const CommandIndex waiter : nodes_[freed[i]].waiters) {
        if (--nodes_[waiter].blockers == 0) freed.push_back(waiter);
      }
    }
    return freed;
  }

  [[nodiscard]] bool IsHeld(CommandIndex index) const {
    return nodes_[index].blockers > 0;
  }

 private:
  struct Node {
    std::uint32_t blockers = 0;
    std::vector<CommandIndex> waiters;
  };

  std::vector<Node> nodes_;
};

}  // namespace clguard::scripts

#endif  // CLGUARD_LAYER_TOOLS_SCRIPTS_MODEL_HOLDS_H_
