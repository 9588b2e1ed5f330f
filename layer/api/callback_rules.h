// Calls that take a callback: on an event, on an object's end, on a build.

#ifndef CLGUARD_LAYER_API_CALLBACK_RULES_H_
#define CLGUARD_LAYER_API_CALLBACK_RULES_H_

#include "layer/api/call.h"
#include "layer/api/callbacks.h"
#include "layer/objects/put_off.h"
#include "layer/shutdown/arming.h"

namespace clguard::api {

// The first argument is the subject, and the last two are the callback.
template <Trigger kTrigger>
struct SetCallback : Plain {
  static cl_int Run(auto call, auto subject, auto... args) {
    objects::Record* const record = objects::Known(subject);
    if (kTrigger == Trigger::kDestructor && record != nullptr) {
      record->Mark(objects::kEndIsVisible);
      objects::EndPutOffViews(*record);
    }
    cl_int on_status = CL_COMPLETE;
    if constexpr (kTrigger == Trigger::kEvent) on_status = At<0>(args...);
    const timeline::CallbackId id =
        Wrap(call.name, kTrigger, record, At<-2>(args...), At<-1>(args...),
             on_status);
    const cl_int status = call(subject, args...);
    AfterRegistering(id, status);
    return status;
  }
};

struct Build : Plain {
  static cl_int Run(auto call, cl_program program, auto... args) {
    const cl_int status =
        SetCallback<Trigger::kBuild>::Run(call, program, args...);
    shutdown::AfterHeavyCall();
    return status;
  }
};

using BuildCallback = void(CL_CALLBACK*)(cl_program, void*);
using LinkCall =
    Call<cl_program, cl_context, cl_uint, const cl_device_id*, const char*,
         cl_uint, const cl_program*, BuildCallback, void*, cl_int*>;

struct Link : Plain {
  static cl_program Run(LinkCall call, cl_context context, cl_uint device_count,
                        const cl_device_id* devices, const char* options,
                        cl_uint input_count, const cl_program* inputs,
                        BuildCallback callback, void* data, cl_int* error);
};

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_CALLBACK_RULES_H_
