#include "layer/entry/table_calls.h"

#include <algorithm>
#include <cstring>

#include "layer/api/call.h"
#include "layer/entry/icd2.h"
#include "layer/entry/recording.h"

namespace clguard::entry {
namespace {

// For calls that may name no object: the table by which this one came, and
// whether it has already passed the layer and is coming back from the loader.
constinit thread_local const Table* came_through = nullptr;
constinit thread_local bool coming_back = false;

template <class T>
class ScopedValue {
 public:
  ScopedValue(T& variable, T value)
      : variable_(variable), old_(std::exchange(variable, value)) {}
  ~ScopedValue() { variable_ = old_; }
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;

 private:
  T& variable_;
  T old_;
};

const Table* TableOf(const void* object) {
  if (object == nullptr) return nullptr;
  if (void** const data = LoadersDataOf(object)) {
    if (const Table* const table = TableAt(data)) return table;
  }
  return TableAt(DriversTableOf(object));
}

// Beyond its size the table was left alone, and is read as a loader reads it.
void* OriginalOf(const Table& table, std::size_t slot) {
  return slot < table.size ? table.original[slot] : table.live[slot];
}

// A driver's calls through its own table are not the program's. With nothing
// wrapped, a callback that ends in a call would look like one of them.
bool IsDriversOwn(const void* caller) {
  const auto address = reinterpret_cast<platform::Address>(caller);
  return std::ranges::any_of(Tables(),
                             [&](const Table& table) {
                               return address >= table.code.first &&
                                      address < table.code.second;
                             }) &&
         objects::MayAct();
}

// It has the same index in each table. Relaxed, since it is only read once
// `tables_guarded` has been.
void* LayerEntry(std::size_t slot) {
  return reinterpret_cast<void* const*>(
      front.load(std::memory_order_relaxed))[slot];
}

// If the layer missed such an object's releases, it would free it again.
void NoteMade(const void* object, const Table& maker) {
  if (object != nullptr && DriversTableOf(object) != maker.live &&
      TableOf(object) == nullptr) [[unlikely]] {
    TakeFurtherTable(DriversTableOf(object), maker);
  }
}

template <std::size_t kSlot, class Pointer>
struct Calls {  // One of another OS.
  static void* FrontFor(std::size_t /*index*/) { return nullptr; }
  static void* BelowAddress() { return nullptr; }
};

template <std::size_t kSlot, class R, class... A>
struct Calls<kSlot, R(CL_API_CALL*)(A...)> {
  static constexpr bool kIsForPlatform =
      api::kPositionOf<cl_platform_id, A...> == 0 ||
      api::kPositionOf<const cl_context_properties*, A...> == 0;
  // Loaders answer these themselves, or keep marks in them. clGetPlatformInfo
  // is how loaders and the layer recognise a driver, and makes nothing.
  static constexpr bool kIsLeftAlone =
      kSlot == api::slots::clGetPlatformIDs::kIndex ||
      kSlot == api::slots::clGetPlatformInfo::kIndex ||
      kSlot == api::slots::clUnloadCompiler::kIndex ||
      kSlot == api::slots::clGetExtensionFunctionAddress::kIndex;

  static R Call(void* function, A... args) {
    return function != nullptr
               ? reinterpret_cast<R(CL_API_CALL*)(A...)>(function)(args...)
               : api::Answer<R>(CL_INVALID_OPERATION, args...);
  }

  static R CallDriver(const Table& table, A... args) {
    void* const function = OriginalOf(table, kSlot);
    if constexpr (objects::Handle<R>) {
      const R made = Call(function, args...);
      NoteMade(made, table);
      return made;
    } else if constexpr (api::kPositionOf<cl_event*, A...> >= 0 &&
                         std::is_same_v<R, cl_int>) {
      const cl_int status = Call(function, args...);
      cl_event* event = api::At<api::kPositionOf<cl_event*, A...>>(args...);
      if (status == CL_SUCCESS && event != nullptr) NoteMade(*event, table);
      return status;
    } else {
      return Call(function, args...);
    }
  }

  static R CL_API_CALL Below(A... args) {
    // A loader checks properties and devices before it trusts them.
    const Table* table =
        api::kPositionOf<const cl_context_properties*, A...> == 0
            ? nullptr
            : TableOf(api::FirstHandle(args...));
    if (table == nullptr && kIsForPlatform) table = came_through;
    void* const in_loader = loader_below[kSlot];
    if (table != nullptr && (!in_loader || OriginalOf(*table, kSlot)))
        [[likely]] {
      return CallDriver(*table, args...);
    }
    if (in_loader != nullptr) {
      const ScopedValue back(coming_back, kIsForPlatform);
      return Call(in_loader, args...);
    }
    if constexpr (kSlot == api::slots::clGetPlatformIDs::kIndex) {
      return CL_INVALID_OPERATION;  // That slot may hold a mark.
    } else {
      // Relayed to another thread at exit, or the layer's own lookup.
      table = TableOf(api::FirstHandle(args...));
      return CallDriver(table != nullptr ? *table : tables[0], args...);
    }
  }

  static R CL_API_CALL Front(A... args) {
    if (tables_guarded.load(std::memory_order_acquire) &&
        !IsDriversOwn(CLGUARD_RETURN_ADDRESS())) [[likely]] {
      return Call(LayerEntry(kSlot), args...);
    }
    const Table* const table = TableOf(api::FirstHandle(args...));
    return Call(OriginalOf(table ? *table : tables[0], kSlot), args...);
  }

  [[gnu::noinline]] static R EnterFor(const Table& table, const void* caller,
                                      A... args) {
    if (!coming_back && !IsDriversOwn(caller)) {
      OnPlatformCall();
      if (tables_guarded) {
        const ScopedValue from(came_through, &table);
        return Call(LayerEntry(kSlot), args...);
      }
    }
    const ScopedValue back(coming_back, false);
    return CallDriver(table, args...);
  }

  template <std::size_t kIndex>
  static R CL_API_CALL PlatformFront(A... args) {
    return EnterFor(tables[kIndex], CLGUARD_RETURN_ADDRESS(), args...);
  }

  static void* FrontFor([[maybe_unused]] std::size_t index) {
    if constexpr (kIsLeftAlone) {
      return nullptr;
    } else if constexpr (kIsForPlatform) {
      return [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
        return reinterpret_cast<void*>(
            std::array{PlatformFront<kIndex>...}[index]);
      }
      (std::make_index_sequence<kMostTables>());
    } else {
      return reinterpret_cast<void*>(Front);
    }
  }
  static void* BelowAddress() { return reinterpret_cast<void*>(Below); }
};

template <class S>
using CallsIn = Calls<S::kIndex, typename S::Pointer>;

}  // namespace

Slots FrontsFor(std::size_t index) {
  return {
#define CLGUARD_SLOT(name, ...) CallsIn<api::slots::name>::FrontFor(index),
#include "layer/api/entry_points.def"
#undef CLGUARD_SLOT
  };
}

objects::Dispatch RouteBelow() {
  const Slots slots = {
#define CLGUARD_SLOT(name, ...) CallsIn<api::slots::name>::BelowAddress(),
#include "layer/api/entry_points.def"
#undef CLGUARD_SLOT
  };
  objects::Dispatch below{};
  std::memcpy(static_cast<void*>(&below), slots.data(), sizeof slots);
  return below;
}

}  // namespace clguard::entry
