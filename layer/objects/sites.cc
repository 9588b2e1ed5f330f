#include "layer/objects/sites.h"

#include <algorithm>
#include <map>

#include "layer/objects/census.h"
#include "layer/objects/drivers.h"
#include "layer/objects/table.h"
#include "layer/report/log.h"
#include "layer/settings.h"

namespace clguard::objects {
namespace {

using platform::Guard;
using report::StackId;

struct History {
  std::uint32_t generation = 0;
  std::string name;
  bool creation_matched = false;
  // How many are open of each stack, oldest first.
  std::vector<std::pair<StackId, std::uint32_t>> retains;
};

// Bounded, like the records, which are reused.
std::map<const Record*, History>& Histories()
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::sites) {
  static auto* const histories = new std::map<const Record*, History>;
  return *histories;
}

History* FindHistory(const Record& record)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::sites) {
  const auto found = Histories().find(&record);
  return found != Histories().end() &&
                 found->second.generation == record.generation()
             ? &found->second
             : nullptr;
}

History& HistoryOf(const Record& record)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::sites) {
  if (History* known = FindHistory(record)) return *known;
  return Histories()[&record] = {record.generation(), "", false, {}};
}

}  // namespace

StackId NoteBirthSite(const Record& record) {
  const StackId stack = report::CaptureStack();
  report::IgnoringOom([&] {
    if (CurrentSettings().leaks) WatchGrowth(record, stack);
    if (record.type() != Type::kKernel) return;
    // Asked now: at exit the driver may be gone. Too little room is an error,
    // which the context's callback would hear of.
    auto* const kernel = HandleOf<cl_kernel>(record);
    std::size_t size = 0;
    next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, 0, nullptr, &size);
    if (size == 0) return;
    std::string name(size, '\0');
    next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, size, name.data(),
                         nullptr);
    const Guard guard(locks::sites);
    HistoryOf(record).name = name.c_str();
  });
  return stack;
}

std::string KernelName(const Record& kernel) {
  const Guard guard(locks::sites);
  const History* const history = FindHistory(kernel);
  return history != nullptr ? history->name : "";
}

void NoteRetainSite(const Record& record) {
  if (!CurrentSettings().leaks) return;
  const StackId stack = report::CaptureStack();
  report::IgnoringOom([&] {
    const Guard guard(locks::sites);
    auto& retains = HistoryOf(record).retains;
    const auto same = std::ranges::find_if(
        retains, [&](const auto& each) { return each.first == stack; });
    ++(same != retains.end() ? *same : retains.emplace_back(stack, 0)).second;
  });
}

void NoteReleaseSite(const Record& record, StackId stack) {
  report::IgnoringOom([&] {
    const Guard guard(locks::sites);
    History* const history = FindHistory(record);
    if (history == nullptr || history->retains.empty()) return;
    auto& retains = history->retains;
    const auto kinship = [&](const auto& retain) {
      return report::Kinship(retain.first, stack);
    };
    // Of equals, the latest retain. But the creation comes before that, since a
    // leak shows it anyway.
    const auto nearest =
        std::ranges::max_element(retains.rbegin(), retains.rend(), {}, kinship);
    if (!history->creation_matched &&
        report::Kinship(record.made(), stack) >= kinship(*nearest)) {
      history->creation_matched = true;
    } else if (--nearest->second == 0) {
      retains.erase(std::prev(nearest.base()));
    }
  });
}

std::vector<StackId> UnmatchedRetains(const Record& record) {
  std::vector<StackId> stacks;
  const Guard guard(locks::sites);
  if (const History* history = FindHistory(record)) {
    for (const auto& retain : history->retains) stacks.push_back(retain.first);
  }
  return stacks;
}

}  // namespace clguard::objects
