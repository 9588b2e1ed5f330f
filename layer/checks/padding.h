// Asks the driver for longer buffers than the program did, and hides that.

#ifndef CLGUARD_LAYER_CHECKS_PADDING_H_
#define CLGUARD_LAYER_CHECKS_PADDING_H_

#include "layer/checks/call.h"

namespace clguard::checks {

// Has buffers padded beneath the rest of the layer, which so knows only the
// program's sizes. For start-up.
void InstallPadding(objects::Dispatch& next);

// Pads the buffer that this thread makes while it lasts, if that changes
// nothing else.
class Padding {
 public:
  Padding(cl_context context, cl_mem_flags flags, std::size_t size);
  ~Padding();
  Padding(const Padding&) = delete;
  Padding& operator=(const Padding&) = delete;

  std::size_t AddedTo(cl_mem buffer) const {
    return buffer == padded_ ? zone_ : 0;
  }

 private:
  friend void InstallPadding(objects::Dispatch& next);
  static cl_mem Create(auto create, cl_mem_flags flags, std::size_t size,
                       void* host);

  const std::size_t size_;
  std::size_t zone_ = 0;
  cl_mem padded_ = nullptr;
};

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_PADDING_H_
