#include "platform/cuda/context.h"

#include <atomic>
#include <set>

#include "platform/error.h"
#include "platform/flags.h"

namespace lodrt::cuda {
namespace {

cudaStream_t MakeStream() {
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
  return stream;
}

// Each stream has its own, and with it its own workspace.
cublasHandle_t MakeBlas(cudaStream_t stream) {
  cublasHandle_t blas = nullptr;
  Check(cublasCreate(&blas), "starting cuBLAS");
  Check(cublasSetStream(blas, stream), "starting cuBLAS");
  return blas;
}

struct Handles {
  Handles() {
    Check(cudaEventCreateWithFlags(&hand_over, cudaEventDisableTiming), "making a stream");
  }

  cudaError_t Order(cudaStream_t earlier, cudaStream_t later) const {
    const cudaError_t status = cudaEventRecord(hand_over, earlier);
    return status != cudaSuccess ? status : cudaStreamWaitEvent(later, hand_over, 0);
  }

  void Use(cudaStream_t next) {
    if (next == stream) return;
    Check(cublasSetStream(blas, next), "changing streams");
    stream = next;
  }

  cudaStream_t own_stream = MakeStream();
  std::set<cudaStream_t> lent;
  std::atomic<cudaStream_t> stream = own_stream;
  cublasHandle_t blas = MakeBlas(own_stream);
  cudaEvent_t hand_over = nullptr;

  // Branch 1 of a fork.
  cudaStream_t side_stream = MakeStream();
  cublasHandle_t side_blas = MakeBlas(side_stream);
};

std::atomic<bool> is_forked = false;
thread_local int current_branch = 0;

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

template <typename Function>
Function* FromDriver(const char* name) {
  void* function = nullptr;
  Check(cudaGetDriverEntryPointByVersion(name, &function, CUDART_VERSION, cudaEnableDefault),
        "opening the driver");
  return reinterpret_cast<Function*>(function);
}

// A thread that has never used CUDA counts as being on GPU 0, and cudaSetDevice back to there would
// make a context of about 500 MiB. The driver can put back exactly what the thread had, even
// nothing.
struct ChosenGpu {
  ChosenGpu() {
    void* previous = nullptr;
    get_context(&previous);
    Check(cudaSetDevice(number), "choosing the GPU");
    get_context(&context);
    set_context(previous);
  }

  const int number = ChooseGpu();
  int (*const get_context)(void**) = FromDriver<int(void**)>("cuCtxGetCurrent");
  int (*const set_context)(void*) = FromDriver<int(void*)>("cuCtxSetCurrent");
  void* context = nullptr;
};

// Memory and streams belong to one GPU, so the first choice that is not refused is final.
const ChosenGpu& Chosen() {
  static const ChosenGpu gpu;
  return gpu;
}

int Attribute(cudaDeviceAttr attribute) {
  int value = 0;
  Check(cudaDeviceGetAttribute(&value, attribute, Chosen().number), "asking what the GPU can do");
  return value;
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
  const ChosenGpu& gpu = Chosen();
  gpu.get_context(&previous_);
  if (previous_ != gpu.context) gpu.set_context(gpu.context);
}

// NOLINTNEXTLINE(bugprone-exception-escape): only the first Chosen() can throw.
Context::~Context() {
  if (previous_ != Chosen().context) Chosen().set_context(previous_);
}

int Context::gpu() const { return Chosen().number; }

int Context::ComputeCapability() const {
  return 10 * Attribute(cudaDevAttrComputeCapabilityMajor) +
         Attribute(cudaDevAttrComputeCapabilityMinor);
}

int Context::Multiprocessors() const { return Attribute(cudaDevAttrMultiProcessorCount); }

cudaStream_t Context::stream() const {
  return current_branch == 0 ? GetHandles().stream.load() : GetHandles().side_stream;
}

cublasHandle_t Context::blas() const {
  return current_branch == 0 ? GetHandles().blas : GetHandles().side_blas;
}

void Context::UseStream(cudaStream_t stream) const {
  Handles& handles = GetHandles();
  handles.lent.insert(stream);
  Check(handles.Order(handles.own_stream, stream), "changing streams");
  handles.Use(stream);
}

// A lender may have queued a read of our result, and dropped it, long after its call.
void Context::UseOwnStream() const {
  Handles& handles = GetHandles();
  for (cudaStream_t stream : handles.lent)
    Check(handles.Order(stream, handles.own_stream), "changing streams");
  handles.Use(handles.own_stream);
}

Fork::Fork() {
  const Handles& handles = GetHandles();
  Check(handles.Order(handles.stream, handles.side_stream), "changing streams");
  is_forked = true;
}

// Only a GPU that has failed refuses this, and the next call then says so.
// NOLINTNEXTLINE(bugprone-exception-escape): only the first GetHandles() can throw.
Fork::~Fork() {
  const Handles& handles = GetHandles();
  handles.Order(handles.side_stream, handles.stream);
  current_branch = 0;
  is_forked = false;
}

void Fork::Enter(int branch) { current_branch = branch; }
bool Fork::IsOpen() { return is_forked; }
int64_t Fork::Branch() { return current_branch; }

}  // namespace lodrt::cuda
