#pragma once

#include <cuda_runtime.h>

#include <string>
#include <utility>

namespace lodrt::cuda {

// A kernel that NVRTC compiles for this GPU. That takes a tenth of a second or more, so it happens
// at the first launch, and only once in a process for one text.
class JitKernel {
 public:
  struct Grid {
    int64_t blocks;
    int64_t shared_floats;
    bool cooperative = false;  // Whether blocks wait for each other, and so must all run at once.
  };

  // `source` defines `extern "C" __global__ void Run(Arguments)`, for blocks of kBlockSize threads.
  // It may include the headers that cuda.cmake embeds.
  explicit JitKernel(std::string source) : source_(std::move(source)) {}

  // Only for the thread that holds the device's run lock.
  void Launch(const Grid& grid, void* arguments) const;

 private:
  std::string source_;
  mutable cudaKernel_t kernel_ = nullptr;
};

}  // namespace lodrt::cuda
