// Calls every entry point with arguments made up from its signature.

#include <cstring>
#include <map>
#include <optional>

#include "tests/api/kinds.h"
#include "tests/api/run.h"
#include "tests/fake_driver/extensions.h"

namespace clguard::test {
namespace {

template <typename T>
constexpr const Family* kFamilyOf = nullptr;
#define FAMILY_OF(Handle, family) \
  template <>                     \
  constexpr const Family* kFamilyOf<Handle> = &(family)
FAMILY_OF(cl_device_id, kDevices);
FAMILY_OF(cl_context, kContexts);
FAMILY_OF(cl_command_queue, kQueues);
FAMILY_OF(cl_mem, kMemories);
FAMILY_OF(cl_sampler, kSamplers);
FAMILY_OF(cl_program, kPrograms);
FAMILY_OF(cl_kernel, kKernels);
FAMILY_OF(cl_event, kEvents);
FAMILY_OF(cl_command_buffer_khr, kCommandBuffers);
FAMILY_OF(cl_semaphore_khr, kSemaphores);
FAMILY_OF(cl_accelerator_intel, kAccelerators);

enum class Role {
  kHandle,
  kArray,
  kEventOut,
  kStatusOut,
  kNumber,
  kSizes,
  kBytes,
  kPointers,
  kNull
};

struct Position {
  Role role;
  const Family* family = nullptr;
};

template <typename T>
constexpr Position Describe() {
  using Pointee = std::remove_pointer_t<T>;
  using Item = std::remove_const_t<Pointee>;
  // The one array of queues that is not const is an input all the same.
  constexpr bool kInput =
      std::is_const_v<Pointee> || std::is_same_v<Item, cl_command_queue>;
  if (kFamilyOf<T> != nullptr) return {Role::kHandle, kFamilyOf<T>};
  if (kFamilyOf<Item> != nullptr && kInput)
    return {Role::kArray, kFamilyOf<Item>};
  if (std::is_same_v<T, cl_event*>) return {Role::kEventOut};
  if (std::is_same_v<T, cl_int*>) return {Role::kStatusOut};
  if (std::is_integral_v<T>) return {Role::kNumber};
  if (std::is_same_v<Item, size_t>) return {Role::kSizes};
  if (std::is_void_v<Item> || std::is_same_v<Item, char>) return {Role::kBytes};
  if (std::is_same_v<Item, void*> || std::is_same_v<Item, const void*>)
    return {Role::kPointers};
  return {Role::kNull};
}

struct EntryPoint {
  std::string name;
  bool has_slot;
  std::vector<Position> positions;
  // Nothing unless the call returns its status. A pointer counts as success.
  std::optional<cl_int> (*invoke)(void* function, const uintptr_t* values);
};

template <typename T>
T As(uintptr_t value) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<T>(value);
  } else {
    return static_cast<T>(value);
  }
}

template <typename R, typename... Arguments, size_t... kIndex>
std::optional<cl_int> Invoke(void* function,
                             [[maybe_unused]] const uintptr_t* values,
                             std::index_sequence<kIndex...>) {
  const auto call = [&] {
    return reinterpret_cast<R(CL_API_CALL*)(Arguments...)>(function)(
        As<Arguments>(values[kIndex])...);
  };
  if constexpr (std::is_void_v<R>) {
    call();
    return std::nullopt;
  } else if constexpr (std::is_pointer_v<R>) {
    return call() != nullptr ? std::optional(CL_SUCCESS) : std::nullopt;
  } else {
    return call();
  }
}

template <typename R, typename... Arguments>
void Add(std::vector<EntryPoint>& all, const char* name, bool has_slot,
         R(CL_API_CALL*)(Arguments...)) {
  all.push_back({name,
                 has_slot,
                 {Describe<Arguments>()...},
                 [](void* function, const uintptr_t* values) {
                   return Invoke<R, Arguments...>(
                       function, values,
                       std::index_sequence_for<Arguments...>());
                 }});
}

// Another system's slot.
[[maybe_unused]] void Add(std::vector<EntryPoint>&, const char*, bool, void*) {}

