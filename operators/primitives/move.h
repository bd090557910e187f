#pragma once

#include <span>
#include <utility>
#include <vector>

#include "framework/runtime/kernel.h"
#include "operators/primitives/move_kernels.h"

namespace lodrt {

// Host integers, where a device's kernels can read them. On the CPU it borrows them, so they must
// outlive it. On a GPU the copy is queued like a kernel, and nothing waits for it.
class DeviceIndex {
 public:
  DeviceIndex(const Device& device, std::span<const int64_t> values)
      : buffer_(device.Upload(std::as_bytes(values))), size_(std::ssize(values)) {}

  const int64_t* data() const { return reinterpret_cast<const int64_t*>(buffer_.get()); }
  int64_t size() const { return size_; }

 private:
  Buffer buffer_;
  int64_t size_;
};

// Copies `bytes` from a row of `in` to a row of `out`, for each of `items`.
void MoveRows(const RunContext& context, std::byte* out, kernels::RowMap out_rows,
              const std::byte* in, kernels::RowMap in_rows, int64_t items, int64_t bytes);

// Row i of `out` becomes row index[i] of `in`.
inline void Gather(const RunContext& context, std::byte* out, const std::byte* in,
                   const DeviceIndex& index, int64_t row_bytes) {
  MoveRows(context, out, {row_bytes}, in, {row_bytes, index.data()}, index.size(), row_bytes);
}

// Row index[i] of `out` becomes row i of `in`.
inline void Scatter(const RunContext& context, std::byte* out, const std::byte* in,
                    const DeviceIndex& index, int64_t row_bytes) {
  MoveRows(context, out, {row_bytes, index.data()}, in, {row_bytes}, index.size(), row_bytes);
}

// Moves of which none writes what another touches. All have happened, or are queued, once Finish
// returns. A launch takes longer than most moves do, so a GPU gets them in one.
class MoveBatch {
 public:
  explicit MoveBatch(const RunContext& context) : context_(context) {}

  // As the functions above, except that an index must live until Finish.
  void Move(std::byte* out, kernels::RowMap out_rows, const std::byte* in, kernels::RowMap in_rows,
            int64_t items, int64_t bytes);
  void Gather(std::byte* out, const std::byte* in, const DeviceIndex& index, int64_t row_bytes) {
    Move(out, {row_bytes}, in, {row_bytes, index.data()}, index.size(), row_bytes);
  }
  void Scatter(std::byte* out, const std::byte* in, const DeviceIndex& index, int64_t row_bytes) {
    Move(out, {row_bytes, index.data()}, in, {row_bytes}, index.size(), row_bytes);
  }

  void Finish();

 private:
  const RunContext& context_;
  std::vector<std::pair<kernels::MoveRows<uint32_t>, int64_t>> waiting_;  // Each with its items.
};

// out[i] += in[i], for a float dtype.
void Accumulate(const RunContext& context, std::byte* out, const std::byte* in, DType dtype,
                int64_t size);

// The elements of an integer tensor. On a GPU this waits for the device, so no step calls it.
std::vector<int64_t> IdsOnHost(const Device& device, const LoDTensor& ids);

}  // namespace lodrt
