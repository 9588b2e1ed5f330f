// glibc's list of exit handlers. Everything that the layer knows about this
// private structure is in this class.
//
// The list is a chain of blocks, newest first, and exit() runs it from the
// top. Its lock is out of reach. That is tolerable because glibc frees a block
// only in exit(), after moving the head past it; writes an entry's flavor last;
// and reuses an entry only once its flavor is zero. Only entries of drivers and
// of the layer are written.

#ifndef CLGUARD_LAYER_PLATFORM_EXIT_LINUX_EXIT_LIST_H_
#define CLGUARD_LAYER_PLATFORM_EXIT_LINUX_EXIT_LIST_H_

#include <stddef.h>
#include <stdint.h>

namespace clguard::platform {

// Uses only the C library, so that it can be tried on one with no C++ runtime.
class ExitList {
 public:
  // glibc passes the exit status as a second argument.
  using Handler = void (*)(void* argument, int status);
  using RegisterFunction = int (*)(Handler, void* argument, void* module);
  using FinalizeFunction = void (*)(void* module);

  struct Entry {
    long flavor;
    uintptr_t function;  // Mangled with a secret that only glibc knows.
    void* argument;
    void* module;
  };

  // Receives the entries that Take() goes through.
  class Taker {
   public:
    // Returns true if it has kept a copy, and the entry is to be removed.
    virtual bool Offer(const Entry& entry) = 0;

   protected:
    ~Taker() = default;
  };

  // libc's own __cxa_atexit and __cxa_finalize.
  constexpr ExitList(RegisterFunction add, FinalizeFunction finalize)
      : add_(add), finalize_(finalize) {}

  // Finds the list and proves that it behaves as expected. Returns null, or
  // which check failed; the functions below may then not be called.
  const char* Open();

  // Newest first. An entry that was left may be offered again.
  void Take(Taker& taker);

  // Calls the handler of an entry that was taken.
  void Run(const Entry& entry);

  // What an entry holds for this function, or 0.
  uintptr_t AsStored(Handler function);

  // Whether the entry last passed to Follow() is still the newest. Cheap, and
  // false when in doubt.
  void Follow(const void* module);
  bool FollowedIsNewest() const;

 private:
  static constexpr size_t kEntriesPerBlock = 32;
  struct Block {
    Block* next;
    size_t used;
    Entry entries[kEntriesPerBlock];
  };
  class Probes;

  template <class Visit>
  void ForEach(Visit visit);
  const char* FindHead(const Probes& probes);
  const char* CheckLayout(const Probes& probes);
  const char* CheckRemoveAndRestore();
  Entry AddAndTake(Handler function, void* argument);

  RegisterFunction add_;
  FinalizeFunction finalize_;
  Block** head_ = nullptr;
  const Block* followed_block_ = nullptr;
  size_t followed_used_ = 0;
};

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_EXIT_LINUX_EXIT_LIST_H_
