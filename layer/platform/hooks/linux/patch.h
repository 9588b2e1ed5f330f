// Writes into the tables of other modules. All of it happens under
// locks::patches, because two threads must not change one page's protection,
// and while the module is pinned or inside ForEachImage.

#ifndef CLGUARD_LAYER_PLATFORM_HOOKS_LINUX_PATCH_H_
#define CLGUARD_LAYER_PLATFORM_HOOKS_LINUX_PATCH_H_

#include <map>
#include <utility>
#include <vector>

#include "layer/platform/hooks/imports.h"
#include "layer/platform/os/linux/elf_image.h"
#include "layer/platform/os/lock.h"

namespace clguard::platform {

Address PageSize();

// What an import of that name is bound to, or null. Takes the loader's lock.
void* GlobalFunction(const char* name);

// False while another thread is still loading the module: the OS loader would
// overwrite a patch, or fault on a page that had been made read-only too soon.
bool IsRelocated(const ElfImage& image)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::patches);

// A set of words to write: all of them, or none.
class Patch {
 public:
  void Add(const ElfImage& image, Address* word, Address value);

  // Adds the slots of an import. One that is bound lazily, and has not been
  // called yet, goes on to `if_unbound`. Returns whether there was a slot.
  bool Redirect(const ElfImage& image, const Redirection& import,
                void* if_unbound);

  bool Apply() ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::patches);

 private:
  std::vector<std::pair<Address*, Address>> words_;
  std::map<Address, int> pages_;  // With their normal protection.
  // Those that share a page with code.
  std::vector<std::pair<Address*, Address>> words_among_code_;
};

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_HOOKS_LINUX_PATCH_H_