std::vector<EntryPoint> EntryPoints() {
  std::vector<EntryPoint> all;
#define SLOT(name) Add(all, #name, true, decltype(cl_icd_dispatch::name)());
#include "tests/support/slots.def"
#undef SLOT
#define NAMED_AS(Signature, name) Add(all, #name, false, Signature());
#define NAMED(name) NAMED_AS(decltype(&(name)), name)
#include "tests/api/extensions.def"
  return all;
}

using Handles = std::map<const Family*, void*>;

Handles OneOfEach(const Session& s) {
  cl_event event = s.Marker();
  OK(clFinish(s.queue));
  // The fake driver takes an image wherever it takes a buffer.
  cl_mem image = clCreateImage3D(s.context, 0, &kImageFormat, 4, 4, 4, 0, 0,
                                 nullptr, nullptr);
  return {{&kDevices, SubDevice(s.device)},
          {&kContexts, s.context},
          {&kQueues, s.queue},
          {&kMemories, image},
          {&kSamplers, s.Sampler()},
          {&kPrograms, s.Program()},
          {&kKernels, s.Kernel("nothing")},
          {&kEvents, event},
          {&kCommandBuffers, s.CommandBuffer()},
          {&kSemaphores, s.Semaphore()},
          {&kAccelerators, s.Accelerator()}};
}

// Every number is 1, and every handle is live unless Spoil replaced it.
class Call {
 public:
  Call(const Session& session, const EntryPoint& entry, const Handles& live,
       void* bytes)
      : entry_(entry), bytes_(bytes), arrays_(entry.positions.size()) {
    function_ = entry.has_slot ? LoaderFunction(entry.name.c_str()) : nullptr;
    if (function_ == nullptr) function_ = session.LookUp(entry.name.c_str());
    for (const auto [role, family] : entry.positions) {
      auto& array = arrays_[values_.size()];
      if (family != nullptr) array.fill(live.at(family));
      const void* const by_role[] = {array[0], array.data(), &event,
                                     &status_, nullptr,      sizes_,
                                     bytes_,   &bytes_,      nullptr};
      values_.push_back(
          role == Role::kNumber
              ? 1
              : reinterpret_cast<uintptr_t>(by_role[static_cast<int>(role)]));
    }
  }

  // In an array, `handle` follows a live one.
  void Spoil(size_t index, void* handle) {
    if (entry_.positions[index].role == Role::kHandle) {
      values_[index] = reinterpret_cast<uintptr_t>(handle);
    } else {
      arrays_[index][1] = handle;
      values_[index - 1] = 2;
    }
  }

  std::optional<cl_int> Make() {
    const std::optional<cl_int> returned =
        entry_.invoke(function_, values_.data());
    return returned                ? returned
           : status_ != kUnwritten ? std::optional(status_)
                                   : std::nullopt;
  }

  cl_event event = nullptr;

 private:
  static constexpr cl_int kUnwritten = 1;

  const EntryPoint& entry_;
  void* bytes_;
  void* function_ = nullptr;
  cl_int status_ = kUnwritten;
  size_t sizes_[3] = {1, 1, 1};
  std::vector<std::array<void*, 2>> arrays_;
  std::vector<uintptr_t> values_;
};

void Complain(const EntryPoint& entry, const std::string& text) {
  std::fprintf(stderr, "%s: %s\n", entry.name.c_str(), text.c_str());
}

cl_int SpecifiedError(const EntryPoint& entry, const Position& position) {
  const bool wait_list = position.role == Role::kArray &&
                         position.family == &kEvents &&
                         !entry.name.ends_with("WaitForEvents");
  return wait_list ? CL_INVALID_EVENT_WAIT_LIST : position.family->invalid;
}

enum Spoiling { kDead, kDeadExceptWhereForgiven, kWrongKind };

