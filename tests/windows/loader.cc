// An OpenCL.dll for what the Khronos loader of Debian 13 cannot show. It
// exports every slot, Direct3D's too. And like that of 2026 it starts layers
// with clInitLayerWithProperties, and when it is detached refuses further
// calls, calls clDeinitLayer and unloads them.

#include <CL/cl_icd.h>

#include <algorithm>
#include <array>
#include <sstream>
#include <string>
#include <type_traits>
#include <vector>

namespace {

using InitLayer = cl_int(cl_uint, const cl_icd_dispatch*, cl_uint*,
                         const cl_icd_dispatch**, const cl_properties*);
constexpr cl_uint kSlots = sizeof(cl_icd_dispatch) / sizeof(void*);

struct Layer {
  HMODULE module;
  std::array<void*, kSlots> table;
};

auto& platforms = *new std::vector<cl_platform_id>;
auto& layers = *new std::vector<Layer*>;  // The outermost is last.
cl_icd_dispatch to_drivers;
const cl_icd_dispatch* outermost = &to_drivers;
INIT_ONCE once = INIT_ONCE_STATIC_INIT;
bool detached = false;

template <class Function>
Function* Find(HMODULE module, const char* name) {
  return reinterpret_cast<Function*>(
      reinterpret_cast<void*>(GetProcAddress(module, name)));
}

std::vector<HMODULE> LoadAll(const char* variable) {
  std::array<char, 4096> list{};
  GetEnvironmentVariableA(variable, list.data(), list.size());
  std::istringstream names(list.data());
  std::vector<HMODULE> modules;
  for (std::string name; std::getline(names, name, ';');) {
    if (HMODULE module = LoadLibraryA(name.c_str())) modules.push_back(module);
  }
  return modules;
}

template <class T, class... Any>
constexpr bool kIsOneOf = (std::is_same_v<T, Any> || ...);

// The object whose driver gets a call, if this argument names one.
template <class T>
void* ObjectIn(T argument) {
  if constexpr (kIsOneOf<T, const cl_device_id*, const cl_event*>) {
    return argument != nullptr ? *argument : nullptr;
  } else if constexpr (kIsOneOf<T, cl_platform_id, cl_device_id, cl_context,
                                cl_command_queue, cl_mem, cl_program, cl_kernel,
                                cl_event, cl_sampler>) {
    return argument;
  } else {
    return nullptr;
  }
}

template <auto kSlot,
          class Function = std::decay_t<decltype(to_drivers.*kSlot)>>
struct Entry;

template <auto kSlot, class R, class... A>
struct Entry<kSlot, R (*)(A...)> {
  static R ToDriver(A... args) {
    void* object = nullptr;
    ((object = object != nullptr ? object : ObjectIn(args)), ...);
    if (object == nullptr) object = platforms.at(0);
    return (*static_cast<cl_icd_dispatch**>(object)->*kSlot)(args...);
  }
  static R Exported(A... args);
};

cl_int GetPlatformIDs(cl_uint room, cl_platform_id* out, cl_uint* count) {
  if (count != nullptr) *count = static_cast<cl_uint>(platforms.size());
  std::copy_n(platforms.begin(), std::min<size_t>(room, platforms.size()), out);
  return platforms.empty() ? CL_PLATFORM_NOT_FOUND_KHR : CL_SUCCESS;
}

void AddDriver(HMODULE driver) {
  const auto list =
      reinterpret_cast<decltype(&GetPlatformIDs)>(Find<void*(const char*)>(
          driver, "clGetExtensionFunctionAddress")("clIcdGetPlatformIDsKHR"));
  list(1, &platforms.emplace_back(), nullptr);
}

void AddLayer(HMODULE module) {
  const cl_icd_dispatch* own = nullptr;
  cl_uint count = 0;
  if (Find<InitLayer>(module, "clInitLayerWithProperties")(
          kSlots, outermost, &count, &own, nullptr) != CL_SUCCESS) {
    return;
  }
  Layer& layer = *layers.emplace_back(new Layer{module, {}});
  for (cl_uint i = 0; i < kSlots; ++i) {
    void* slot = i < count ? reinterpret_cast<void* const*>(own)[i] : nullptr;
    layer.table[i] = slot ? slot : reinterpret_cast<void* const*>(outermost)[i];
  }
  outermost = reinterpret_cast<cl_icd_dispatch*>(layer.table.data());
}

BOOL CALLBACK Start(INIT_ONCE*, void*, void**) {
#define SLOT(name) to_drivers.name = Entry<&cl_icd_dispatch::name>::ToDriver;
#include "tests/support/slots.def"
#undef SLOT
  to_drivers.clGetPlatformIDs = GetPlatformIDs;
  to_drivers.clGetExtensionFunctionAddress = [](const char*) -> void* {
    return nullptr;
  };
  std::ranges::for_each(LoadAll("OCL_ICD_FILENAMES"), AddDriver);
  std::ranges::for_each(LoadAll("OPENCL_LAYERS"), AddLayer);
  return TRUE;
}

template <auto kSlot, class R, class... A>
R Entry<kSlot, R (*)(A...)>::Exported(A... args) {
  if (detached) {
    if constexpr (std::is_same_v<R, cl_int>) return CL_INVALID_OPERATION;
    return R();
  }
  InitOnceExecuteOnce(&once, Start, nullptr, nullptr);
  return (outermost->*kSlot)(args...);
}

}  // namespace

// Each export jumps to its template, which saves spelling out its signature.
#define SLOT(name)                                       \
  extern "C" constexpr auto entry_##name [[gnu::used]] = \
      Entry<&cl_icd_dispatch::name>::Exported;           \
  asm(".section .drectve\n.ascii \" -export:" #name      \
      "\"\n.text\n"                                      \
      ".globl " #name "\n" #name ": jmp *entry_" #name "(%rip)\n");
#include "tests/support/slots.def"
#undef SLOT

BOOL WINAPI DllMain(HINSTANCE, DWORD reason, void* process_is_ending) {
  if (reason != DLL_PROCESS_DETACH) return TRUE;
  detached = true;
  for (; !layers.empty(); layers.pop_back()) {
    Find<cl_int()>(layers.back()->module, "clDeinitLayer")();
    if (!process_is_ending) FreeLibrary(layers.back()->module);
  }
  return TRUE;
}
