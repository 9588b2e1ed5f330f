#include "layer/api/context_errors.h"

#include "layer/api/callbacks.h"
#include "layer/report/log.h"

namespace clguard::api {

timeline::CallbackId WrapErrorCallback(const char* call,
                                       ErrorCallback& function, void*& data) {
  const timeline::CallbackId id =
      Wrap(call, Trigger::kNone, nullptr, function, data);
  if (id != 0) function = HeldErrors::OnError;
  return id;
}

void CL_CALLBACK HeldErrors::OnError(const char* text, const void* details,
                                     size_t size, void* id) {
  if (platform::IsDetaching()) return;
  if (current_ != nullptr && text != nullptr && report::IgnoringOom([&] {
        const auto* bytes = static_cast<const char*>(details);
        current_->errors_.push_back(
            {text, bytes != nullptr ? std::string(bytes, size) : "", id});
      })) {
    return;
  }
  Trampoline(text, details, size, id);
}

void HeldErrors::DeliverAll() {
  for (const Error& error : errors_) {
    OnError(error.text.c_str(),
            error.details.empty() ? nullptr : error.details.data(),
            error.details.size(), error.id);
  }
}

}  // namespace clguard::api
