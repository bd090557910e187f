#pragma once

#include <cublas_v2.h>
#include <cuda_runtime.h>

namespace lodrt::cuda {

// Each throws unless the call succeeded. `action` completes "while ...".
void Check(cudaError_t status, const char* action);
void Check(cublasStatus_t status, const char* action);

// The handles of the first visible GPU. All work goes to one stream, so memory can be reused as
// soon as the host is done with it. Only the thread that holds the device's run lock uses `blas`.
struct Context {
  cudaStream_t stream;
  cublasHandle_t blas;
};

// Made on first use, and never destroyed. Throws if there is no usable GPU.
const Context& GetContext();

}  // namespace lodrt::cuda
