// The part of kernels.h that builds programs and reads kernels' signatures.

#include <cstring>
#include <map>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "layer/checks/causes.h"
#include "layer/checks/kernels.h"
#include "layer/checks/side_table.h"

namespace clguard::checks {
namespace {

constexpr const char* kArgumentInfo = "-cl-kernel-arg-info";

// Of its last build.
struct Program {
  bool has_added_option = false;
  std::shared_ptr<const Failure> failure;
  std::shared_ptr<const Usages> usages;
  std::map<std::string, std::shared_ptr<const Signature>> signatures;
};

bool HasAddedOption(cl_program handle) {
  const Guard guard(locks::checks);
  const auto program = Recall<Program>(handle);
  return program != nullptr && program->has_added_option;
}

bool NeedsOption(cl_program handle, const char* options) {
  const objects::Record* const record = objects::Known(handle);
  std::size_t source_size = 0;
  return objects::MayAct() && objects::IsLive(record, Kind::kProgram) &&
         DriverOf(*record).hides_argument_info && options != nullptr &&
         std::strstr(options, kArgumentInfo) == nullptr &&
         driver.clGetProgramInfo(handle, CL_PROGRAM_SOURCE, 0, nullptr,
                                 &source_size) == CL_SUCCESS &&
         source_size > 1;
}

// The build's callback may make kernels before the call returns.
void Build(Call& call, cl_program handle, bool adds_option) {
  const auto program = std::make_shared<Program>();
  program->has_added_option = adds_option;
  std::shared_ptr<Program> earlier;
  {
    const Guard guard(locks::checks);
    earlier = Recall<Program>(handle);
    Remember(handle, program);
  }
  if (call.Go()) return;
  const bool was_tried = call.status() != CL_INVALID_OPERATION;
  call.cause = WhyNoBuild(call.status(), handle);
  const auto failure = Explain(call);
  const Guard guard(locks::checks);
  was_tried ? void(program->failure = failure) : Remember(handle, earlier);
}

// Of "uint4" and the like, or 0.
std::size_t SizeOfType(std::string_view type) {
  // A kernel need not touch the fourth part of such an element.
  if (type.ends_with("3*")) return 0;
  if (type.ends_with('*')) type.remove_suffix(1);
  if (type.starts_with('u')) type.remove_prefix(1);
  constexpr std::pair<std::string_view, std::size_t> kScalars[] = {
      {"char", 1},  {"short", 2}, {"half", 2},  {"int", 4},
      {"float", 4}, {"long", 8},  {"double", 8}};
  for (const auto& [name, size] : kScalars) {
    if (!type.starts_with(name)) continue;
    // Any other ending is a typedef's, as in uint32.
    constexpr std::pair<std::string_view, std::size_t> kWidths[] = {
        {"", 1}, {"2", 2}, {"3", 4}, {"4", 4}, {"8", 8}, {"16", 16}};
    for (const auto& [ending, count] : kWidths) {
      if (type.substr(name.size()) == ending) return size * count;
    }
  }
  return 0;
}

Signature ReadSignature(cl_kernel kernel, const Usages& all, std::string name) {
  Signature signature{std::move(name),
                      std::vector<Parameter>(Ask<cl_uint>(
                          driver.clGetKernelInfo, kernel, CL_KERNEL_NUM_ARGS))};
  const auto found = all.find(signature.name);
  const std::span usages =
      found != all.end() ? found->second : std::span<const Usage>();
  const bool can_ask = DriverOf(*objects::Known(kernel)).version >= 120;
  for (cl_uint i = 0; i < signature.parameters.size(); ++i) {
    Parameter& parameter = signature.parameters[i];
    if (usages.size() == signature.parameters.size()) {
      static_cast<Usage&>(parameter) = usages[i];
    }
    const auto ask = [&]<class T>(T& answer, cl_kernel_arg_info what) {
      answer = Ask<T>(driver.clGetKernelArgInfo, kernel, i, what);
    };
    if (can_ask) ask(parameter.space, CL_KERNEL_ARG_ADDRESS_QUALIFIER);
    if (parameter.space == 0) continue;
    cl_kernel_arg_type_qualifier qualifiers = 0;
    ask(qualifiers, CL_KERNEL_ARG_TYPE_QUALIFIER);
    ask(parameter.image_access, CL_KERNEL_ARG_ACCESS_QUALIFIER);
    parameter.is_const = (qualifiers & CL_KERNEL_ARG_TYPE_CONST) != 0 ||
                         parameter.space == CL_KERNEL_ARG_ADDRESS_CONSTANT;
    parameter.type =
        AskAll(driver.clGetKernelArgInfo, kernel, i, CL_KERNEL_ARG_TYPE_NAME);
    parameter.size = SizeOfType(parameter.type);
    const std::string told =
        AskAll(driver.clGetKernelArgInfo, kernel, i, CL_KERNEL_ARG_NAME);
    if (told != parameter.name && !told.empty()) {
      // The source that was read is not the one that was compiled.
      static_cast<Usage&>(parameter) = {told, parameter.is_const};
    }
  }
  return signature;
}

}  // namespace

std::string Signature::Naming(cl_uint index) const {
  return index < parameters.size() && !parameters[index].name.empty()
             ? absl::StrFormat("argument %d (%s)", index,
                               parameters[index].name)
             : absl::StrFormat("argument %d", index);
}

std::shared_ptr<Kernel> KernelOf(cl_kernel handle) {
  if (auto known = LockAndRecall<Kernel>(handle)) return known;
  if (!objects::IsLive(objects::Known(handle), Kind::kKernel)) return nullptr;
  auto* const parent =
      Ask<cl_program>(driver.clGetKernelInfo, handle, CL_KERNEL_PROGRAM);
  const std::string name =
      AskAll(driver.clGetKernelInfo, handle, CL_KERNEL_FUNCTION_NAME);
  auto kernel = std::make_shared<Kernel>();
  std::shared_ptr<Program> program;
  std::shared_ptr<const Usages> usages;
  {
    const Guard guard(locks::checks);
    program = Recall<Program>(parent);
    if (program == nullptr)
      Remember(parent, program = std::make_shared<Program>());
    kernel->signature = program->signatures[name];
    usages = program->usages;
  }
  if (usages == nullptr) {
    usages = std::make_shared<const Usages>(
        UsagesIn(AskAll(driver.clGetProgramInfo, parent, CL_PROGRAM_SOURCE)));
  }
  if (kernel->signature == nullptr) {
    kernel->signature =
        std::make_shared<const Signature>(ReadSignature(handle, *usages, name));
  }
  kernel->arguments.resize(kernel->signature->parameters.size());
  const Guard guard(locks::checks);
  program->usages = usages;
  program->signatures[name] = kernel->signature;
  if (auto meanwhile = Recall<Kernel>(handle)) return meanwhile;
  Remember(handle, kernel);
  return kernel;
}

void BuildProgram(Call& call, cl_program program, cl_uint /*device_count*/,
                  const cl_device_id* /*devices*/, const char*& options) {
  if (!NeedsOption(program, options)) return Build(call, program, false);
  const std::string more = absl::StrFormat("%s %s", kArgumentInfo, options);
  const char* const own = std::exchange(options, more.c_str());
  const absl::Cleanup restore = [&] { options = own; };
  Build(call, program, true);
}

void CompileProgram(Call& call, cl_program program) {
  Build(call, program, false);
}

void LinkProgram(Call& call) {
  if (!call.Go() && call.result != nullptr) {
    call.cause =
        WhyNoBuild(call.status(), static_cast<cl_program>(call.result));
  }
}

void GetProgramBuildInfo(Call& call, cl_program program, cl_device_id device,
                         cl_program_build_info name, std::size_t size,
                         void* value, std::size_t* size_out) {
  if (name != CL_PROGRAM_BUILD_OPTIONS || !HasAddedOption(program)) return;
  std::string options =
      AskAll(driver.clGetProgramBuildInfo, program, device, name);
  if (!options.starts_with(kArgumentInfo)) return;
  options.erase(0, std::strlen(kArgumentInfo) + 1);
  if (value != nullptr && size <= options.size()) {
    return call.Answer(CL_INVALID_VALUE);
  }
  if (value != nullptr) std::memcpy(value, options.c_str(), options.size() + 1);
  if (size_out != nullptr) *size_out = options.size() + 1;
  call.Answer(CL_SUCCESS);
}

void GetKernelArgInfo(Call& call, cl_kernel handle, cl_uint index) {
  if (objects::IsLive(objects::Known(handle), Kind::kKernel) &&
      HasAddedOption(
          Ask<cl_program>(driver.clGetKernelInfo, handle, CL_KERNEL_PROGRAM)) &&
      index <
          Ask<cl_uint>(driver.clGetKernelInfo, handle, CL_KERNEL_NUM_ARGS)) {
    call.Answer(CL_KERNEL_ARG_INFO_NOT_AVAILABLE);
  }
}

void CreateKernel(Call& call, cl_program handle, const char* name) {
  if (call.Go()) return;
  call.cause = WhyNoKernel(call.status(), handle, name);
  const Guard guard(locks::checks);
  if (const auto program = Recall<Program>(handle);
      program && program->failure) {
    call.faults.push_back(
        Ignored(*program->failure, call, "made a kernel from that program"));
    call.is_explained = true;
  }
}

}  // namespace clguard::checks
