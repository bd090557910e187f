#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "framework/lod_tensor.h"

namespace lodrt {

// All that the executor and the recurrent engine ask of a device. They never read its memory
// themselves. LoDs, rank tables and the index lists below stay on the host.
class Device {
 public:
  // How the recurrent engine cuts a batch, so that its workspace suits the device's caches.
  struct LoopLimits {
    int64_t sequences;   // That step together.
    int64_t chunk_rows;  // That hoisted and sunk work takes at once. At least `sequences`.
  };

  virtual ~Device() = default;

  // Kernels register under this name.
  virtual std::string_view name() const = 0;
  virtual LoopLimits loop_limits() const = 0;
  virtual MemoryPool& pool() const = 0;

  // The result may share memory with the argument.
  virtual LoDTensor FromHost(LoDTensor tensor) const = 0;
  virtual LoDTensor ToHost(LoDTensor tensor) const = 0;

  virtual void Zero(std::byte* out, int64_t bytes) const = 0;
  virtual void Copy(std::byte* out, const std::byte* in, int64_t bytes) const = 0;

  // out[i] += in[i], for a float dtype.
  virtual void Accumulate(std::byte* out, const std::byte* in, DType dtype, int64_t size) const = 0;

  // Row i of `out` becomes row index[i] of `in`.
  virtual void Gather(std::byte* out, const std::byte* in, std::span<const int64_t> index,
                      int64_t row_bytes) const = 0;

  // Row index[i] of `out` becomes row i of `in`.
  virtual void Scatter(std::byte* out, const std::byte* in, std::span<const int64_t> index,
                       int64_t row_bytes) const = 0;

  LoDTensor Empty(DType dtype, Shape shape, int64_t rows, LoD lod = {}) const;
  LoDTensor Zeros(DType dtype, Shape shape, int64_t rows, LoD lod = {}) const;
  LoDTensor Clone(const LoDTensor& tensor) const;

  // `tensor` itself if nothing else holds its memory, and otherwise a clone.
  LoDTensor Own(LoDTensor tensor) const;
};

const Device& Cpu();

// Throws for a device that this build does not have.
const Device& FindDevice(std::string_view name);

}  // namespace lodrt
