// A context's error callback must not hear of a failure that only the layer
// caused: a probe of its own, or a first try that it then repeats.

#ifndef CLGUARD_LAYER_API_CONTEXT_ERRORS_H_
#define CLGUARD_LAYER_API_CONTEXT_ERRORS_H_

#include <string>
#include <utility>
#include <vector>

#include "layer/platform/os/threads.h"
#include "layer/timeline/callbacks.h"

namespace clguard::api {

using ErrorCallback = void(CL_CALLBACK*)(const char*, const void*, size_t,
                                         void*);

// Replaces the callback and its data with the layer's.
timeline::CallbackId WrapErrorCallback(const char* call,
                                       ErrorCallback& function, void*& data);

// Collects the errors that are reported on this thread while it lasts. They are
// lost unless Deliver() is called.
class HeldErrors {
 public:
  HeldErrors() : outer_(std::exchange(current_, this)) {}
  ~HeldErrors() { current_ = outer_; }
  HeldErrors(const HeldErrors&) = delete;
  HeldErrors& operator=(const HeldErrors&) = delete;

  // Both end the collecting.
  void Drop() { current_ = outer_; }
  void Deliver() {
    Drop();
    if (!errors_.empty()) DeliverAll();
  }

  static void CL_CALLBACK OnError(const char* text, const void* details,
                                  size_t size, void* id);

 private:
  struct Error {
    std::string text;
    std::string details;
    void* id;
  };
  [[gnu::cold]] void DeliverAll();

  static inline constinit thread_local HeldErrors* current_ CLGUARD_FAST_TLS =
      nullptr;
  HeldErrors* outer_;
  std::vector<Error> errors_;
};

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_CONTEXT_ERRORS_H_
