// Some drivers destroy an object on a thread of their own, after its last
// release has returned. That must be over before their destructors run.

#ifndef CLGUARD_LAYER_SHUTDOWN_DESTRUCTIONS_H_
#define CLGUARD_LAYER_SHUTDOWN_DESTRUCTIONS_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "layer/platform/os/threads.h"
#include "layer/timeline/callbacks.h"

namespace clguard::shutdown {

// Make it before the objects are released, when the program's callbacks are
// muted.
class Destructions {
 public:
  Destructions();

  // Waits for the destructor callbacks. If one came on another thread, or an
  // object has not been freed yet, also for the other threads to come to rest.
  // A driver may keep an object, so it gives up when nothing happens.
  void Await(platform::Clock::time_point deadline);

 private:
  std::size_t CountUnannounced();

  std::vector<std::shared_ptr<timeline::PendingCallback>> callbacks_;
};

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_DESTRUCTIONS_H_
