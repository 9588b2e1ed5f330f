#include "layer/platform/hooks/linux/patch.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <optional>

#include "absl/cleanup/cleanup.h"

namespace clguard::platform {
namespace {

// Has the kernel add 0 to the word, which every sandbox allows.
bool IsWritable(Address address) {
  const absl::Cleanup keep_errno = [saved = errno] { errno = saved; };
  std::uint32_t nobody_waits = 0;
  return syscall(SYS_futex, &nobody_waits, FUTEX_WAKE_OP_PRIVATE, 0L, 0L,
                 address, FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0)) >= 0;
}

// Writes as a debugger does. With mprotect the page would have to be writable
// and executable at once, which SELinux and systemd can forbid, and it would
// lose Arm's branch protection. Nothing is changed unless all can be.
bool WriteAmongCode(std::span<const std::pair<Address*, Address>> words) {
  if (words.empty()) return true;
  const long memory = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/mem",
                              O_WRONLY | O_CLOEXEC);
  if (memory < 0) return false;
  const absl::Cleanup close_memory = [&] { syscall(SYS_close, memory); };
  const auto write = [&](Address* word, Address value) {
    return lseek64(static_cast<int>(memory),
                   static_cast<off64_t>(reinterpret_cast<Address>(word)),
                   SEEK_SET) != -1 &&
           syscall(SYS_write, memory, &value, sizeof value) == sizeof value;
  };
  return std::ranges::all_of(
             words,
             [&](auto word) { return write(word.first, *word.first); }) &&
         std::ranges::all_of(
             words, [&](auto word) { return write(word.first, word.second); });
}

}  // namespace

Address PageSize() { return static_cast<Address>(getpagesize()); }

void* GlobalFunction(const char* name) {
  void* function = dlsym(RTLD_DEFAULT, name);
  if (function == nullptr) dlerror();  // It must not show in the program's.
  // A program without PIE that takes the address gives it one in itself, which
  // leads through the program's own slot.
  bool is_stub = false;
  ForEachImage([&](const ElfImage& image) {
    void* const own = image.Export(name);
    if (image.path().empty() && own == nullptr) {
      is_stub |= image.Contains(reinterpret_cast<Address>(function));
    }
    if (is_stub && own != nullptr) function = own;
    return is_stub && own == nullptr;
  });
  return function;
}

bool IsRelocated(const ElfImage& image) {
  // The loader protects that page last.
  if (const Address page = image.SealedPage()) return !IsWritable(page);
  const std::span<Address> destructors = image.FiniArray();
  return std::all_of(destructors.begin(), destructors.end(),
                     [&](Address function) { return function > image.base(); });
}

void Patch::Add(const ElfImage& image, Address* word, Address value) {
  const auto address = reinterpret_cast<Address>(word);
  const int normal = image.Protection(address);
  if ((normal & (PROT_EXEC | PROT_WRITE)) == PROT_EXEC) {
    words_among_code_.emplace_back(word, value);
    return;
  }
  words_.emplace_back(word, value);
  if (!(normal & PROT_WRITE)) {
    pages_.emplace(address & ~(PageSize() - 1), normal);
  }
}

bool Patch::Redirect(const ElfImage& image, const Redirection& import,
                     void* if_unbound) {
  bool any = false;
  for (Address* slot : image.ImportSlots(import.name)) {
    const Address value = std::atomic_ref(*slot).load();
    void* const old =
        image.Contains(value) ? if_unbound : reinterpret_cast<void*>(value);
    void* const hook = old != nullptr ? import.hook_for(old) : nullptr;
    if (hook == nullptr) continue;
    if (hook != old) Add(image, slot, reinterpret_cast<Address>(hook));
    any = true;
  }
  return any;
}

bool Patch::Apply() {
  const auto protect = [](const auto& page, int extra) {
    return mprotect(reinterpret_cast<void*>(page.first), PageSize(),
                    page.second | extra) == 0;
  };
  const auto refused = std::find_if_not(
      pages_.begin(), pages_.end(),
      [&](const auto& page) { return protect(page, PROT_WRITE); });
  const bool applies =
      refused == pages_.end() && WriteAmongCode(words_among_code_);
  if (applies) {
    for (const auto& [word, value] : words_) {
      std::atomic_ref(*word).store(value);
    }
  }
  std::for_each(pages_.begin(), refused,
                [&](const auto& page) { protect(page, 0); });
  return applies;
}

bool RedirectImports(Address address, std::span<const Redirection> imports) {
  std::optional<ElfImage> image;
  ForEachImage([&](const ElfImage& each) {
    if (each.Contains(address)) image = each;
    return !image;
  });
  if (!image || image->path().empty()) return false;
  void* const library =
      dlopen(image->path().data(), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  if (library == nullptr) return false;

  Patch patch;
  bool any = false;
  for (const Redirection& import : imports) {
    // As the loader would bind it: globally first, then among what it needs.
    void* function = GlobalFunction(import.name);
    if (function == nullptr) function = dlsym(library, import.name);
    any |= patch.Redirect(*image, import, function);
  }
  dlerror();  // A failed lookup must not show in the program's.
  const Guard guard(locks::patches);
  return any && patch.Apply();
}

}  // namespace clguard::platform
