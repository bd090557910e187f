#pragma once

// The parts of a persistent kernel, which persistent_steps.cc describes and puts together. Only
// NVRTC builds this.

#include "engine/row_program/cuda/row_source.cuh"

namespace lodrt::jit {

// As in engine/row_program/interpreter.h.
struct StepOperand {
  float* first;
  float* data;
  int64_t advance;
  bool lags;
};

template <int kOperands>
struct StepArguments {
  const int64_t* batch_sizes;
  int64_t steps;
  unsigned* arrivals;  // For each group, how often its blocks have come to a barrier.
  StepOperand operands[kOperands];
};

// The kBlocks blocks that hold one copy of the weights, as they walk the steps of their sequences.
// Group g of n has the sequences of rank g, g + n and so on, which gives all about the same work.
template <int kBlocks, int kOperands>
class Group {
 public:
  __device__ explicit Group(const StepArguments<kOperands>& arguments)
      : arguments_(arguments), next_rows_(arguments.batch_sizes[0]) {}

  // Returns false once the group's last sequence has ended.
  __device__ __forceinline__ bool NextStep() {
    previous_start_ = start_;
    start_ += rows_;
    rows_ = next_rows_;
    ++step_;
    // A step early, so that nothing waits for this load.
    next_rows_ = step_ + 1 < arguments_.steps ? arguments_.batch_sizes[step_ + 1] : 0;
    return rows_ > number();
  }

  __device__ __forceinline__ float* Operand(int i) const {
    const StepOperand& operand = arguments_.operands[i];
    if (step_ <= 0) return operand.first;
    return operand.data + (operand.lags ? previous_start_ : start_) * operand.advance;
  }

  __device__ int member() const { return blockIdx.x % kBlocks; }

  // The group's rows of this step.
  __device__ __forceinline__ Rows rows() const { return From(number(), gridDim.x / kBlocks); }

  // Each block takes its own share of them. The program's operands start at `first`.
  template <typename Program>
  __device__ __forceinline__ void RunProgram(int first) const {
    float* operands[Program::kOperands];
#pragma unroll
    for (int i = 0; i < Program::kOperands; ++i) operands[i] = Operand(first + i);
    RunRows<Program>(operands, From(number() + member() * (gridDim.x / kBlocks), gridDim.x));
  }

  // Waits for all threads of the group, whose writes it then sees.
  __device__ __forceinline__ void Sync() {
    __syncthreads();
    if constexpr (kBlocks > 1) {
      expected_arrivals_ += kBlocks;
      if (threadIdx.x == 0) {
        unsigned* count = arguments_.arrivals + number() * kArrivalsStride;
        __nv_atomic_add(count, 1U, __NV_ATOMIC_RELEASE, __NV_THREAD_SCOPE_DEVICE);
        while (__nv_atomic_load_n(count, __NV_ATOMIC_ACQUIRE, __NV_THREAD_SCOPE_DEVICE) <
               expected_arrivals_) {
        }
      }
      __syncthreads();
    }
  }

 private:
  static constexpr int kArrivalsStride = 32;  // A cache line for each group.

  __device__ int number() const { return blockIdx.x / kBlocks; }

  __device__ __forceinline__ Rows From(int first, int stride) const {
    return {first, stride, (rows_ - first + stride - 1) / stride};
  }

  const StepArguments<kOperands>& arguments_;
  int step_ = -1;
  int rows_ = 0;
  int next_rows_;
  int start_ = 0;
  int previous_start_ = 0;
  unsigned expected_arrivals_ = 0;
};

// One block's kColumns columns of out[n] = x[k] * weights[k, n], with the weights in registers. A
// thread has four columns, and every kSlices-th quad of four k. The slices meet in shared memory,
// kTileRows rows at a time. ProductLayout chooses the numbers.
template <int kK, int kN, bool kTransposed, int kColumns, int kSlices, int kQuads, int kTileRows>
class ResidentProduct {
 public:
  __device__ __forceinline__ ResidentProduct(const float* weights, int member)
      : first_column_(member * kColumns) {
#pragma unroll
    for (int i = 0; i < kQuads * 4; ++i) {
      const int k = (i / 4 * kSlices + slice()) * 4 + i % 4;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const int n = first_column_ + column() + j;
        weights_[i][j] = k < kK && n < kN ? weights[kTransposed ? n * kK + k : k * kN + n] : 0.0f;
      }
    }
  }

