#include "tests/fake_driver/objects.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>

#include "tests/fake_driver/scheduler.h"

namespace fakecl {
namespace {

std::vector<Object*>& FreeSlots(cl_int type) {
  return State().free_slots[State().settings.reuse == Reuse::kAny ? 0 : type];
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

// Keeps the thread running, which a sleep would not.
void Compute(size_t milliseconds) {
  const cl_ulong end = Nanoseconds() + milliseconds * 1000000;
  while (Nanoseconds() < end) {
  }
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

  // The remains keep a dispatch pointer, so that a stale call gets here.
  const cl_int type = object->type;
  const char* kind = object->kind;
  object->destroy(object);
  object = new (object) Object;
  object->dispatch = &State().table;
  object->kind = kind;
  if (State().settings.reuse != Reuse::kNever) {
    FreeSlots(type).push_back(object);
  }
}

}  // namespace

Driver& State() {
  static Driver& driver = *new Driver;
  return driver;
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
  std::vector<Object*>& free_slots = FreeSlots(type);
  if (free_slots.empty()) return std::malloc(kSlotSize);
  Object* slot = free_slots.back();
  free_slots.pop_back();
  return slot;
}

void Adopt(Object* object, const char* kind, Object* parent) {
  Driver& driver = State();
  object->dispatch = &driver.table;
  object->kind = kind;
  object->serial = ++driver.last_serial;
  driver.slots[object] = object;
  if (parent == nullptr) return;  // The platform or the root device.
  object->context = parent->context;
  AddParent(object, parent);
  Log("create", kind, Address(object));
}

Object* Find(const void* handle, cl_int type, const char* call) {
  const auto slot = State().slots.find(handle);
  if (slot == State().slots.end()) return nullptr;
  Object* object = slot->second;
  if (object->serial == 0) {
    Die(std::string(call) + ": " + object->kind + " " + Address(handle) +
        " is dead");
  }
  CheckParents(object, call);
  return object->type == type ? object : nullptr;
}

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