// Puts a bad handle in each position of each call in turn.
void SpoilEveryPosition() {
  const Session s;
  const Handles live = OneOfEach(s);
  Handles bad = OneOfEach(Session());
  for (auto& [family, handle] : bad) {
    if (Parameter() == kWrongKind) {
      handle = live.at(family == &kSamplers ? &kKernels : &kSamplers);
    } else {
      OK(family->release(s, handle));
    }
  }
  char bytes[kBytes] = {};
  int calls = 0;
  for (const EntryPoint& entry : EntryPoints()) {
    if (Parameter() == kDeadExceptWhereForgiven &&
        (entry.name.starts_with("clRelease") || entry.name == "clFlush" ||
         entry.name == "clFinish" || entry.name == "clWaitForEvents")) {
      continue;
    }
    for (size_t i = 0; i < entry.positions.size(); ++i) {
      const Position& position = entry.positions[i];
      if (position.family == nullptr) continue;
      const int64_t findings = LAYER(clguard_finding_count)(nullptr);
      Call call(s, entry, live, bytes);
      call.Spoil(i, bad.at(position.family));
      const std::optional<cl_int> status = call.Make();
      const std::string where = "argument " + std::to_string(i);
      if (!status && !entry.name.starts_with("clSVM"))
        Complain(entry, where + " gave no status");
      if (status && *status != SpecifiedError(entry, position)) {
        Complain(entry, where + " gave " + std::to_string(*status));
      }
      if (call.event != nullptr) Complain(entry, where + " gave an event");
      if (LAYER(clguard_finding_count)(nullptr) != findings + 1)
        Complain(entry, where + " was not one finding");
      ++calls;
    }
  }
  MUST(calls > 300);
}

void ExpectEveryPositionRefused(Spoiling spoiling, const char* mode,
                                const char* validate = "off") {
  const Result result = RunProgram(
      SpoilEveryPosition,
      Mode(mode) + Reuse("never") + Set("CLGUARD_LOG", "off") +
          Set("CLGUARD_REPORT", "") + Set("CLGUARD_VALIDATE", validate),
      spoiling);
  EXPECT_TRUE(result.Rescued("no report"));
  EXPECT_EQ(result.err, "");
  EXPECT_EQ(result.Count("error cl"), result.Count("error clGet"));
}

TEST(EveryEntryPoint, RefusesADeadHandleWhenProtecting) {
  ExpectEveryPositionRefused(kDeadExceptWhereForgiven, "protect");
}
TEST(EveryEntryPoint, RefusesADeadHandleWhenStrict) {
  ExpectEveryPositionRefused(kDead, "strict");
}
TEST(EveryEntryPoint, NamesADeadHandleOnceWhenValidating) {
  ExpectEveryPositionRefused(kDead, "strict", "failed-call");
}
TEST(EveryEntryPoint, RefusesALiveHandleOfAnotherKind) {
  ExpectEveryPositionRefused(kWrongKind, "strict");
}

// Calls `visit` with each enqueue that made-up arguments satisfy.
void ForEachEnqueue(
    const Session& s,
    const std::function<void(const EntryPoint&, Call&)>& visit) {
  const Handles live = OneOfEach(s);
  OK(EXTENSION(s, clFinalizeCommandBufferKHR)(
      static_cast<cl_command_buffer_khr>(live.at(&kCommandBuffers))));
  int calls = 0;
  for (const EntryPoint& entry : EntryPoints()) {
    const bool gives_event =
        std::any_of(entry.positions.begin(), entry.positions.end(),
                    [](const Position& position) {
                      return position.role == Role::kEventOut;
                    });
    if (!gives_event || entry.name == "clEnqueueNativeKernel") continue;
    void* bytes = entry.name == "clEnqueueUnmapMemObject"
                      ? s.Map(static_cast<cl_mem>(live.at(&kMemories)))
                  : entry.name.ends_with("ARM")
                      ? EXTENSION(s, clSVMAllocARM)(s.context, 0, kBytes, 0)
                      : s.Svm();
    Call call(s, entry, live, bytes);
    visit(entry, call);
    ++calls;
  }
  MUST(calls >= 28 + 25 + 4);
}

TEST(EveryEnqueue, GivesAnEventThatIsCountedOnce) {
  EXPECT_TRUE(RunProgram([] {
                const Session s;
                ForEachEnqueue(s, [&](const EntryPoint& entry, Call& call) {
                  const int64_t before = LAYER(clguard_live_count)("event");
                  if (call.Make() != CL_SUCCESS)
                    return Complain(entry, "failed");
                  if (LAYER(clguard_live_count)("event") != before + 1)
                    Complain(entry, "was not counted");
                  OK(clFinish(s.queue));
                  if (kEvents.Count(s, call.event) != 1)
                    Complain(entry, "was counted twice");
                  OK(clReleaseEvent(call.event));
                });
              }).Quiet());
}

