// Atomic values that cost no more than plain ones.

#ifndef CLGUARD_LAYER_PLATFORM_OS_ATOMICS_H_
#define CLGUARD_LAYER_PLATFORM_OS_ATOMICS_H_

#include <atomic>
#include <cstdint>

#include "layer/platform/os/threads.h"

namespace clguard::platform {

// A field that is published by something else, such as a record's state. It is
// atomic only so that a program's own races stay harmless here.
template <class T>
class Relaxed {
 public:
  T operator()() const { return value_.load(std::memory_order_relaxed); }
  void Set(T value) { value_.store(value, std::memory_order_relaxed); }

 private:
  std::atomic<T> value_{};
};

// A number that only goes up.
class Watermark {
 public:
  std::uint64_t operator()() const { return value_.load(); }
  void Raise(std::uint64_t to) {
    std::uint64_t seen = value_.load(std::memory_order_relaxed);
    while (seen < to && !value_.compare_exchange_weak(seen, to)) {
    }
  }

 private:
  std::atomic<std::uint64_t> value_ = 0;
};

// The process's first thread to make a call.
inline constinit thread_local bool is_first_caller CLGUARD_FAST_TLS = false;

// An exact count. A locked instruction costs as much as a whole cheap call, so
// the first caller, often the only one, has a part that it alone writes.
template <class T>
class Tally {
 public:
  T operator()() const { return static_cast<T>(first_() + others_.load()); }
  void Add(int step) {
    if (is_first_caller) [[likely]] {
      first_.Set(static_cast<T>(first_() + static_cast<T>(step)));
    } else {
      others_.fetch_add(static_cast<T>(step));
    }
  }
  void Reset() {
    first_.Set(0);
    others_.store(0, std::memory_order_relaxed);
  }

 private:
  Relaxed<T> first_;
  std::atomic<T> others_{};
};

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_OS_ATOMICS_H_
