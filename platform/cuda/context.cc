#include "platform/cuda/context.h"

#include "platform/error.h"
#include "platform/flags.h"

namespace lodrt::cuda {
namespace {

struct Handles {
  cudaStream_t stream;
  cublasHandle_t blas;
};

int ChooseGpu() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    Fail(ErrorKind::kRuntime,
         "The device \"cuda\" cannot be used: {}. Check that nvidia-smi shows a GPU whose driver "
         "supports CUDA 13 and that CUDA_VISIBLE_DEVICES does not hide it; or use the device "
         "\"cpu\".",
         cudaGetErrorString(status));
  }
  const int gpu = SelectedGpu();
  LODRT_REQUIRE(gpu < count,
                "The flag selected_gpus asks for GPU {}, but the GPUs here are 0 to {}.", gpu,
                count - 1);
  return gpu;
}

// Never destroyed.
const Handles& GetHandles() {
  static const Handles handles = [] {
    Handles made{};
    Check(cudaStreamCreateWithFlags(&made.stream, cudaStreamNonBlocking), "making a stream");
    Check(cublasCreate(&made.blas), "starting cuBLAS");
    Check(cublasSetStream(made.blas, made.stream), "starting cuBLAS");
    return made;
  }();
  return handles;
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

Context::Context() {
  // Memory and streams belong to one GPU, so the first choice that is not refused is final.
  static const int gpu = ChooseGpu();
  gpu_ = gpu;
  Check(cudaGetDevice(&previous_gpu_), "choosing the GPU");
  if (previous_gpu_ != gpu) Check(cudaSetDevice(gpu), "choosing the GPU");
}

Context::~Context() {
  if (previous_gpu_ != gpu_) cudaSetDevice(previous_gpu_);
}

cudaStream_t Context::stream() const { return GetHandles().stream; }
cublasHandle_t Context::blas() const { return GetHandles().blas; }

}  // namespace lodrt::cuda
