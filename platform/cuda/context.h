#pragma once

#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <cstdint>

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

  int gpu() const;

  // Such as 89 for 8.9.
  int ComputeCapability() const;
  int Multiprocessors() const;

  // Outside a Fork, all work goes to one stream at a time, and each waits for the one before it.
  // So memory can be reused as soon as the host is done with it.
  cudaStream_t stream() const;

  // The rest is only for the thread that holds the device's run lock. A run starts on our own
  // stream, and may move once to another, which must never be destroyed.
  void UseStream(cudaStream_t stream) const;
  void UseOwnStream() const;
  cublasHandle_t blas() const;

 private:
  void* previous_ = nullptr;  // The driver's context.
};

// While it lives, the thread that holds the run lock has two branches whose work may run side by
// side: 0 is the run's stream, and 1 is another. Both start behind all earlier work, and later work
// waits for both. Memory that one branch frees must not serve the other, so each has its own shelf
// in the pool.
class Fork {
 public:
  Fork();
  ~Fork();

  Fork(const Fork&) = delete;
  Fork& operator=(const Fork&) = delete;

  void Enter(int branch);

  // Whether any thread has one.
  static bool IsOpen();

  // That of the calling thread, which is 0 outside a fork.
  static int64_t Branch();

 private:
  const Context context_;
};

}  // namespace lodrt::cuda
