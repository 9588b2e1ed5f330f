#include "layer/entry/recording.h"

#include <string>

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
  front = table;
  return table;
}

}  // namespace clguard::entry