  __device__ __forceinline__ void operator()(const float* x, float* out, Rows rows) const {
    for (int first = 0; first < rows.count; first += kTileRows) {
      const int count = rows.count - first < kTileRows ? rows.count - first : kTileRows;
      const Rows tile{rows[first], rows.stride, count};
      Stage(x, tile);
      __syncthreads();
      for (int row = 0; row < count && slice() < kSlices; ++row) Multiply(row);
      __syncthreads();
      for (int row = 0; row < count; ++row) AddSlices(row, out + tile[row] * kN + first_column_);
    }
  }

 private:
  static constexpr int kPaddedK = kQuads * kSlices * 4;

  // The gap spreads the slices of one column over the banks of shared memory.
  static constexpr int kSliceStride = kColumns + 4;

  // The threads that add up one column: a power of two, within a warp.
  static constexpr int kAdders = [] {
    int adders = 1;
    while (adders < kWarpSize && adders < kSlices && 2 * adders * kColumns <= kBlockSize)
      adders *= 2;
    return adders;
  }();

  __device__ static int slice() { return threadIdx.x / (kColumns / 4); }
  __device__ static int column() { return threadIdx.x % (kColumns / 4) * 4; }
  __device__ static float* staged(int row) { return SharedFloats() + row * kPaddedK; }
  __device__ static float* partial_sums(int row, int slice) {
    return staged(kTileRows) + (row * kSlices + slice) * kSliceStride;
  }

  // All loads start before the first store, so that they wait for memory together.
  __device__ __forceinline__ static void Stage(const float* x, Rows tile) {
    constexpr int kTurns = (kPaddedK + kBlockSize - 1) / kBlockSize;
    float values[kTileRows][kTurns];
#pragma unroll
    for (int row = 0; row < kTileRows; ++row) {
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        const int k = turn * kBlockSize + threadIdx.x;
        values[row][turn] = row < tile.count && k < kK ? x[tile[row] * kK + k] : 0.0f;
      }
    }
#pragma unroll
    for (int row = 0; row < kTileRows; ++row) {
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        const int k = turn * kBlockSize + threadIdx.x;
        if (row < tile.count && k < kPaddedK) staged(row)[k] = values[row][turn];
      }
    }
  }

  __device__ __forceinline__ void Multiply(int row) const {
    float sums[4] = {};
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) {
      const float4 x = reinterpret_cast<const float4*>(staged(row))[quad * kSlices + slice()];
      const float terms[4] = {x.x, x.y, x.z, x.w};
#pragma unroll
      for (int i = 0; i < 16; ++i)
        sums[i % 4] = fmaf(terms[i / 4], weights_[quad * 4 + i / 4][i % 4], sums[i % 4]);
    }
    *reinterpret_cast<float4*>(partial_sums(row, slice()) + column()) = {sums[0], sums[1], sums[2],
                                                                         sums[3]};
  }

  __device__ __forceinline__ void AddSlices(int row, float* out) const {
    const int adder = threadIdx.x % kAdders;
#pragma unroll
    for (int first = 0; first < kColumns; first += kBlockSize / kAdders) {
      const int n = first + threadIdx.x / kAdders;
      float sum = 0;
#pragma unroll
      for (int slice = 0; slice < kSlices; slice += kAdders) {
        if (n < kColumns && slice + adder < kSlices) sum += partial_sums(row, slice + adder)[n];
      }
      sum = Reduce<kAdders, k_add>(sum);
      if (adder == 0 && n < kColumns && first_column_ + n < kN) out[n] = sum;
    }
  }

  const int first_column_;
  float weights_[kQuads * 4][4];
};

}  // namespace lodrt::jit
