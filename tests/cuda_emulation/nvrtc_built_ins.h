#pragma once

// What NVRTC gives a program without an include. nvrtc.cc puts it before each, with no standard
// library, so this repeats the few declarations of gpu.h that it needs.

#define __CUDACC__
#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)

struct alignas(16) float4 {
  float x, y, z, w;
};

namespace lodrt::emulation {

struct Dim3 {
  unsigned x, y, z;
};

extern Dim3 gridDim, blockIdx, threadIdx;
extern void* block_shared_memory;
void WaitForBlock();
void WaitForOtherBlocks();

}  // namespace lodrt::emulation

using lodrt::emulation::blockIdx, lodrt::emulation::gridDim, lodrt::emulation::threadIdx;

// A program declares an array of this name. That becomes a function, which finds the block's own.
#define __shared__
#define shared_memory (*BlockSharedMemory())
inline float4 (*BlockSharedMemory())[] {
  return static_cast<float4(*)[]>(lodrt::emulation::block_shared_memory);
}

inline void __syncthreads() { lodrt::emulation::WaitForBlock(); }

// All threads of the block must take part, which is more than the real one asks.
inline float __shfl_xor_sync(unsigned /*mask*/, float value, int distance) {
  static float lanes[8][256];  // For each block that can run at once.
  float* values = lanes[blockIdx.x % 8];
  values[threadIdx.x] = value;
  __syncthreads();
  value = values[threadIdx.x ^ (distance % 32)];
  __syncthreads();
  return value;
}

enum { __NV_ATOMIC_ACQUIRE, __NV_ATOMIC_RELEASE, __NV_THREAD_SCOPE_DEVICE };

inline void __nv_atomic_add(unsigned* sum, unsigned term, int /*order*/, int /*scope*/) {
  *sum += term;
}

// Other blocks run only when the value is the one that this block saw last. So a block gets as far
// ahead of them as its barriers let it.
inline unsigned __nv_atomic_load_n(const unsigned* value, int /*order*/, int /*scope*/) {
  static unsigned seen[8];
  if (seen[blockIdx.x % 8] == *value) lodrt::emulation::WaitForOtherBlocks();
  return seen[blockIdx.x % 8] = *value;
}

inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
extern "C" float fmaf(float a, float b, float c);
inline float fmod(float a, float b) { return __builtin_fmodf(a, b); }
inline float pow(float a, float b) { return __builtin_powf(a, b); }

#define LODRT_BUILT_IN(name) \
  inline float name(float a) { return __builtin_##name##f(a); }
LODRT_BUILT_IN(cos)
LODRT_BUILT_IN(erfc)
LODRT_BUILT_IN(exp)
LODRT_BUILT_IN(expm1)
LODRT_BUILT_IN(floor)
LODRT_BUILT_IN(log)
LODRT_BUILT_IN(log1p)
LODRT_BUILT_IN(rint)
LODRT_BUILT_IN(sin)
LODRT_BUILT_IN(sqrt)
LODRT_BUILT_IN(tanh)
#undef LODRT_BUILT_IN

// What a loader needs to know of a kernel. It has one parameter.
struct KernelEntry {
  unsigned long argument_bytes;
  void (*run)(const void* arguments);
};

template <auto kKernel, typename Arguments>
constexpr KernelEntry EntryOf(void (* /*kernel*/)(Arguments)) {
  return {sizeof(Arguments),
          [](const void* bytes) { kKernel(*static_cast<const Arguments*>(bytes)); }};
}
