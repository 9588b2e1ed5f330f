// The layer's messages, written where CLGUARD_LOG says.

#ifndef CLGUARD_LAYER_REPORT_LOG_H_
#define CLGUARD_LAYER_REPORT_LOG_H_

#include <new>
#include <string>
#include <string_view>

namespace clguard::report {

// Adds "clguard: " and a newline.
void Log(std::string_view message);
void Warn(std::string_view message);

// Replaces %p with the process id and %% with %.
std::string ExpandPath(const std::string& pattern);

// Says so once. From then on the layer's records may be incomplete.
[[gnu::cold]] void NoteOutOfMemory();
bool RanOutOfMemory();

// Runs bookkeeping that allocates, and returns false if memory ran out. The
// program's call goes on either way.
template <class Work>
bool IgnoringOom(Work&& work) {
  try {
    work();
    return true;
  } catch (const std::bad_alloc&) {
    NoteOutOfMemory();
    return false;
  }
}

}  // namespace clguard::report

#endif  // CLGUARD_LAYER_REPORT_LOG_H_
