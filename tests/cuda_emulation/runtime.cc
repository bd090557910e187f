// The CUDA runtime's calls, each with the checks that its documentation gives.

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

using lodrt::emulation::Holds;
using lodrt::emulation::Memory;
using lodrt::emulation::Queue;

// There is one queue, so work is refused on a stream that is not ordered behind all earlier work.
// A stream and an event hold how much of that work they are behind.
struct EmulatedStream {
  int64_t behind = 0;
} made_stream, default_stream;

struct EmulatedEvent {
  int64_t behind = 0;
} only_event;

int64_t work_so_far = 0;

EmulatedStream* Find(cudaStream_t stream) {
  return stream == nullptr ? &default_stream : stream == &made_stream ? stream : nullptr;
}

// There are two GPUs, but only one works: the first, or with LODRT_EMULATE_GPU_1 the second.
const int kWorkingDevice = std::getenv("LODRT_EMULATE_GPU_1") != nullptr ? 1 : 0;
thread_local int current_device = 0;

bool IsUsable(cudaStream_t stream) {
  EmulatedStream* found = Find(stream);
  if (found == nullptr || found->behind != work_so_far || current_device != kWorkingDevice)
    return false;
  found->behind = ++work_so_far;
  if (found == &default_stream) ++lodrt_emulation_counters.on_default_stream;
  return true;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device != 0 && device != 1) return cudaErrorInvalidValue;
  current_device = device;
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t status) {
  constexpr std::array kTexts = {"no error",
                                 "invalid argument",
                                 "out of memory",
                                 "invalid configuration argument",
                                 "invalid resource handle",
                                 "no CUDA-capable device is detected",
                                 "unspecified launch failure",
                                 "device not ready"};
  return kTexts.at(status);
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaGetDeviceCount(int* count) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  *count = visible != nullptr && *visible == '\0' ? 0 : 2;
  return *count == 0 ? cudaErrorNoDevice : cudaSuccess;
}

// It is 8.9, the first with FP8 units, or with LODRT_EMULATE_AMPERE 8.6.
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  if (device != kWorkingDevice) return cudaErrorInvalidValue;
  const int minor = std::getenv("LODRT_EMULATE_AMPERE") != nullptr ? 6 : 9;
  *value = attribute == cudaDevAttrComputeCapabilityMajor ? 8 : minor;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  if (flags > cudaStreamNonBlocking) return cudaErrorInvalidValue;
  *stream = &made_stream;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  if (flags != cudaEventDisableTiming) return cudaErrorInvalidValue;
  *event = &only_event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (event != &only_event || Find(stream) == nullptr) return cudaErrorInvalidResourceHandle;
  event->behind = Find(stream)->behind;
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  if (event != &only_event || Find(stream) == nullptr) return cudaErrorInvalidResourceHandle;
  if (flags != 0) return cudaErrorInvalidValue;
  Find(stream)->behind = std::max(Find(stream)->behind, event->behind);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (!IsUsable(stream)) return cudaErrorInvalidResourceHandle;
  ++lodrt_emulation_counters.waits;
  return lodrt::emulation::Synchronize() ? cudaSuccess : cudaErrorLaunchFailure;
}

// The first time that the host asks, the GPU is still busy.
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  static bool busy = false;
  busy = !busy;
  return busy ? cudaErrorNotReady : cudaStreamSynchronize(stream);
}

cudaError_t cudaMalloc(void** block, size_t bytes) {
  ++lodrt_emulation_counters.allocations;
  *block = current_device == kWorkingDevice ? lodrt::emulation::Allocate(Memory::kDevice, bytes)
                                            : nullptr;
  if (*block == nullptr) return cudaErrorMemoryAllocation;
  Queue([out = *block, bytes] { std::memset(out, 0xFF, bytes); });
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** block, size_t bytes) {
  ++lodrt_emulation_counters.allocations;
  *block = lodrt::emulation::Allocate(Memory::kPinned, bytes);
  return *block == nullptr ? cudaErrorMemoryAllocation : cudaSuccess;
}

cudaError_t cudaFree(void* block) {
  return lodrt::emulation::Free(Memory::kDevice, block) ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaFreeHost(void* block) {
  return lodrt::emulation::Free(Memory::kPinned, block) ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaMemsetAsync(void* out, int value, size_t bytes, cudaStream_t stream) {
  if (!IsUsable(stream)) return cudaErrorInvalidResourceHandle;
  if (!Holds(Memory::kDevice, out, bytes)) return cudaErrorInvalidValue;
  ++lodrt_emulation_counters.copies;
  Queue([=] { std::memset(out, value, bytes); });
  return cudaSuccess;
}

// The real call also takes pageable memory, but may then wait for the device. This one refuses it.
cudaError_t cudaMemcpyAsync(void* out, const void* in, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (!IsUsable(stream)) return cudaErrorInvalidResourceHandle;
  const auto distance =
      static_cast<size_t>(std::abs(static_cast<const char*>(in) - static_cast<char*>(out)));
  if (!Holds(kind == cudaMemcpyDeviceToHost ? Memory::kPinned : Memory::kDevice, out, bytes) ||
      !Holds(kind == cudaMemcpyHostToDevice ? Memory::kPinned : Memory::kDevice, in, bytes) ||
      distance < bytes) {
    return cudaErrorInvalidValue;
  }
  ++lodrt_emulation_counters.copies;
  Queue([=] { std::memcpy(out, in, bytes); });
  return cudaSuccess;
}

cudaError_t CheckLaunch(const cudaLaunchConfig_t& config, size_t argument_bytes) {
  if (!IsUsable(config.stream)) return cudaErrorInvalidResourceHandle;
  const dim3& grid = config.gridDim;
  const dim3& block = config.blockDim;
  const uint64_t threads = uint64_t{block.x} * block.y;
  // 256 is the bound that the kernels declare. The emulation has no z axis.
  if (threads == 0 || threads > 256 || block.z != 1 || grid.x == 0 || grid.x > INT32_MAX ||
      grid.y == 0 || grid.y > 65535 || grid.z != 1) {
    return cudaErrorInvalidConfiguration;
  }
  if (config.dynamicSmemBytes > (48 << 10) || argument_bytes > 4096) return cudaErrorInvalidValue;
  ++lodrt_emulation_counters.launches;
  return cudaSuccess;
}
