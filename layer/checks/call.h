// One call of the program's, as validation sees it.
//
// api/validation.h gives each call to a *checker*, an ordinary function that
// takes a Call and the call's first arguments. It looks before and after Go(),
// which takes the call through the rest of the layer to the driver.

#ifndef CLGUARD_LAYER_CHECKS_CALL_H_
#define CLGUARD_LAYER_CHECKS_CALL_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "layer/objects/drivers.h"
#include "layer/objects/point.h"
#include "layer/platform/os/lock.h"
#include "layer/report/finding.h"

namespace clguard::checks {

using objects::Kind;
using objects::Point;
using platform::Guard;
using report::FindingKind;
using report::StackId;
namespace locks = platform::locks;

// These are set as the layer starts. `core` is its table with no validation.
// `driver` has only queries, which fail for an object that may be gone.
inline constinit Checks chosen{};
inline constinit objects::Dispatch core{};
inline constinit objects::Dispatch driver{};

inline bool Validates() { return chosen.any(); }
inline bool Wants(FindingKind kind) {
  return chosen[static_cast<std::size_t>(kind) -
                static_cast<std::size_t>(FindingKind::kUnorderedAccess)];
}

// False once exit has begun, or the records cannot be trusted.
bool IsJudging();

enum class Certainty : std::uint8_t {
  kPerhapsHandled,  // A notice, in every mode.
  kPossible,        // A notice, but in strict mode a finding.
  kCertain,
};

struct Fault {
  FindingKind kind;
  Certainty certainty = Certainty::kCertain;
  const char* call;
  StackId stack;
  std::string what;
  std::string remedy = "";
  StackId other = report::kNoStack;
  report::Origin other_means = report::Origin::kEnqueued;
  std::int32_t variant = 0;
  const char* action = "forwarded the call";
};

// Faults are found under a lock, and reported outside it.
using Faults = std::vector<Fault>;
void Report(Faults& faults);

struct NamedHandle {
  Kind kind;
  const void* handle;
};

class Call {
 public:
  Call(const char* call, absl::FunctionRef<cl_int()> go, void* const& returned)
      : name(call), result(returned), go_(go) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  // Makes the call with its arguments as they are now. Returns whether it
  // succeeded.
  bool Go();
  // Ends it in the driver's place.
  void Answer(cl_int status) { status_ = status; }

  bool ended() const { return status_.has_value(); }
  cl_int status() const { return status_.value_or(CL_SUCCESS); }
  StackId stack();

  // Tells this thread's call which point its command got.
  static void NoteSubmitted(Point point);
  Point point() const { return point_; }

  const char* const name;
  void* const& result;  // The handle or pointer that it returned.

  // What the signature shows.
  void Names(Kind kind, const void* handle);
  absl::InlinedVector<NamedHandle, 4> handles;
  cl_command_queue queue = nullptr;  // The first.
  // Its kind and length, if that and its pointer disagree.
  std::optional<std::pair<Kind, cl_uint>> malformed_list;
  std::span<const cl_event> waits;
  cl_event* event = nullptr;
  std::optional<Kind> makes;

  Faults faults;
  std::string cause;          // Of a failure, if the checker knows.
  bool is_explained = false;  // A failure needs no further word.

 private:
  absl::FunctionRef<cl_int()> go_;
  std::optional<cl_int> status_;
  std::optional<StackId> stack_;
  Point point_;
};

// OpenCL's headers give the names of queries as plain numbers.
auto AsArgument(auto value) { return value; }
inline cl_uint AsArgument(int name) { return static_cast<cl_uint>(name); }

// The answer of a clGet*Info function, or zero or nothing.
template <class T>
T Ask(auto get_info, auto... subject) {
  T value{};
  return get_info(AsArgument(subject)..., sizeof value, &value, nullptr) ==
                 CL_SUCCESS
             ? value
             : T{};
}

template <class Sequence = std::string>
Sequence AskAll(auto get_info, auto... subject) {
  constexpr std::size_t kItem = sizeof(typename Sequence::value_type);
  std::size_t size = 0;
  if (get_info(AsArgument(subject)..., 0, nullptr, &size) != CL_SUCCESS)
    return {};
  Sequence items(size / kItem, {});
  if (size == 0 || get_info(AsArgument(subject)..., items.size() * kItem,
                            items.data(), nullptr) != CL_SUCCESS) {
    return {};
  }
  if constexpr (kItem == 1) items = items.c_str();
  return items;
}

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_CALL_H_
