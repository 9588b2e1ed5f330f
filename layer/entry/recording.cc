#include "layer/entry/recording.h"

#include <string>

#include "layer/api/journal_objects.h"
#include "layer/api/journal_table.h"
#include "layer/entry/startup.h"
#include "layer/objects/drivers.h"
#include "layer/platform/hooks/opencl_library.h"
#include "layer/platform/os/modules.h"
#include "layer/platform/os/process.h"
#include "layer/platform/os/threads.h"
#include "layer/report/log.h"
#include "layer/shutdown/gate.h"

namespace clguard::entry {
namespace {

constinit std::atomic<bool> late_journal = false;
constinit std::atomic<bool> journal_in_front = false;

void Stopped(const char* reason) {
  report::IgnoringOom([&] {
    report::Warn("recording has stopped: " + std::string(reason) + ".");
  });
}

RecordFunction* OpenRecorder() {
  const auto self =
      platform::ModuleAt(reinterpret_cast<platform::Address>(&OpenRecorder));
  const std::string own = self ? self->path : "";
  std::string error = "it is not clguard's recorder";
  void* const library = platform::OpenLibrary(
      own.substr(0, own.find_last_of("/\\") + 1) + kRecorderFile, error);
  void* const function = library != nullptr
                             ? platform::FunctionIn(library, kRecordExport)
                             : nullptr;
  if (function == nullptr) Stopped(error.c_str());
  return reinterpret_cast<RecordFunction*>(function);
}

}  // namespace

const cl_icd_dispatch* SetFront(const cl_icd_dispatch* layer) {
  if (layer == nullptr) return nullptr;
  const cl_icd_dispatch* table = layer;
  if (const auto path = platform::GetVariable(kRecordVariable)) {
    static RecordFunction* const record = OpenRecorder();
    if (record != nullptr) {
      table = record(
          {path->c_str(), layer, &objects::next,
           [] { return IsProcessThatStarted() && !platform::IsDetaching(); },
           platform::IsMainThread, shutdown::IsExitingThread,
           shutdown::ExitHasBegun, Stopped});
    }
  }
  if (front == nullptr && (late_journal || journal::IsAskedFor())) {
    journal_in_front = true;
    FollowJournalSetting();
  } else if (journal::Writer* const out = journal::writer) {
    journal::NoteDrivers(*out);
  }
  if (journal_in_front) table = journal::TableBefore(*table);
  front = table;
  return table;
}

void AllowLateJournal() { late_journal = true; }

bool CanChangeJournal() { return front == nullptr || journal_in_front; }

void FollowJournalSetting() {
  if (journal_in_front) report::IgnoringOom(journal::Start);
}

}  // namespace clguard::entry
