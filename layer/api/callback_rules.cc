#include "layer/api/callback_rules.h"

#include <atomic>
#include <memory>

#include "layer/objects/blocks.h"
#include "layer/report/log.h"

namespace clguard::api {
namespace {

// The callback of clLinkProgram may get the program, and release it, before the
// call returns. Whichever side sees it first records it.
class Linking {
 public:
  Linking(cl_context context, BuildCallback callback, void* data)
      : context_(context), callback_(callback), data_(data) {}

  // One reference is the driver's, through its callback.
  static void CL_CALLBACK OnLinked(cl_program program, void* owner) {
    const std::unique_ptr<std::shared_ptr<Linking>> self(
        static_cast<std::shared_ptr<Linking>*>(owner));
    Linking& linking = **self;
    linking.called_ = true;
    linking.Record(program);
    linking.callback_(program, linking.data_);
    linking.hold_ = {};
  }

  void OnReturned(cl_program program) {
    Record(program);
    // PoCL 3.1 shows the callback a failed program and then frees it.
    if (program != nullptr) return;
    const objects::Hold shown(recorded_);
    if (objects::Disown(shown)) LeaveParents(*shown);
  }

  bool called() const { return called_; }

 private:
  void Record(cl_program program) {
    if (program == nullptr) return;
    if (claimed_.exchange(true)) {
      platform::WaitUntil(platform::Clock::time_point::max(),
                          [&] { return published_.load(); });
      return;
    }
    if (objects::Record* record = objects::Track(
            {objects::Type::kProgram, program, objects::Known(context_)})) {
      recorded_ = objects::WeakRef(*record);
      hold_ = objects::Hold(record);
    }
    published_ = true;
  }

  cl_context context_;
  BuildCallback callback_;
  void* data_;
  std::atomic<bool> called_ = false;
  std::atomic<bool> claimed_ = false;
  std::atomic<bool> published_ = false;
  objects::WeakRef recorded_;
  objects::Hold hold_;  // Until the callback has run.
};

}  // namespace

cl_program Link::Run(LinkCall call, cl_context context, cl_uint device_count,
                     const cl_device_id* devices, const char* options,
                     cl_uint input_count, const cl_program* inputs,
                     BuildCallback callback, void* data, cl_int* error) {
  const timeline::CallbackId id =
      Wrap(call.name, Trigger::kBuild, nullptr, callback, data);
  std::shared_ptr<Linking> linking;
  std::shared_ptr<Linking>* drivers = nullptr;
  if (callback != nullptr && report::IgnoringOom([&] {
        linking = std::make_shared<Linking>(context, callback, data);
        drivers = new std::shared_ptr<Linking>(linking);
      })) {
    callback = Linking::OnLinked;
    data = drivers;
  }

  const objects::BlockSearch search(objects::Type::kProgram,
                                    objects::Known(context));
  cl_int status = CL_SUCCESS;
  cl_program program =
      CallForStatus(status, call, context, device_count, devices, options,
                    input_count, inputs, callback, data, error);
  // A link that fails may still give a program, which the caller then owns.
  if (drivers != nullptr) {
    linking->OnReturned(program);
    if (program == nullptr && !linking->called() &&
        status != CL_LINK_PROGRAM_FAILURE) {
      delete drivers;
    }
  } else if (program != nullptr) {
    objects::Track({objects::Type::kProgram, program, objects::Known(context)});
  }
  AfterRegistering(id, status);
  shutdown::AfterHeavyCall();
  return program;
}

}  // namespace clguard::api
