#include "platform/cuda/context.h"

#include <atomic>
#include <set>

#include "platform/error.h"
#include "platform/flags.h"

namespace lodrt::cuda {
namespace {

struct Handles {
  Handles() {
    Check(cudaStreamCreateWithFlags(&own_stream, cudaStreamNonBlocking), "making a stream");
    Check(cudaEventCreateWithFlags(&hand_over, cudaEventDisableTiming), "making a stream");
    Check(cublasCreate(&blas), "starting cuBLAS");
    Check(cublasSetStream(blas, own_stream), "starting cuBLAS");
    stream = own_stream;
  }

  void Order(cudaStream_t earlier, cudaStream_t later) const {
    Check(cudaEventRecord(hand_over, earlier), "changing streams");
    Check(cudaStreamWaitEvent(later, hand_over, 0), "changing streams");
  }

  void Use(cudaStream_t next) {
    if (next == stream) return;
    Check(cublasSetStream(blas, next), "changing streams");
    stream = next;
  }

  cudaStream_t own_stream = nullptr;
  std::set<cudaStream_t> lent;
  std::atomic<cudaStream_t> stream = nullptr;
  cudaEvent_t hand_over = nullptr;
  cublasHandle_t blas = nullptr;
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
Handles& GetHandles() {
  static Handles handles;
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

int Context::ComputeCapability() const {
  const auto read = [&](cudaDeviceAttr attribute) {
    int value = 0;
    Check(cudaDeviceGetAttribute(&value, attribute, gpu_), "asking what the GPU can do");
    return value;
  };
  return 10 * read(cudaDevAttrComputeCapabilityMajor) + read(cudaDevAttrComputeCapabilityMinor);
}

cudaStream_t Context::stream() const { return GetHandles().stream; }
cublasHandle_t Context::blas() const { return GetHandles().blas; }

void Context::UseStream(cudaStream_t stream) const {
  Handles& handles = GetHandles();
  handles.lent.insert(stream);
  handles.Order(handles.own_stream, stream);
  handles.Use(stream);
}

// A lender may have queued a read of our result, and dropped it, long after its call.
void Context::UseOwnStream() const {
  Handles& handles = GetHandles();
  for (cudaStream_t stream : handles.lent) handles.Order(stream, handles.own_stream);
  handles.Use(handles.own_stream);
}

}  // namespace lodrt::cuda
