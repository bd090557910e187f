#include "operators/primitives/cuda/jit.h"

#include <fmt/format.h>
#include <nvrtc.h>

#include <memory>
#include <unordered_map>
#include <vector>

#include "jit_headers.h"
#include "operators/primitives/cuda/enqueue.h"
#include "operators/primitives/cuda/launchers.h"
#include "platform/cuda/context.h"
#include "platform/error.h"

namespace lodrt::cuda {
namespace {

void Check(nvrtcResult status, const std::string& log = "") {
  if (status == NVRTC_SUCCESS) return;
  Fail(ErrorKind::kRuntime,
       "NVRTC cannot compile a kernel: {}. Turn the flag cuda_jit off to run without it. {}",
       nvrtcGetErrorString(status), log);
}

std::string LogOf(nvrtcProgram program) {
  size_t size = 0;
  Check(nvrtcGetProgramLogSize(program, &size));
  std::vector<char> log(size + 1);
  Check(nvrtcGetProgramLog(program, log.data()));
  return log.data();
}

std::vector<char> Compile(const std::string& source, int compute_capability) {
  nvrtcProgram program = nullptr;
  Check(nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", std::size(kJitHeaderNames),
                           kJitHeaderTexts, kJitHeaderNames));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program,
                                                                            nvrtcDestroyProgram);
  // A product is rounded before it is added, as it is when the two are operators of their own.
  const std::string architecture = fmt::format("--gpu-architecture=sm_{}", compute_capability);
  const char* const options[] = {architecture.c_str(), "--std=c++20", "--fmad=false",
                                 "--device-as-default-execution-space"};
  const nvrtcResult status = nvrtcCompileProgram(program, std::size(options), options);
  Check(status, LogOf(program));

  size_t size = 0;
  Check(nvrtcGetCUBINSize(program, &size));
  std::vector<char> code(size);
  Check(nvrtcGetCUBIN(program, code.data()));
  return code;
}

// Kernels stay loaded until the process ends, as queued work may use them at any time.
cudaKernel_t Load(const Context& context, const std::string& source) {
  static auto* const loaded = new std::unordered_map<std::string, cudaKernel_t>;
  if (const auto found = loaded->find(source); found != loaded->end()) return found->second;
  const std::vector<char> code = Compile(source, context.ComputeCapability());
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  StartKernel([&] {
    return cudaLibraryLoadData(&library, code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  });
  StartKernel([&] { return cudaLibraryGetKernel(&kernel, library, "Run"); });
  return (*loaded)[source] = kernel;
}

}  // namespace

void JitKernel::Launch(const Grid& grid, void* arguments) const {
  const Context context;
  if (kernel_ == nullptr) kernel_ = Load(context, source_);
  cudaLaunchAttribute cooperative{};
  cooperative.id = cudaLaunchAttributeCooperative;
  cooperative.val.cooperative = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
  config.blockDim = dim3(kBlockSize);
  config.dynamicSmemBytes = grid.shared_floats * sizeof(float);
  config.stream = context.stream();
  config.attrs = &cooperative;
  config.numAttrs = grid.cooperative ? 1 : 0;
  StartKernel([&] { return cudaLaunchKernelExC(&config, kernel_, &arguments); });
}

}  // namespace lodrt::cuda
