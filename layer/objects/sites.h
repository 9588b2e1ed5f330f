// What findings say beyond a record's two stacks: kernels' names, and retains
// that no release matched. Nothing here is called
// unless a setting asks for stacks.

#ifndef CLGUARD_LAYER_OBJECTS_SITES_H_
#define CLGUARD_LAYER_OBJECTS_SITES_H_

#include <string>
#include <vector>

#include "layer/objects/record.h"

namespace clguard::objects {

// Returns the caller's stack. The record is filled in but not yet published.
[[gnu::cold, gnu::noinline]] report::StackId NoteBirthSite(
    const Record& record);

// Empty if unknown. It outlasts the kernel.
std::string KernelName(const Record& kernel);

[[gnu::cold, gnu::noinline]] void NoteRetainSite(const Record& record);
// A release does not say which reference it ends. This takes it for the
// creation or the retain that is nearest in the call tree.
[[gnu::cold, gnu::noinline]] void NoteReleaseSite(const Record& record,
                                                  report::StackId stack);
std::vector<report::StackId> UnmatchedRetains(const Record& record);

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_SITES_H_
