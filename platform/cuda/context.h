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

  // All work goes to this one stream, so memory can be reused as soon as the host is done with it.
  cudaStream_t stream() const;

  // Only for the thread that holds the device's run lock.
  cublasHandle_t blas() const;

 private:
  int gpu_ = 0;
  int previous_gpu_ = 0;
};

}  // namespace lodrt::cuda
