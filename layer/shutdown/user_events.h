// Unset user events hold work back for ever. The layer fails them, but only
// when the program has had its chance to set them.

#ifndef CLGUARD_LAYER_SHUTDOWN_USER_EVENTS_H_
#define CLGUARD_LAYER_SHUTDOWN_USER_EVENTS_H_

#include <memory>
#include <vector>

#include "layer/objects/lifetime.h"

namespace clguard::shutdown {

// A wait that cannot end until these user events are set. The drain does not
// wait for it, and during exit it is broken off after a budget's length.
class GatedWait {
 public:
  GatedWait(const char* call, std::vector<objects::Hold> gates) {
    if (!gates.empty()) Begin(call, std::move(gates));
  }
  ~GatedWait() {
    if (watch_ != nullptr) End();
  }
  GatedWait(const GatedWait&) = delete;
  GatedWait& operator=(const GatedWait&) = delete;

 private:
  struct Watch;
  void Begin(const char* call, std::vector<objects::Hold> gates);
  void End();

  std::shared_ptr<Watch> watch_;
};

// Those that something waits for.
std::vector<objects::Hold> UnsetUserEvents();

void ReportUnset(const objects::Record& event, const char* call,
                 const char* action);
void FailUserEvent(objects::Record& event, const char* call);

}  // namespace clguard::shutdown

#endif  // CLGUARD_LAYER_SHUTDOWN_USER_EVENTS_H_
