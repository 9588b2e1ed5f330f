// Some drivers destroy an object on a thread of their own, after its last
// release has returned. That must be over before their destructors run.

#ifndef CLGUARD_LAYER_SHUTDOWN_DESTRUCTIONS_H_
#define CLGUARD_LAYER_SHUTDOWN_DESTRUCTIONS_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "layer/objects/callbacks.h"
#include "layer/platform/threads.h"

namespace clguard::shutdown {

// The objects whose end a destructor callback will announce. Make it before the
// objects are released, when the program's callbacks are muted.
class Destructions {
 public:
  Destructions();

  // Waits for those callbacks and, if one came on another thread, for the
  // threads to come to rest. A driver may keep an object, so it gives up when
  // nothing happens.
  void Await(platform::Clock::time_point deadline);

 private:
  std::size_t CountUnannounced();

  std::vector<objects::WeakRef> lingering_;
  std::vector<std::shared_ptr<objects::PendingCallback>> callbacks_;
};

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_DESTRUCTIONS_H_
