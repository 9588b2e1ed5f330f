// Why a call failed, in words that follow "because". Each of these is empty if
// it cannot tell, and may ask the driver.

#ifndef CLGUARD_LAYER_CHECKS_CAUSES_H_
#define CLGUARD_LAYER_CHECKS_CAUSES_H_

#include <string>

#include "layer/checks/call.h"

namespace clguard::checks {

struct Kernel;
struct Signature;
struct View;

// What any call's signature shows: null handles, two contexts, its wait list,
// and the memory that is live.
std::string GeneralCause(const Call& call);

// Asks no driver. Also says whether a range is wrong at all.
std::string WhyOutside(const View& view, std::size_t offset, std::size_t size);
std::string WhyNoAnswer(std::size_t needed, std::size_t room);
std::string WhyNoFill(std::size_t pattern_size, std::size_t offset,
                      std::size_t size);

std::string WhyNoBuffer(cl_int status, cl_context context, cl_mem_flags flags,
                        std::size_t size, const void* host);
std::string WhyNoSubBuffer(cl_int status, cl_mem handle, const View& parent,
                           std::size_t origin);
std::string WhyNoImage(cl_int status, cl_context context, cl_mem_flags flags,
                       const cl_image_format& format,
                       const cl_image_desc& shape, const void* host);
std::string WhyNoBuild(cl_int status, cl_program program);
std::string WhyNoKernel(cl_int status, cl_program program, const char* name);
std::string WhyNoArgument(cl_int status, const Signature& signature,
                          cl_uint index, std::size_t size, const void* value);
std::string WhyNoLaunch(cl_int status, cl_command_queue queue, cl_kernel handle,
                        const Kernel& kernel, cl_uint dimensions,
                        const std::size_t* global, const std::size_t* local);

// The checkers of calls that only a failure makes interesting.
void CreateContext(Call& call, const cl_context_properties* properties,
                   cl_uint device_count);
void CreateProgramWithSource(Call& call, cl_context context, cl_uint count,
                             const char** texts);
void CreateProgramWithBinary(Call& call);
void SetEventCallback(Call& call, cl_event event, cl_int status);
void CreateQueue(Call& call, cl_context context, cl_device_id device,
                 cl_command_queue_properties properties);
void CreateQueueWithProperties(Call& call, cl_context context,
                               cl_device_id device,
                               const cl_queue_properties* properties);
void AllocateSvm(Call& call, cl_context context, cl_svm_mem_flags flags,
                 std::size_t size);
void GetProfilingInfo(Call& call, cl_event event);

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_CAUSES_H_
