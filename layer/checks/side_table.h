// What validation knows about each object of one kind. An entry lasts until its
// object is gone, so no release needs to be followed.

#ifndef CLGUARD_LAYER_CHECKS_SIDE_TABLE_H_
#define CLGUARD_LAYER_CHECKS_SIDE_TABLE_H_

#include <memory>
#include <unordered_map>

#include "layer/checks/call.h"
#include "layer/objects/lookup.h"

namespace clguard::checks {

// A T that is never destroyed, for state under locks::checks.
template <class T, class Tag = T>
T& The() ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks) {
  static constinit T* state = nullptr;
  if (state == nullptr) state = new T;
  return *state;
}

template <class T>
class SideTable {
 public:
  std::shared_ptr<T> Find(const objects::Record* object) const {
    const auto found = entries_.find(object);
    return found != entries_.end() && found->second.object.get() != nullptr
               ? found->second.value
               : nullptr;
  }

  void Put(objects::Record* object, std::shared_ptr<T> value) {
    if (object == nullptr) return;
    if (entries_.size() >= sweep_at_) {
      std::erase_if(entries_, [](const auto& each) {
        const objects::Record* const record = each.second.object.get();
        return record == nullptr || record->Load().life != objects::Life::kHeld;
      });
      sweep_at_ = 2 * entries_.size() + kLeast;
    }
    entries_[object] = {objects::WeakRef(*object), std::move(value)};
  }

 private:
  static constexpr std::size_t kLeast = 64;
  struct Entry {
    objects::WeakRef object;
    std::shared_ptr<T> value;
  };
  std::unordered_map<const objects::Record*, Entry> entries_;
  std::size_t sweep_at_ = kLeast;
};

// Null for an object that validation has not seen made.
template <class T, objects::Handle H>
std::shared_ptr<T> Recall(H handle)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks) {
  return The<SideTable<T>>().Find(objects::Known(handle));
}

template <class T, objects::Handle H>
void Remember(H handle, std::shared_ptr<T> value)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks) {
  The<SideTable<T>>().Put(objects::Known(handle), std::move(value));
}

template <class T, objects::Handle H>
std::shared_ptr<T> LockAndRecall(H handle) {
  const Guard guard(locks::checks);
  return Recall<T>(handle);
}

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_SIDE_TABLE_H_
