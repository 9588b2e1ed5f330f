// The cost of single calls with no layer, a pass-through layer, clguard and any
// layers named on the command line. Each gets a private copy of the loader, so
// that all run interleaved in one process, on one instance of the driver.

#include <CL/cl.h>
#include <benchmark/benchmark.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "tests/support/drivers.h"
#include "tests/support/files.h"

namespace {

void Check(cl_int status) {
  if (status != CL_SUCCESS) {
    throw std::runtime_error("OpenCL error " + std::to_string(status));
  }
}

// A loader with one layer, and the objects that the benchmarks use.
struct Chain {
  Chain(std::string title, const std::string& layer, const std::string& copy)
      : name(std::move(title)), loader(Load(layer, copy)) {
    cl_platform_id platform = nullptr;
    cl_device_id device = nullptr;
    cl_int status = CL_SUCCESS;
    Check(clGetPlatformIDs(1, &platform, nullptr));
    // A loader drops a layer that fails to load or start, and says nothing.
    if (!layer.empty() &&
        dlopen(layer.c_str(), RTLD_NOW | RTLD_NOLOAD) == nullptr) {
      throw std::runtime_error("the loader did not accept the layer " + layer);
    }
    Check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
    Check(status);
    queue = clCreateCommandQueue(context, device, 0, &status);
    Check(status);
    const char* source = "kernel void k(global int* a, int b) { *a = b; }";
    cl_program program =
        clCreateProgramWithSource(context, 1, &source, nullptr, &status);
    Check(clBuildProgram(program, 1, &device, "", nullptr, nullptr));
    kernel = clCreateKernel(program, "k", &status);
    Check(status);
    for (cl_mem& buffer : buffers) buffer = NewBuffer();
    Check(clSetKernelArg(kernel, 0, sizeof(cl_mem), buffers.data()));
    Check(clSetKernelArg(kernel, 1, sizeof status, &status));
    Check(Launch());
    Check(clFinish(queue));
  }

  static void* Load(const std::string& layer, const std::string& copy) {
    std::filesystem::copy_file(CLGUARDTEST_LOADER, copy);
    setenv("OPENCL_LAYERS", layer.c_str(), 1);
    void* const library = dlopen(copy.c_str(), RTLD_NOW);
    if (library == nullptr) throw std::runtime_error(dlerror());
    return library;
  }

  cl_mem NewBuffer() const {
    return clCreateBuffer(context, CL_MEM_READ_WRITE, 64, nullptr, nullptr);
  }

  cl_int Launch() const {
    const size_t one = 1;
    return clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &one, &one, 0,
                                  nullptr, nullptr);
  }

  std::string name;
  void* loader;
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name.
#define FUNCTION(f) \
  decltype(&::f) f = reinterpret_cast<decltype(&::f)>(dlsym(loader, #f))
  // NOLINTEND(bugprone-macro-parentheses)
  FUNCTION(clBuildProgram);
  FUNCTION(clCreateBuffer);
  FUNCTION(clCreateCommandQueue);
  FUNCTION(clCreateContext);
  FUNCTION(clCreateKernel);
  FUNCTION(clCreateProgramWithSource);
  FUNCTION(clCreateUserEvent);
  FUNCTION(clEnqueueNDRangeKernel);
  FUNCTION(clFinish);
  FUNCTION(clGetDeviceIDs);
  FUNCTION(clGetMemObjectInfo);
  FUNCTION(clGetPlatformIDs);
  FUNCTION(clReleaseEvent);
  FUNCTION(clReleaseMemObject);
  FUNCTION(clRetainMemObject);
  FUNCTION(clSetKernelArg);
  FUNCTION(clSetUserEventStatus);
#undef FUNCTION
  cl_context context = nullptr;
  cl_command_queue queue = nullptr;
  cl_kernel kernel = nullptr;
  std::array<cl_mem, 8> buffers{};
};

void RetainRelease(benchmark::State& state, const Chain* cl) {
  // Far enough apart that the driver's objects share no cache line.
  cl_mem buffer = state.thread_index() == 0 ? cl->buffers[0] : cl->buffers[7];
  while (state.KeepRunning()) {
    cl->clRetainMemObject(buffer);
    cl->clReleaseMemObject(buffer);
  }
}

void SetBuffer(benchmark::State& state, const Chain* cl) {
  while (state.KeepRunning()) {
    cl->clSetKernelArg(cl->kernel, 0, sizeof(cl_mem), cl->buffers.data());
  }
}

void SetOtherBuffer(benchmark::State& state, const Chain* cl) {
  for (size_t turn = 0; state.KeepRunning(); turn ^= 1) {
    cl->clSetKernelArg(cl->kernel, 0, sizeof(cl_mem), &cl->buffers[turn]);
  }
}

void SetScalar(benchmark::State& state, const Chain* cl) {
  const cl_int value = 7;
  while (state.KeepRunning()) {
    cl->clSetKernelArg(cl->kernel, 1, sizeof value, &value);
  }
}

void QueryBuffer(benchmark::State& state, const Chain* cl) {
  size_t size = 0;
  while (state.KeepRunning()) {
    cl->clGetMemObjectInfo(cl->buffers[0], CL_MEM_SIZE, sizeof size, &size,
                           nullptr);
  }
}

void CycleUserEvent(benchmark::State& state, const Chain* cl) {
  while (state.KeepRunning()) {
    cl->clReleaseEvent(cl->clCreateUserEvent(cl->context, nullptr));
  }
}

void CycleBuffer(benchmark::State& state, const Chain* cl) {
  while (state.KeepRunning()) cl->clReleaseMemObject(cl->NewBuffer());
}

void Enqueue(benchmark::State& state, const Chain* cl) {
  constexpr int kBatch = 1000;
  while (state.KeepRunningBatch(kBatch)) {
    for (int i = 0; i < kBatch; ++i) cl->Launch();
    state.PauseTiming();
    Check(cl->clFinish(cl->queue));
    state.ResumeTiming();
  }
}

constexpr int kMillion = 1'000'000;
constexpr int kCreatedOnTop = 200'000;

void CreateAmongAMillion(benchmark::State& state, const Chain* cl) {
  std::vector<cl_mem> live;
  live.reserve(kMillion + kCreatedOnTop);
  while (live.size() < kMillion) live.push_back(cl->NewBuffer());
  while (state.KeepRunning()) live.push_back(cl->NewBuffer());
  for (cl_mem buffer : live) Check(cl->clReleaseMemObject(buffer));
}

// Prints each chain's time, and its ratio to the first chain's.
class RatioTable : public benchmark::BenchmarkReporter {
 public:
  explicit RatioTable(const std::deque<Chain>& chains) : chains_(chains) {}

  bool ReportContext(const Context& context) override {
    PrintBasicContext(&GetErrorStream(), context);
    return true;
  }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      const std::string& name = run.run_name.function_name;
      const size_t slash = name.find('/');
      // The library divides by the iterations of all threads together.
      times_[name.substr(0, slash)][name.substr(slash + 1)].push_back(
          run.GetAdjustedRealTime() * static_cast<double>(run.threads));
    }
  }

