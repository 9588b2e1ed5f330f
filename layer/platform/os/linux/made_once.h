// A value that is made on first use. Unlike a local static it has no lock,
// which a forked child could find taken.

#ifndef CLGUARD_LAYER_PLATFORM_OS_LINUX_MADE_ONCE_H_
#define CLGUARD_LAYER_PLATFORM_OS_LINUX_MADE_ONCE_H_

#include <atomic>
#include <memory>

namespace clguard::platform {

// Each lambda has a value of its own, which is never destroyed. Threads that
// race may each call `make`, and all get the first result.
template <class Make>
const auto& MadeOnce(Make make) {
  using Value = const decltype(make());
  static constinit std::atomic<Value*> kept = nullptr;
  Value* known = kept;
  if (known != nullptr) return *known;
  auto made = std::make_unique<Value>(make());
  return kept.compare_exchange_strong(known, made.get()) ? *made.release()
                                                         : *known;
}

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_OS_LINUX_MADE_ONCE_H_
