// Programs, kernels and their arguments, as far as validation must know them.

#ifndef CLGUARD_LAYER_CHECKS_KERNELS_H_
#define CLGUARD_LAYER_CHECKS_KERNELS_H_

#include <memory>
#include <string>
#include <vector>

#include "layer/checks/access.h"
#include "layer/checks/failed_call.h"
#include "layer/checks/kernel_source.h"

namespace clguard::checks {

struct Parameter : Usage {
  // These are empty or 0 if the driver does not tell.
  std::string type;
  cl_kernel_arg_address_qualifier space = 0;
  cl_kernel_arg_access_qualifier image_access = 0;
  std::size_t size = 0;  // Of a built-in type, or of what points to one.
};

struct Signature {
  // "argument 1 (out)".
  std::string Naming(cl_uint index) const;

  std::string name;
  std::vector<Parameter> parameters;
};

struct Argument {
  bool is_set = false;
  std::shared_ptr<const View> view = nullptr;
  Address pointer = 0;       // Into the view, if that is SVM.
  std::uint64_t number = 0;  // Its bits, if it is small.
  std::shared_ptr<const Failure> refused =
      nullptr;  // At the last try to set it.
  // It is a null buffer, and the last one could not be made.
  std::shared_ptr<const Failure> stillborn = nullptr;
};

// Guarded by locks::checks.
struct Kernel {
  std::shared_ptr<const Signature> signature;
  std::vector<Argument> arguments;
};

// The checkers. Those that take an argument by reference may change it.
void BuildProgram(Call& call, cl_program program, cl_uint device_count,
                  const cl_device_id* devices, const char*& options);
void CompileProgram(Call& call, cl_program program);
void LinkProgram(Call& call);
void GetProgramBuildInfo(Call& call, cl_program program, cl_device_id device,
                         cl_program_build_info name, std::size_t size,
                         void* value, std::size_t* size_out);
void CreateKernel(Call& call, cl_program program, const char* name);
void CloneKernel(Call& call, cl_kernel source);
void GetKernelArgInfo(Call& call, cl_kernel kernel, cl_uint index);
void SetKernelArg(Call& call, cl_kernel kernel, cl_uint index, std::size_t size,
                  const void* value);
void SetKernelPointer(Call& call, cl_kernel kernel, cl_uint index,
                      const void* pointer);
void SetKernelAddress(Call& call, cl_kernel kernel, cl_uint index);
void EnqueueKernel(Call& call, cl_command_queue queue, cl_kernel kernel,
                   cl_uint dimensions, const std::size_t* offset,
                   const std::size_t* global, const std::size_t* local);
void EnqueueTask(Call& call, cl_command_queue queue, cl_kernel kernel);
// One whose range no checker reads.
void EnqueueOtherKernel(Call& call, cl_command_queue queue, cl_kernel kernel);

// Null for a kernel that is not live.
std::shared_ptr<Kernel> KernelOf(cl_kernel kernel);

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_KERNELS_H_
