#include "tests/fake_driver/objects.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>

#include "tests/fake_driver/scheduler.h"

namespace fakecl {
namespace {

// A heap overwrites the start of a freed block, but seldom this far in. So a
// stale call finds a dispatch pointer, gets here, and is named.
size_t Offset(cl_int type) { return type == _cl_mem::kType ? 32 : 48; }

size_t BlockSize(cl_int type) {
  auto& sizes = State().block_sizes;
  const bool same = State().settings.reuse == Reuse::kAny;
  return sizes
      .try_emplace(type, 64 + kSlotSize + (same ? 0 : 16 * sizes.size()))
      .first->second;
}

// Events come from operator new, and the rest from malloc.
void GiveBack(void* slot, cl_int type) {
  void* const block = static_cast<char*>(slot) - Offset(type);
  const Reuse reuse = State().settings.reuse;
  if (reuse == Reuse::kPool) return State().pools[type].push_back(slot);
  if (reuse == Reuse::kNever) return;
  if (type != _cl_event::kType) return std::free(block);
#if defined(__cpp_sized_deallocation)
  ::operator delete(block, BlockSize(type));
#else
  ::operator delete(block);
#endif
}

void CheckParents(const Object* object, const char* call) {
  for (const Link& parent : object->parents) {
    if (!parent.Alive()) {
      Die(std::string(call) + ": the parent of " + object->kind + " " +
          Address(object) + " is dead");
    }
    CheckParents(parent.object, call);
  }
}

void DieIfUnused(Object* object) {
  if (object->references != 0 || object->holds != 0) return;
  object->serial = 0;
  Log("free", object->kind, Address(object));
  State().dying.push_back(object);
}

void Free(Object* object, Lock& lock) {
  std::vector<Action> callbacks = std::move(object->destructor_callbacks);
  if (!Has(Bug::kDestructorOrder)) {
    std::reverse(callbacks.begin(), callbacks.end());
  }
  ++State().freeing;
  for (const Action& callback : callbacks) {
    Unlocked(lock, callback);
    if (Has(Bug::kDestructorTwice)) Unlocked(lock, callback);
  }
  if (const size_t time = State().settings.destroy_ms;
      time != 0 && !callbacks.empty()) {
    Unlocked(lock, [time] { std::thread(Compute, time).join(); });
  }
  --State().freeing;
  if (!callbacks.empty()) Log("destroyed", object->kind, Address(object));
  for (const Link& parent : object->parents) Unlink(parent);
  if (Has(Bug::kLeaksMemory)) {
    constexpr size_t kLeak = 4096;
    static auto& leaked = *new std::list<std::string>;
    leaked.emplace_back(kLeak, 'x');
  }

  const cl_int type = object->type;
  State().slots[object].object = nullptr;
  object->destroy(object);
  *reinterpret_cast<const cl_icd_dispatch* volatile*>(object) = &State().table;
  GiveBack(object, type);
}

}  // namespace

Driver& State() {
  static Driver& driver = *new Driver;
  return driver;
}

void Compute(size_t milliseconds) {
  const cl_ulong end = Nanoseconds() + milliseconds * 1000000;
  while (Nanoseconds() < end) {
  }
}

struct WaitList::Waiter {
  std::condition_variable signal;
  bool woken = false;
};

void WaitList::Wait(Lock& lock) {
  const auto waiter = std::make_shared<Waiter>();
  waiters_.push_back(waiter);
  waiter->signal.wait(lock, [&] { return waiter->woken; });
}

void WaitList::WakeOne() {
  if (waiters_.empty()) return;
  waiters_.back()->woken = true;
  waiters_.back()->signal.notify_one();
  waiters_.pop_back();
}

void WaitList::WakeAll() {
  while (!waiters_.empty()) WakeOne();
}

void Log(const char* verb, const char* subject, const std::string& rest) {
  std::FILE* log = State().log;
  if (log == nullptr) return;
  std::fprintf(log, "%s %s%s%s\n", verb, subject, rest.empty() ? "" : " ",
               rest.c_str());
  std::fflush(log);
}

std::string Address(const void* pointer) {
  char text[24];
  std::snprintf(
      text, sizeof text, "0x%llx",
      static_cast<unsigned long long>(reinterpret_cast<uintptr_t>(pointer)));
  return text;
}

void Die(const std::string& message) {
  Log("abort", message.c_str());
  std::fprintf(stderr, "fakecl: %s\n", message.c_str());
  std::fflush(stderr);
#ifdef _WIN32
  // There abort() is an orderly exit with status 3. Crash as a driver does.
  *static_cast<volatile int*>(nullptr) = 0;
#endif
  std::abort();
}

std::shared_ptr<char> Allocate(size_t size) {
  Require(size <= State().settings.memory - State().memory_used,
          CL_MEM_OBJECT_ALLOCATION_FAILURE);
  auto* bytes = static_cast<char*>(std::calloc(size, 1));
  Require(bytes != nullptr, CL_OUT_OF_HOST_MEMORY);
  State().memory_used += size;
  return {bytes, [size](char* data) {
            State().memory_used -= size;
            std::free(data);
          }};
}

void* TakeSlot(cl_int type) {
  std::vector<void*>& pool = State().pools[type];
  if (!pool.empty()) {
    void* const slot = pool.back();
    pool.pop_back();
    return slot;
  }
  const size_t size = BlockSize(type);
  void* const block =
      type == _cl_event::kType ? ::operator new(size) : std::malloc(size);
  return static_cast<char*>(block) + Offset(type);
}

void Adopt(Object* object, const char* kind, Object* parent) {
  Driver& driver = State();
  object->dispatch = &driver.table;
  object->kind = kind;
  object->serial = ++driver.last_serial;
  driver.slots[object] = {object, kind};
  if (parent == nullptr) return;  // The platform or the root device.
  object->context = parent->context;
  AddParent(object, parent);
  Log("create", kind, Address(object));
}

Object* Find(const void* handle, cl_int type, const char* call) {
  const auto slot = State().slots.find(handle);
  if (slot == State().slots.end()) return nullptr;
  Object* object = slot->second.object;
  if (object == nullptr || object->serial == 0) {
    Die(std::string(call) + ": " + slot->second.kind + " " + Address(handle) +
        " is dead");
  }
  CheckParents(object, call);
  return object->type == type ? object : nullptr;
}

bool IsAlive(const Object* object) {
  const auto slot = State().slots.find(object);
  return slot != State().slots.end() && slot->second.object != nullptr &&
         object->serial != 0;
}

bool Link::Alive() const { return IsAlive(object) && object->serial == serial; }

Link LinkTo(Object* object, bool holds) {
  if (holds) ++object->holds;
  return {object, object->serial, holds};
}

void AddParent(Object* child, Object* parent) {
  const bool dropped_device =
      Has(Quirk::kContextDropsSubDevice) && child->type == _cl_context::kType;
  child->parents.push_back(
      LinkTo(parent, !dropped_device && parent != State().device &&
                         !Has(Bug::kChildDoesNotKeepParent)));
}

void Unlink(const Link& link) {
  if (!link.holds) return;
  --link.object->holds;
  DieIfUnused(link.object);
}

void DropReference(Object* object) {
  if (object->references == 0) {
    Die(std::string("surplus release of ") + object->kind + " " +
        Address(object));
  }
  if (object->shared_with_gl && Has(Quirk::kWindowClosesAtExit)) {
    Die(std::string("released a shared ") + object->kind + " with no window");
  }
  --object->references;
  DieIfUnused(object);
}

void Bury(Lock& lock) {
  // Taken off the shared list before the lock is dropped, so that the thread
  // which released an object is the one that frees it.
  std::list<Object*> mine;
  for (;;) {
    mine.insert(mine.end(), State().dying.begin(), State().dying.end());
    State().dying.clear();
    if (mine.empty()) return;
    Object* object = mine.front();
    mine.pop_front();
    if (Has(Quirk::kLateDestructors) && !object->destructor_callbacks.empty()) {
      PostCallback([object](Lock& held) { Free(object, held); });
    } else {
      Free(object, lock);
    }
  }
}

}  // namespace fakecl
