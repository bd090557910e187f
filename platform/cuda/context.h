#pragma once

#include <cublas_v2.h>
#include <cuda_runtime.h>

namespace lodrt::cuda {

// Each throws unless the call succeeded. `action` completes "while ...".
void Check(cudaError_t status, const char* action);
void Check(cublasStatus_t status, const char* action);

// While it lives, the selected GPU is this thread's current one; another library, such as
// PyTorch, may have chosen a different one, and gets it back afterwards. Every call to CUDA is made
// under one. The first throws if there is no usable GPU.
class Context {
 public:
  Context();
  ~Context();

  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  int gpu() const { return gpu_; }

  // Such as 89 for 8.9.
  int ComputeCapability() const;

  // All work goes to one stream at a time, and each waits for the one before it. So memory can be
  // reused as soon as the host is done with it.
  cudaStream_t stream() const;

  // The rest is only for the thread that holds the device's run lock. A run starts on our own
  // stream, and may move once to another, which must never be destroyed.
  void UseStream(cudaStream_t stream) const;
  void UseOwnStream() const;
  cublasHandle_t blas() const;

 private:
  int gpu_ = 0;
  int previous_gpu_ = 0;
};

}  // namespace lodrt::cuda
