// The driver's objects and the state that they share. One mutex guards all of
// it, and is never held while the program's code or a command runs.

#ifndef TESTS_FAKE_DRIVER_OBJECTS_H_
#define TESTS_FAKE_DRIVER_OBJECTS_H_

#include <CL/cl_icd.h>

#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "tests/fake_driver/settings.h"

namespace fakecl {

using Lock = std::unique_lock<std::mutex>;
using Action = std::function<void()>;

struct Command;
struct Object;

// A pointer that can tell when its object has died, even if another one has
// taken the address.
struct Link {
  bool Alive() const;

  Object* object = nullptr;
  uint64_t serial = 0;
  bool holds = false;
};

// Has no virtual function, because loaders read `dispatch` at offset 0.
struct Object {
  const cl_icd_dispatch* dispatch = nullptr;
  cl_int type = 0;         // The error that an invalid handle of its type gets.
  const char* kind = "";   // Its name in the log.
  uint64_t serial = 0;     // 0 once it is dead.
  cl_uint references = 1;  // The program's.
  cl_uint holds = 0;       // The driver's.
  cl_context context = nullptr;
  bool shared_with_gl = false;
  std::vector<Link> parents;
  std::vector<Action> destructor_callbacks;
  void (*destroy)(Object*) = nullptr;
};

template <cl_int kInvalid>
struct Typed : Object {
  static constexpr cl_int kType = kInvalid;
};

// Bytes counted against FAKECL_MEMORY.
std::shared_ptr<char> Allocate(size_t size);

// SVM or USM.
struct Allocation : Typed<CL_INVALID_VALUE> {
  std::shared_ptr<char> storage;
  size_t size = 0;
};

struct Mapping : Typed<CL_MAP_FAILURE> {};

enum class Parameter { kScalar, kMemory, kImage, kLocal, kSampler, kQueue };

struct KernelCode {
  std::string name;
  std::vector<Parameter> parameters;
  std::vector<std::string> type_names;
  bool launched = false;
};

struct Argument {
  bool set = false;
  Link object;
  char* pointer = nullptr;
  cl_int scalar = 0;
};

// What a command does.
struct Work {
  std::function<bool()> ready;         // With the lock.
  std::function<void(Lock&)> prepare;  // With the lock, which it may drop.
  Action run;                          // Without it.
  Action finish;                       // With it.
};

// Keeps the thread running, which a sleep would not.
void Compute(size_t milliseconds);

// Stands in for a condition variable. glibc's can block its notifier once a
// waiter has left by fork, or by exit() in a signal handler.
class WaitList {
 public:
  void Wait(Lock& lock);
  void WakeOne();
  void WakeAll();
  void Forget() { waiters_.clear(); }

 private:
  struct Waiter;
  std::vector<std::shared_ptr<Waiter>> waiters_;
};

struct Driver {
  const Settings settings = Settings::FromEnvironment();
  std::FILE* log = nullptr;
  cl_icd_dispatch table = {};
  std::map<std::string, void*> extensions;
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;

  // Exit handlers set these without the lock, whose owner may be gone.
  std::atomic<bool> torn_down = false;
  std::atomic<bool> compiler_destroyed = false;
  std::atomic<bool> code_generator_destroyed = false;
  std::atomic<int> compiling = 0;
  std::atomic<int> generating = 0;
  std::atomic<size_t> kernels_run = 0;
  std::atomic<size_t> memory_used = 0;

