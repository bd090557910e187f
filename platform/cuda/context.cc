#include "platform/cuda/context.h"

#include "platform/error.h"

namespace lodrt::cuda {
namespace {

Context Open() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    Fail(ErrorKind::kRuntime,
         "The device \"cuda\" cannot be used: {}. Check that nvidia-smi shows a GPU whose driver "
         "supports CUDA 13 and that CUDA_VISIBLE_DEVICES does not hide it; or use the device "
         "\"cpu\".",
         cudaGetErrorString(status));
  }
  Context context{};
  Check(cudaStreamCreateWithFlags(&context.stream, cudaStreamNonBlocking), "making a stream");
  Check(cublasCreate(&context.blas), "starting cuBLAS");
  Check(cublasSetStream(context.blas, context.stream), "starting cuBLAS");
  return context;
}

}  // namespace

void Check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears it, so that it is not blamed on a later call.
  Fail(status == cudaErrorMemoryAllocation ? ErrorKind::kMemory : ErrorKind::kRuntime,
       "CUDA failed while {}: {}.", action, cudaGetErrorString(status));
}

void Check(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  Fail(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorKind::kMemory : ErrorKind::kRuntime,
       "cuBLAS failed while {}: {}.", action, cublasGetStatusString(status));
}

const Context& GetContext() {
  static const Context context = Open();
  return context;
}

}  // namespace lodrt::cuda