TEST(EveryEnqueue, IsDrained) {
  EXPECT_TRUE(RunProgram([] {
                ForEachEnqueue(Session(),
                               [](const EntryPoint& entry, Call& call) {
                                 if (call.Make() != CL_SUCCESS)
                                   return Complain(entry, "failed");
                                 if (LAYER(clguard_drain)() != CLGUARD_OK ||
                                     StatusOf(call.event) != CL_COMPLETE) {
                                   Complain(entry, "was not drained");
                                 }
                               });
              }).Quiet());
}

TEST(Extensions, ALookUpIsStableAndAMissingOneStaysNull) {
  EXPECT_TRUE(Unchanged([] {
    const Session s;
    void* first = s.LookUp("clHostMemAllocINTEL");
    for (int i = 0; i < 1000; ++i)
      MUST(s.LookUp("clHostMemAllocINTEL") == first);
    for (const char* name :
         {"clUpdateMutableCommandsKHR", "clNoSuchCall", ""}) {
      MUST(clGetExtensionFunctionAddressForPlatform(s.platform, name) ==
           nullptr);
    }
  }));
}

TEST(Extensions, AnUnknownOneNeverMakesTheLayerRefuseALiveHandle) {
  for (const char* reuse : {"kind", "any"}) {
    EXPECT_TRUE(Unchanged(
        [] {
          const Session s;
          // The loader finds this one by its suffix.
          const auto create = reinterpret_cast<fakecl::CreateBufferFn>(
              Parameter() == 0
                  ? s.LookUp("clCreateBufferFAKE")
                  : clGetExtensionFunctionAddress("clCreateBufferFAKE"));
          cl_kernel kernel = s.Kernel("add_one");
          char host[kBytes];
          for (int i = 0; i < 300; ++i) {
            OK(clReleaseSampler(s.Sampler()));
            OK(clReleaseMemObject(
                s.Buffer(kBytes, i % 2 == 0 ? host : nullptr)));
            cl_mem unseen = create(s.context, 0, kBytes, nullptr, nullptr);
            OK(clRetainMemObject(unseen));
            OK(SetArgument(kernel, 0, unseen));
            OK(s.Launch(kernel));
            MUST_EQ(s.ReadFirst(unseen), 1);
            OK(clReleaseMemObject(unseen));
            OK(clReleaseMemObject(unseen));
          }
        },
        Mode("strict") + Reuse(reuse), reuse[0] == 'a'));
  }
}

TEST(Extensions, ACommandBufferKeepsWhatItRecordedAndIsDrained) {
  const Result result = RunProgram([] {
    const Session s;
    cl_command_buffer_khr commands = s.CommandBuffer();
    cl_kernel kernel = s.Kernel("add_one");
    OK(SetArgument(kernel, 0, s.Buffer()));
    OK(EXTENSION(s, clCommandNDRangeKernelKHR)(
        commands, nullptr, nullptr, kernel, 1, nullptr, &kItems, nullptr, 0,
        nullptr, nullptr, nullptr));
    OK(EXTENSION(s, clFinalizeCommandBufferKHR)(commands));
    OK(clReleaseKernel(kernel));
    OK(kKernels.Use(s, kernel));
    OK(EXTENSION(s, clEnqueueCommandBufferKHR)(0, nullptr, commands, 0, nullptr,
                                               nullptr));
  });
  EXPECT_TRUE(result.Rescued(""));
  EXPECT_TRUE(
      result.InOrder({"run add_one", "free command-buffer", "free kernel"}));
}

TEST(Extensions, AWaitForASemaphoreThatNobodySignalsSpendsOnlyTheBudget) {
  const Result result = RunProgram(
      [] {
        const Session s;
        cl_semaphore_khr semaphore = s.Semaphore();
        OK(EXTENSION(s, clEnqueueWaitSemaphoresKHR)(
            s.queue, 1, &semaphore, nullptr, 0, nullptr, nullptr));
      },
      Budget("100ms"));
  EXPECT_TRUE(result.Exited(0, "unfinished-work:1"));
  EXPECT_EQ(result.Count("free semaphore"), 0);
}

}  // namespace
}  // namespace clguard::test
