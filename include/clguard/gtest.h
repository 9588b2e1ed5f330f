// Fails each GoogleTest test that misuses or leaks an OpenCL object, with the
// finding as its message.
//
// A test is judged once its fixture has been destroyed, and a suite's own
// objects after its TearDownTestSuite. What an Environment makes may live until
// exit. Link the program with clguard.
//
// Example, with gtest_main:
//
//   #include <clguard/gtest.h>
//
//   const bool kGuarded = clguard::InstallGTestListener();

#ifndef CLGUARD_GTEST_H_
#define CLGUARD_GTEST_H_

#include <clguard/clguard.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <cstring>
#include <string>

namespace clguard {
namespace gtest_internal {

inline void Fail(const char* /*kind*/, const char* message, void* /*data*/) {
  ADD_FAILURE_AT(nullptr, -1) << message;
}

inline void FailUnlessLeak(const char* kind, const char* message, void* data) {
  if (std::strcmp(kind, "leak") != 0) Fail(kind, message, data);
}

class Listener : public testing::EmptyTestEventListener {
 public:
  explicit Listener(const char* why_unguarded)
      : why_unguarded_(why_unguarded) {}

 private:
  // Not before, so that the tests can be listed on a machine with no driver.
  void OnEnvironmentsSetUpStart(const testing::UnitTest& /*all*/) override {
    if (!why_unguarded_.empty()) {
      ADD_FAILURE_AT(nullptr, -1)
          << "clguard cannot guard this process: " << why_unguarded_;
    }
    environments_ = clguard_scope_begin();
  }
  void OnEnvironmentsTearDownEnd(const testing::UnitTest& /*all*/) override {
    clguard_scope_end(environments_, FailUnlessLeak, nullptr);
  }

  void OnTestSuiteStart(const testing::TestSuite& /*suite*/) override {
    suite_ = clguard_scope_begin();
  }
  void OnTestSuiteEnd(const testing::TestSuite& /*suite*/) override {
    clguard_scope_end(suite_, Fail, nullptr);
  }

  void OnTestStart(const testing::TestInfo& /*test*/) override {
    test_ = clguard_scope_begin();
  }
  void OnTestEnd(const testing::TestInfo& test) override {
    // A failed assertion or a skip has cut its clean-up short.
    const bool is_cut =
        test.result()->HasFatalFailure() || test.result()->Skipped();
    clguard_scope_end(test_, is_cut ? FailUnlessLeak : Fail, nullptr);
  }

  const std::string why_unguarded_;
  std::int64_t environments_ = 0, suite_ = 0, test_ = 0;
};

}  // namespace gtest_internal

// Starts the layer with the checks of `clguard test`. Call it once, before the
// first OpenCL call. If it returns false, the run will fail and say why.
inline bool InstallGTestListener() {
  clguard_use_test_settings();
  const bool guarded = clguard_enable() == CLGUARD_OK;
  auto* const listener =
      new gtest_internal::Listener(guarded ? "" : clguard_last_error());
  testing::UnitTest::GetInstance()->listeners().Append(listener);
  return guarded;
}

// What is made while one of these lives may outlast the test, as the objects of
// a cache or a singleton do. Other findings still fail it.
class GTestKeeps {
 public:
  GTestKeeps() = default;
  ~GTestKeeps() {
    clguard_scope_end(scope_, gtest_internal::FailUnlessLeak, nullptr);
  }
  GTestKeeps(const GTestKeeps&) = delete;
  GTestKeeps& operator=(const GTestKeeps&) = delete;

 private:
  const std::int64_t scope_ = clguard_scope_begin();
};

}  // namespace clguard

#endif  // CLGUARD_GTEST_H_