  void Finalize() override {
    std::printf("%-42s", "ns (times no layer)");
    for (const Chain& chain : chains_)
      std::printf("%22.21s", chain.name.c_str());
    for (auto& [benchmark, by_chain] : times_) {
      std::printf("\n%-42s", benchmark.c_str());
      const double base = Undisturbed(by_chain[chains_.front().name]);
      for (const Chain& chain : chains_) {
        const double time = Undisturbed(by_chain[chain.name]);
        // A filter may have left either out.
        if (time == 0) {
          std::printf("%22s", "-");
        } else if (base == 0) {
          std::printf("%22.1f", time);
        } else {
          std::printf("%14.1f (%5.2f)", time, time / base);
        }
      }
    }
    std::printf("\n");
  }

 private:
  // The lowest decile. A shared machine alternates between two speeds, and a
  // median falls on either.
  static double Undisturbed(std::vector<double>& values) {
    std::sort(values.begin(), values.end());
    return values.empty() ? 0 : values[values.size() / 10];
  }

  const std::deque<Chain>& chains_;
  std::map<std::string, std::map<std::string, std::vector<double>>> times_;
};

void Register(const Chain& chain) {
  const auto add = [&](const std::string& name, auto function) {
    return benchmark::RegisterBenchmark((name + "/" + chain.name).c_str(),
                                        function, &chain)
        ->UseRealTime();
  };
  add("1 retain + release", RetainRelease);
  add("2 the same, two threads, an object each", RetainRelease)->Threads(2);
  add("3 set a buffer argument", SetBuffer);
  add("3 the same, another buffer each time", SetOtherBuffer);
  add("4 set a scalar argument", SetScalar);
  add("5 query a buffer", QueryBuffer);
  add("6 create + release a user event", CycleUserEvent);
  add("7 create + release a buffer", CycleBuffer);
  add("8 enqueue a kernel", Enqueue);
  add("9 create with a million objects live", CreateAmongAMillion)
      ->Iterations(kCreatedOnTop)
      ->Repetitions(11);
}

void Run(std::vector<char*> arguments) {
  std::array<std::string, 3> defaults = {
      "--benchmark_enable_random_interleaving", "--benchmark_repetitions=201",
      "--benchmark_min_time=0.002"};
  for (std::string& flag : defaults) {
    arguments.insert(arguments.begin() + 1, flag.data());
  }
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());

  const clguard::test::TempFolder folder;
  std::deque<Chain> chains;
  const auto add = [&](const std::string& name, const std::string& layer) {
    Register(chains.emplace_back(
        name, layer, folder / ("libOpenCL" + std::to_string(chains.size()))));
  };
  add("no layer", "");
  add("pass-through", clguard::test::PassThroughLayerPath());
  add("clguard", clguard::test::LayerPath());
  for (int i = 1; i < count; ++i) {
    const std::filesystem::path layer = arguments[static_cast<size_t>(i)];
    add(layer.stem(), std::filesystem::absolute(layer));
  }
  RatioTable table(chains);
  benchmark::RunSpecifiedBenchmarks(&table);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    Run({argv, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "calls_bench: %s\n", error.what());
    return 1;
  }
}
