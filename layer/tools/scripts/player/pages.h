// Memory straight from the system, so that a use of it after its end is a
// crash.

#ifndef CLGUARD_LAYER_TOOLS_SCRIPTS_PLAYER_PAGES_H_
#define CLGUARD_LAYER_TOOLS_SCRIPTS_PLAYER_PAGES_H_

#include <cstddef>

namespace clguard::scripts {

// Null if there is too little.
void* MapPages(std::size_t bytes);
void UnmapPages(void* pages, std::size_t bytes);

}  // namespace clguard::scripts

#endif  // CLGUARD_LAYER_TOOLS_SCRIPTS_PLAYER_PAGES_H_
