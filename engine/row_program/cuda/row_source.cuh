#pragma once

// What the source of a compiled row program (row_source.h) is written in. Only NVRTC builds this.

#include "operators/primitives/elementwise_table.h"
#include "operators/primitives/scalar_math.h"

// As large as the launch asks. Its type aligns it for vector loads.
extern __shared__ float4 shared_memory[];

namespace lodrt::jit {

using namespace scalar_math;

constexpr int kWarpSize = 32;
constexpr int kBlockSize = 256;

#define LODRT_FUNCTION(name, inputs, accepts, formula)          \
  __device__ __forceinline__ float k_##name(float a, float b) { \
    using K = float;                                            \
    return formula;                                             \
  }
LODRT_ELEMENTWISE_FUNCTIONS(LODRT_FUNCTION)
#undef LODRT_FUNCTION

__device__ __forceinline__ float* SharedFloats() { return reinterpret_cast<float*>(shared_memory); }

// Folds the values of kLanes neighbouring threads, and gives each of them the result. Warps meet in
// `totals`, which has a float for each. All threads of the block must call it.
template <int kLanes, float (*kFold)(float, float)>
__device__ __forceinline__ float Reduce(float value, float* totals = nullptr) {
#pragma unroll
  for (int distance = 1; distance < kLanes && distance < kWarpSize; distance *= 2)
    value = kFold(value, __shfl_xor_sync(0xFFFFFFFF, value, distance));
  if constexpr (kLanes > kWarpSize) {
    if (threadIdx.x % kWarpSize == 0) totals[threadIdx.x % kLanes / kWarpSize] = value;
    __syncthreads();
    value = totals[0];
#pragma unroll
    for (int warp = 1; warp < kLanes / kWarpSize; ++warp) value = kFold(value, totals[warp]);
  }
  return value;
}

// The rows first, first + stride and so on, of which there are `count`.
struct Rows {
  int64_t first;
  int stride;
  int count;

  __device__ int64_t operator[](int i) const { return first + i * stride; }
};

// Runs a program on some rows, with a team of the block's threads on each. Teams share barriers, so
// one that has no row goes through the motions on the last, and writes nothing.
// Program: a struct that RowSource wrote.
template <typename Program>
__device__ __forceinline__ void RunRows(float* const* operands, Rows rows) {
  const int team = threadIdx.x / Program::kLanes;
  for (int first = 0; first < rows.count; first += kBlockSize / Program::kLanes) {
    const bool has_row = first + team < rows.count;
    Program::Run(operands, rows[has_row ? first + team : rows.count - 1],
                 threadIdx.x % Program::kLanes, has_row,
                 SharedFloats() + team * Program::kSharedFloats);
    if constexpr (Program::kSharedFloats > 0) __syncthreads();  // The next rows reuse them.
  }
}

// A whole launch of one program.
template <typename Program>
struct RowKernel {
  int64_t rows;
  float* operands[Program::kOperands];

  __device__ __forceinline__ void operator()() const {
    constexpr int kTeams = kBlockSize / Program::kLanes;
    const int64_t first = int64_t{blockIdx.x} * kTeams;
    RunRows<Program>(operands, {first, 1, rows - first < kTeams ? int(rows - first) : kTeams});
  }
};

}  // namespace lodrt::jit
