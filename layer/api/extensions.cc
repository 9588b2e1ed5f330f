#include "layer/api/extensions.h"

#include <array>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "layer/api/allocation_rules.h"
#include "layer/api/callback_rules.h"
#include "layer/api/command_buffer_rules.h"
#include "layer/api/count_rules.h"
#include "layer/api/dispatch.h"
#include "layer/api/enqueue_rules.h"
#include "layer/api/journal_calls.h"
#include "layer/api/validation.h"
#include "layer/report/log.h"

namespace clguard::api {
namespace {

using objects::Accelerator;
using objects::Semaphore;

// Each platform may have a function of its own under one name.
constexpr std::size_t kVariants = 8;

// The driver's function for the call that this thread is validating.
constinit thread_local void* validated_target = nullptr;

// Shared by all functions of one rule and signature.
template <class Rule, class R, class... A>
[[gnu::noinline]] R InterceptShared(Call<R, A...> call, A... args) {
  return Intercept<Rule>(call, args...);
}

template <Name kName, class Signature, class Rule>
class Extension;

template <Name kName, class R, class... A, class Rule>
class Extension<kName, R(A...), Rule> {
 public:
  // Null if there are more variants than wrappers.
  static void* Wrap(void* address) {
    constexpr auto kWrappers =
        []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
      return std::array<Function, kVariants>{Wrapper<kIndex>...};
    }
    (std::make_index_sequence<kVariants>());
    const auto function = reinterpret_cast<Function>(address);
    for (std::size_t i = 0; i < kVariants; ++i) {
      Function known = nullptr;
      if (targets_[i].compare_exchange_strong(known, function) ||
          known == function) {
        return reinterpret_cast<void*>(kWrappers[i]);
      }
    }
    return nullptr;
  }

 private:
  using Function = R(CL_API_CALL*)(A...);

  template <std::size_t kIndex>
  static R CL_API_CALL Wrapper(A... args) {
    return (journal::IsWanted() ? Written : Enter)(targets_[kIndex], args...);
  }

  [[gnu::noinline]] static R Written(Function target, A... args) {
    return journal::Journaled<Rule, R>(
        kName.text, [&](A... all) { return Enter(target, all...); }, args...);
  }

  [[gnu::noinline]] static R Enter(Function target, A... args) {
    if (!checks::Validates() || platform::IsDetaching()) [[likely]] {
      return InterceptShared<Rule>(Call<R, A...>{kName.text, target}, args...);
    }
    void* const outer =
        std::exchange(validated_target, reinterpret_cast<void*>(target));
    const absl::Cleanup restore = [outer] { validated_target = outer; };
    return Validate(kCheckerOf<kName>, Call<R, A...>{kName.text, Validated},
                    args...);
  }

  static R CL_API_CALL Validated(A... args) {
    return InterceptShared<Rule>(
        Call<R, A...>{kName.text, reinterpret_cast<Function>(validated_target)},
        args...);
  }

  static inline constinit std::array<std::atomic<Function>, kVariants>
      targets_{};
};

// The list's shorthand. Enumerations, bit fields and pointers that the layer
// only passes on are given by their size, so that no vendor's header is needed.
using Queue = cl_command_queue;
using Enum = cl_uint;
using Bits = cl_bitfield;
using In = const void*;
using Out = void*;
template <class... A>
using Command = cl_int(Queue, A..., cl_uint, const cl_event*, cl_event*);
// Ends in: sync points, their count, a new sync point, a mutable handle.
template <class... A>
using Recorder = cl_int(CommandBuffer, Queue, In, A..., In, In, In, In);
using MemCommand = Command<cl_uint, const cl_mem*>;
template <class... A>
using InfoCall = cl_int(A..., Enum, size_t, Out, size_t*);
using DeviceList = cl_int(cl_platform_id, Enum, Out, Enum, cl_uint,
                          cl_device_id*, cl_uint*);
using UsmAllocation = void*(cl_context, cl_device_id, In, size_t, cl_uint,
                            cl_int*);
using GlTexture = cl_mem(cl_context, Bits, Enum, cl_int, cl_uint, cl_int*);
using GlObject = cl_mem(cl_context, Bits, cl_uint, cl_int*);

struct Wrapped {
  std::string_view name;
  void* (*wrap)(void*);
};

constexpr Wrapped kWrapped[] = {
#define CLGUARD_EXTENSION(name, ...) \
  {#name, Extension<#name, __VA_ARGS__>::Wrap},
#include "layer/api/extensions.def"
#undef CLGUARD_EXTENSION
};

// Judges by its name what a function that the layer does not wrap may make.
void NoteUnwrapped(std::string_view name) {
  using objects::Kind;
  const auto has = [&](const char* part) {
    return name.find(part) != name.npos;
  };
  for (const char* prefix :
       {"clSet", "clCommand", "clIcd", "clLog", "clUpdate", "clCancel"}) {
    if (name.starts_with(prefix)) return;
  }
  if (name.starts_with("clGet") && has("Info")) return;
  if (name.starts_with("clEnqueue")) return NoteUnseenMaker(Kind::kEvent);
  if (has("Alloc")) NoteUnseenMaker(Kind::kAllocation);
  for (std::size_t i = 0; static_cast<Kind>(i) != Kind::kAllocation; ++i) {
    NoteUnseenMaker(static_cast<Kind>(i));
  }
}

// For a name with a slot, a loader may answer with its exported function, which
// comes through the table anyway. Without PIE that address is in the program.
bool ComesThroughTable(void* function) {
  bool found = false;
  report::IgnoringOom([&] {
    const auto module =
        platform::ModuleAt(reinterpret_cast<platform::Address>(function));
    found = module && (module->role == platform::Module::Role::kLoader ||
                       module->role == platform::Module::Role::kProgram);
  });
  return found;
}

}  // namespace

void* WrapExtension(const char* name, void* function) {
  void* wrapper = OwnEntry(name);
  if (wrapper != nullptr && ComesThroughTable(function)) return function;
  for (const Wrapped& known : kWrapped) {
    if (known.name == name) wrapper = known.wrap(function);
  }
  if (wrapper != nullptr) return wrapper;
  NoteUnwrapped(name);
  return function;
}

}  // namespace clguard::api
