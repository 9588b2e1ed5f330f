// How the layer puts the journal, and the recorder of `clguard run --record`,
// in front of itself, on whichever route. A process that does not record never
// loads the recorder.

#ifndef CLGUARD_LAYER_ENTRY_RECORDING_H_
#define CLGUARD_LAYER_ENTRY_RECORDING_H_

#include <CL/cl_icd.h>

#include <atomic>

#include "layer/entry/recorder_interface.h"

namespace clguard::entry {

// What a route sends the program's calls to, once the layer has started.
inline constinit std::atomic<const cl_icd_dispatch*> front = nullptr;

// Takes what Start() returned. Sets and returns `front`, unless that is null.
const cl_icd_dispatch* SetFront(const cl_icd_dispatch* layer);

// Before the layer starts: lets the program turn the journal on at any time. A
// loader copies the table, so that costs every call a jump.
void AllowLateJournal();

// Whether the journal's setting can still change, and what follows a change.
bool CanChangeJournal();
void FollowJournalSetting();

}  // namespace clguard::entry

#endif  // CLGUARD_LAYER_ENTRY_RECORDING_H_
