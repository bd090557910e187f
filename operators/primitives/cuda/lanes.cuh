#pragma once

// The GPU's side of portable.h. Include it before any *_kernels.h, whose LODRT_KERNEL lines then
// build and register their kernels.

#include <cub/warp/warp_reduce.cuh>

#include "operators/primitives/cuda/launchers.h"

#define LODRT_JOIN(a, b) a##b
#define LODRT_NUMBERED(name, number) LODRT_JOIN(name, number)
#define LODRT_KERNEL(...)                                      \
  static const bool LODRT_NUMBERED(kRegistered, __COUNTER__) = \
      ::lodrt::cuda::Register<__VA_ARGS__>()

#include "operators/primitives/portable.h"

namespace lodrt::cuda {

// Neighbouring lanes take neighbouring elements, so that their loads coalesce.
struct Lanes {
  static constexpr bool kOnHost = false;
  static constexpr int kTile = cuda::kTile;

  int64_t lane;
  int64_t lanes;

  template <typename Body>
  LODRT_PORTABLE void ForEach(int64_t size, const Body& body) const {
    for (int64_t i = lane; i < size; i += lanes) body(i);
  }

  template <typename Body>
  LODRT_PORTABLE void ForTiles(int64_t size, const Body& body) const {
    for (int64_t i = lane * kTile; i < size; i += lanes * kTile) {
      body(i, static_cast<int>(size - i < kTile ? size - i : kTile));
    }
  }
};

// A block of whole warps.
struct Team : Lanes {
  std::byte* scratch;

  LODRT_PORTABLE bool leads() const { return lane == 0; }

  // Portable code calls these two, so they are declared for the host too, which never does.
  LODRT_PORTABLE void Sync() const {
#ifdef __CUDA_ARCH__
    __syncthreads();
#endif
  }

  // T: the value. Op: an operator of reduce_ops.h. Only the leading lane gets the result.
  template <typename T, typename Op>
  LODRT_PORTABLE T Combine(T value, [[maybe_unused]] Op op) const {
#ifdef __CUDA_ARCH__
    constexpr int kWarps = kBlockSize / kWarpSize;
    __shared__ typename cub::WarpReduce<T>::TempStorage storage[kWarps];
    __shared__ T totals[kWarps];
    const int64_t warp = lane / kWarpSize;
    value = cub::WarpReduce<T>(storage[warp]).Reduce(value, op);
    if (lane % kWarpSize == 0) totals[warp] = value;
    __syncthreads();
    for (int other = 1; leads() && other < lanes / kWarpSize; ++other)
      value = op(value, totals[other]);
    __syncthreads();  // The next call reuses the shared memory.
#endif
    return value;
  }
};

// The block's y axis takes items. Its x axis and the grid's y axis share one item.
// Kernel: a row kernel.
template <typename Kernel>
__global__ void __launch_bounds__(kBlockSize)
    RunRows(const __grid_constant__ Kernel kernel, Coverage coverage) {
  const Lanes lanes{int64_t{blockIdx.y} * blockDim.x + threadIdx.x,
                    int64_t{gridDim.y} * blockDim.x};
  for (int64_t item = int64_t{blockIdx.x} * blockDim.y + threadIdx.y; item < coverage.items;
       item += int64_t{gridDim.x} * blockDim.y) {
    kernel(item, lanes);
  }
}

// As large as the launch asks. Its type aligns it for vector loads.
extern __shared__ float4 team_scratch[];

// Kernel: a team kernel.
template <typename Kernel>
__global__ void __launch_bounds__(kBlockSize)
    RunTeams(const __grid_constant__ Kernel kernel, Coverage coverage) {
  std::byte* scratch = coverage.scratch != nullptr
                           ? coverage.scratch + blockIdx.x * coverage.scratch_bytes
                           : reinterpret_cast<std::byte*>(team_scratch);
  const Team team{{threadIdx.x, blockDim.x}, scratch};
  for (int64_t item = blockIdx.x; item < coverage.items; item += gridDim.x) {
    kernel(item, team);
    team.Sync();  // The next item reuses the scratch.
  }
}

template <typename Kernel>
bool Register() {
  const auto start = [](const cudaLaunchConfig_t& config, const void* bytes, Coverage coverage) {
    const auto& kernel = *static_cast<const Kernel*>(bytes);
    if constexpr (TeamKernel<Kernel>) {
      return cudaLaunchKernelEx(&config, RunTeams<Kernel>, kernel, coverage);
    } else {
      return cudaLaunchKernelEx(&config, RunRows<Kernel>, kernel, coverage);
    }
  };
  return RegisterLauncher(typeid(Kernel), {TeamKernel<Kernel>, start});
}

}  // namespace lodrt::cuda
