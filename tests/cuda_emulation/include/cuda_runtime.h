#pragma once

// Stands in for the part of the CUDA runtime that lodrt uses, so that a host compiler can build
// the real kernels and the real device code. gpu.h describes the emulated GPU.

#include <cstddef>

#include "tests/cuda_emulation/gpu.h"

#define CUDART_VERSION 13000

#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)

// Blocks run one after another on one thread, so they can share one copy.
#define __shared__ thread_local

struct alignas(16) float4 {
  float x, y, z, w;
};

using dim3 = lodrt::emulation::Dim3;
using lodrt::emulation::blockDim;
using lodrt::emulation::blockIdx;
using lodrt::emulation::gridDim;
using lodrt::emulation::threadIdx;

inline void __syncthreads() { lodrt::emulation::WaitForBlock(); }

inline int atomicExch(int* address, int value) {
  const int old = *address;
  *address = value;
  return old;
}

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorInvalidConfiguration,
  cudaErrorInvalidResourceHandle,
  cudaErrorNoDevice,
  cudaErrorLaunchFailure,
  cudaErrorNotReady,
  cudaErrorCooperativeLaunchTooLarge,
};

enum cudaDeviceAttr {
  cudaDevAttrComputeCapabilityMajor,
  cudaDevAttrComputeCapabilityMinor,
  cudaDevAttrMultiProcessorCount,
};
enum cudaLaunchAttributeID { cudaLaunchAttributeCooperative = 2 };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };

inline constexpr unsigned cudaStreamNonBlocking = 1;
inline constexpr unsigned cudaEventDisableTiming = 2;
inline constexpr unsigned cudaEnableDefault = 0;
using cudaLibrary_t = struct EmulatedKernel*;
using cudaKernel_t = struct EmulatedKernel*;
using cudaStream_t = struct EmulatedStream*;
using cudaEvent_t = struct EmulatedEvent*;

struct cudaLaunchAttribute {
  cudaLaunchAttributeID id;
  union {
    int cooperative;
  } val;
};

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

const char* cudaGetErrorString(cudaError_t status);
cudaError_t cudaGetLastError();
cudaError_t cudaGetDeviceCount(int* count);
extern "C" cudaError_t cudaGetDevice(int* device);
extern "C" cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaDeviceSynchronize();
cudaError_t cudaStreamQuery(cudaStream_t stream);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags);
extern "C" cudaError_t cudaMalloc(void** block, size_t bytes);
cudaError_t cudaFree(void* block);
cudaError_t cudaMallocHost(void** block, size_t bytes);
cudaError_t cudaFreeHost(void* block);
cudaError_t cudaMemsetAsync(void* out, int value, size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* out, const void* in, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned flags);
cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, void* jit_options,
                                void** jit_values, unsigned num_jit_options, void* options,
                                void** values, unsigned num_options);
cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name);
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel,
                                void** arguments);

// Not in the real runtime: its checks of the context, of a stream, and of a launch.
bool IsOnWorkingDevice();
bool IsUsable(cudaStream_t stream);
cudaError_t CheckLaunch(const cudaLaunchConfig_t& config, size_t argument_bytes);

template <typename... Parameters, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  const cudaError_t status = CheckLaunch(*config, (sizeof(Parameters) + ...));
  if (status != cudaSuccess) return status;
  lodrt::emulation::Queue([=, config = *config] {
    lodrt::emulation::RunGrid(config.gridDim, config.blockDim, config.dynamicSmemBytes,
                              [&] { kernel(arguments...); });
  });
  return cudaSuccess;
}