  std::mutex mutex;
  uint64_t last_serial = 0;
  struct Slot {
    Object* object;  // Null once it is freed.
    const char* kind;
  };
  std::map<const void*, Slot> slots;  // Every address ever handed out.
  std::map<cl_int, std::vector<void*>> pools;
  std::map<cl_int, size_t> block_sizes;
  std::vector<Object*> dying;
  int freeing = 0;  // Threads that are in the middle of freeing an object.
  std::map<const char*, Allocation*> allocations;
  std::vector<cl_command_queue> busy_queues;
  std::list<std::function<void(Lock&)>> builds;
  std::list<std::function<void(Lock&)>> callbacks;
  WaitList idle_workers;
  WaitList idle_callback_thread;
  WaitList waiting_calls;
  bool threads_started = false;
  bool threads_lost = false;
  const std::thread::id loading_thread = std::this_thread::get_id();
  int leaked_threads = 0;
};

// Never destroyed, so that a late call gets a message and not luck.
Driver& State();

template <typename Habit>
bool Has(Habit habit) {
  return State().settings.Has(habit);
}

// Thrown to fail the call in progress.
struct Error {
  cl_int code;
};

inline void Require(bool condition, cl_int code) {
  if (!condition) throw Error{code};
}

void Log(const char* verb, const char* subject, const std::string& rest = "");
std::string Address(const void* pointer);
[[noreturn]] void Die(const std::string& message);

inline constexpr size_t kSlotSize = 384;
void* TakeSlot(cl_int type);
void Adopt(Object* object, const char* kind, Object* parent);

// A new object with one reference, which holds `parent`.
template <typename T>
T* Make(const char* kind, Object* parent) {
  static_assert(sizeof(T) <= kSlotSize);
  T* object = new (TakeSlot(T::kType)) T;
  object->type = T::kType;
  object->destroy = [](Object* self) { static_cast<T*>(self)->~T(); };
  Adopt(object, kind, parent);
  return object;
}

// The object behind a handle, or null if it is another type's or was never
// this driver's. Aborts if the object, or a parent that it needs, is dead.
Object* Find(const void* handle, cl_int type, const char* call);

bool IsAlive(const Object* object);
Link LinkTo(Object* object, bool holds);
void AddParent(Object* child, Object* parent);
void Unlink(const Link& link);
void DropReference(Object* object);

// Frees the objects whose counts have reached zero. Drops the lock to run their
// destructor callbacks, so it comes last in an operation.
void Bury(Lock& lock);

template <typename Function>
void Unlocked(Lock& lock, const Function& function) {
  lock.unlock();
  function();
  lock.lock();
}

}  // namespace fakecl

struct _cl_platform_id : fakecl::Typed<CL_INVALID_PLATFORM> {};

struct _cl_device_id : fakecl::Typed<CL_INVALID_DEVICE> {
  cl_device_id parent = nullptr;
  cl_uint compute_units = 4;
  std::vector<fakecl::Link> partition;
};

struct _cl_context : fakecl::Typed<CL_INVALID_CONTEXT> {
  std::vector<cl_device_id> devices;
  std::vector<cl_context_properties> properties;
  std::function<void(const char*)> notify;
  fakecl::Link default_queue;
};

struct _cl_command_queue : fakecl::Typed<CL_INVALID_COMMAND_QUEUE> {
  cl_device_id device = nullptr;
  cl_command_queue_properties properties = 0;
  std::list<std::shared_ptr<fakecl::Command>> commands;
  int batched = 0;
  bool last_has_failed = false;
};

struct _cl_mem : fakecl::Typed<CL_INVALID_MEM_OBJECT> {
  cl_mem_object_type mem_type = CL_MEM_OBJECT_BUFFER;
  cl_mem_flags flags = 0;
  std::shared_ptr<char> storage;
  char* data = nullptr;
  size_t size = 0;
  size_t offset = 0;
  cl_mem parent = nullptr;
  size_t pixel_size = 1;
  size_t width = 0;
  size_t height = 1;
  std::multimap<void*, fakecl::Mapping*> mappings;
};

struct _cl_sampler : fakecl::Typed<CL_INVALID_SAMPLER> {};

struct _cl_program : fakecl::Typed<CL_INVALID_PROGRAM> {
  std::string source;
  cl_build_status status = CL_BUILD_NONE;
  std::vector<std::shared_ptr<fakecl::KernelCode>> code;
};

struct _cl_kernel : fakecl::Typed<CL_INVALID_KERNEL> {
  cl_program program = nullptr;
  std::shared_ptr<fakecl::KernelCode> code;
  std::vector<fakecl::Argument> arguments;
  std::vector<const void*> indirect_pointers;
};

struct _cl_event : fakecl::Typed<CL_INVALID_EVENT> {
  cl_command_queue queue = nullptr;
  cl_command_type command_type = CL_COMMAND_USER;
  cl_int status = CL_SUBMITTED;
  cl_ulong started = 0;
  cl_ulong ended = 0;
  std::multimap<cl_int, std::function<void(cl_int)>> callbacks;
};

struct _cl_command_buffer_khr : fakecl::Typed<CL_INVALID_COMMAND_BUFFER_KHR> {
  cl_command_queue queue = nullptr;
  bool finalized = false;
  std::vector<fakecl::Work> launches;
  std::vector<fakecl::Link> arguments;
};

struct _cl_semaphore_khr : fakecl::Typed<CL_INVALID_SEMAPHORE_KHR> {
  bool signalled = false;
};

struct _cl_accelerator_intel : fakecl::Typed<CL_INVALID_ACCELERATOR_INTEL> {};

#endif  // TESTS_FAKE_DRIVER_OBJECTS_H_
