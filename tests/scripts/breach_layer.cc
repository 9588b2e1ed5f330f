// A layer that breaks the one promise that CLGUARDTEST_BREACH names.

#include <cstdlib>
#include <string_view>

#include "tests/support/test_layer.h"

namespace clguard::test {
namespace {

using Callback = void(CL_CALLBACK*)(cl_event, cl_int, void*);

void BreakOrder(std::string_view breach) {
  if (breach == "first-event-only") {
    own_table.clEnqueueMarkerWithWaitList = [](auto queue, cl_uint count,
                                               auto... rest) {
      return next_table.clEnqueueMarkerWithWaitList(queue, count > 0 ? 1 : 0,
                                                    rest...);
    };
  } else if (breach == "barrier-is-marker") {
    own_table.clEnqueueBarrierWithWaitList =
        next_table.clEnqueueMarkerWithWaitList;
  } else if (breach == "read-ignores-list") {
    own_table.clEnqueueReadBuffer = [](auto queue, auto buffer, auto blocks,
                                       auto offset, auto size, auto host,
                                       cl_uint, const cl_event*, auto event) {
      return next_table.clEnqueueReadBuffer(queue, buffer, blocks, offset, size,
                                            host, 0, nullptr, event);
    };
  } else if (breach == "error-is-dropped") {
    own_table.clSetUserEventStatus = [](cl_event event, cl_int) {
      return next_table.clSetUserEventStatus(event, CL_COMPLETE);
    };
  } else if (breach == "wait-returns-early") {
    own_table.clWaitForEvents = [](cl_uint, const cl_event*) {
      return CL_SUCCESS;
    };
  }
}

void BreakCallbacks(std::string_view breach) {
  if (breach == "callback-at-once") {
    own_table.clSetEventCallback = [](cl_event event, cl_int status,
                                      Callback callback, void* data) {
      callback(event, status, data);
      return CL_SUCCESS;
    };
  } else if (breach == "callback-too-early") {
    own_table.clSetEventCallback = [](cl_event event, cl_int, Callback callback,
                                      void* data) {
      return next_table.clSetEventCallback(event, CL_SUBMITTED, callback, data);
    };
  }
}

void BreakMemory(std::string_view breach) {
  if (breach == "map-loses-writes") {
    static void* mapped = nullptr;
    static cl_uint copy[4096];
    own_table.clEnqueueMapBuffer = [](auto... all) -> void* {
      mapped = next_table.clEnqueueMapBuffer(all...);
      return copy;
    };
    own_table.clEnqueueUnmapMemObject = [](auto queue, auto buffer, void*,
                                           auto... rest) {
      return next_table.clEnqueueUnmapMemObject(queue, buffer, mapped, rest...);
    };
  } else if (breach == "write-ignores-offset") {
    own_table.clEnqueueWriteBuffer = [](auto queue, auto buffer, auto blocks,
                                        size_t, auto... rest) {
      return next_table.clEnqueueWriteBuffer(queue, buffer, blocks, 0, rest...);
    };
  } else if (breach == "rectangle-ignores-pitch") {
    own_table.clEnqueueWriteBufferRect =
        [](auto queue, auto buffer, auto blocks, auto origin, auto host_origin,
           auto region, size_t, auto... rest) {
          return next_table.clEnqueueWriteBufferRect(
              queue, buffer, blocks, origin, host_origin, region, 0, rest...);
        };
  } else if (breach == "image-ignores-origin") {
    own_table.clEnqueueWriteImage = [](auto queue, auto image, auto blocks,
                                       const size_t*, auto... rest) {
      const size_t corner[3] = {};
      return next_table.clEnqueueWriteImage(queue, image, blocks, corner,
                                            rest...);
    };
  }
}

void BreakFeatures(std::string_view breach) {
  if (breach == "no-sub-devices") {
    own_table.clCreateSubDevices = [](auto...) {
      return CL_DEVICE_PARTITION_FAILED;
    };
  } else if (breach == "no-svm") {
    own_table.clSVMAlloc = [](auto...) -> void* { return nullptr; };
  } else if (breach == "no-images") {
    own_table.clCreateImage = [](auto...) -> cl_mem { return nullptr; };
  }
}

// Two crashes with one signal. A retained sampler turns one into the other.
bool is_sampler_retained = false;

[[noreturn, gnu::noinline]] void CrashWithSampler() { std::abort(); }

cl_int CL_API_CALL Flush(cl_command_queue) {
  if (is_sampler_retained) CrashWithSampler();
  std::abort();
}

}  // namespace

void StartLayer() {
  const char* const breach = std::getenv("CLGUARDTEST_BREACH");
  if (breach == nullptr) return;
  BreakOrder(breach);
  BreakCallbacks(breach);
  BreakMemory(breach);
  BreakFeatures(breach);
  if (std::string_view(breach) == "two-crashes") {
    own_table.clRetainSampler = [](cl_sampler) {
      is_sampler_retained = true;
      return CL_SUCCESS;
    };
    own_table.clFlush = Flush;
  }
}

}  // namespace clguard::test
