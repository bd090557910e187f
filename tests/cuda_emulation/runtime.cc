// The CUDA runtime's calls on devices, memory and launches, each with the checks that its
// documentation gives.

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

using lodrt::emulation::Holds;
using lodrt::emulation::Memory;
using lodrt::emulation::Queue;

// There are two GPUs, but only one works: the first, or with LODRT_EMULATE_GPU_1 the second.
const int kWorkingDevice = std::getenv("LODRT_EMULATE_GPU_1") != nullptr ? 1 : 0;

// A thread's context is the address of one of these, or null.
std::array<int, 2> contexts = {0, 1};
thread_local int* current_context = nullptr;

bool IsOnWorkingDevice() { return current_context == &contexts[kWorkingDevice]; }

cudaError_t cudaGetDevice(int* device) {
  *device = current_context != nullptr ? *current_context : 0;
  return cudaSuccess;
}

// From CUDA 12 on, this makes the GPU's context at once.
cudaError_t cudaSetDevice(int device) {
  if (device != 0 && device != 1) return cudaErrorInvalidValue;
  current_context = &contexts[device];
  lodrt_emulation_counters.contexts |= 1 << device;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/, unsigned flags) {
  const auto get = +[](int** context) { return *context = current_context, 0; };
  const auto set = +[](int* context) { return current_context = context, 0; };
  *function = nullptr;
  if (std::strcmp(name, "cuCtxGetCurrent") == 0) *function = reinterpret_cast<void*>(get);
  if (std::strcmp(name, "cuCtxSetCurrent") == 0) *function = reinterpret_cast<void*>(set);
  return flags == cudaEnableDefault ? cudaSuccess : cudaErrorInvalidValue;
}

const char* cudaGetErrorString(cudaError_t status) {
  constexpr std::array kTexts = {"no error",
                                 "invalid argument",
                                 "out of memory",
                                 "invalid configuration argument",
                                 "invalid resource handle",
                                 "no CUDA-capable device is detected",
                                 "unspecified launch failure",
                                 "device not ready",
                                 "too many blocks in cooperative launch"};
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
  *value = std::array{8, minor, lodrt::emulation::kMultiprocessors}.at(attribute);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** block, size_t bytes) {
  ++lodrt_emulation_counters.allocations;
  *block = IsOnWorkingDevice() ? lodrt::emulation::Allocate(Memory::kDevice, bytes) : nullptr;
  if (*block == nullptr) return cudaErrorMemoryAllocation;
  lodrt::emulation::Send([out = *block, bytes] { std::memset(out, 0xFF, bytes); });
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
