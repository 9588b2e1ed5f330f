// Reads a kernel's source for what it is sure to do with its parameters. That
// only ever turns a notice into a finding, so whatever is not plain is left
// unknown.

#ifndef CLGUARD_LAYER_CHECKS_KERNEL_SOURCE_H_
#define CLGUARD_LAYER_CHECKS_KERNEL_SOURCE_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace clguard::checks {

struct Usage {
  std::string name;
  // It is declared as a pointer to const or to constant memory.
  bool is_const = false;
  // It is cast to a pointer that can be written through.
  bool loses_const = false;
  // These hold whatever the data is, if each of those parameters is above 0.
  bool is_used = false;
  bool is_stored_to = false;
  bool is_loaded_first = false;
  std::vector<std::size_t> if_positive{};
  // Each work-item does that to the element at its first global id.
  bool by_global_id = false;
  bool only_by_global_id = false;  // And nothing to any other.
  // That all goes only for ids below a bound, which may be one parameter.
  bool is_bounded = false;
  std::optional<std::size_t> bound = std::nullopt;
};

// One for each parameter of each function that may be a kernel, and whose
// definition is plain.
using Usages = std::map<std::string, std::vector<Usage>, std::less<>>;
Usages UsagesIn(std::string_view source);

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_KERNEL_SOURCE_H_
