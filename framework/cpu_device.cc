#include <algorithm>

#include "framework/device.h"

namespace lodrt {
namespace {

class CpuDevice final : public Device {
 public:
  std::string_view name() const override { return "cpu"; }

  // A product reaches its full speed long before 96 rows. A chunk has enough rows to pay for
  // reading the hoisted weights again.
  LoopLimits loop_limits() const override { return {.sequences = 96, .chunk_rows = 256}; }

  MemoryPool& pool() const override { return HostPool(); }
  LoDTensor FromHost(LoDTensor tensor) const override { return tensor; }
  LoDTensor ToHost(LoDTensor tensor) const override { return tensor; }

  void Zero(std::byte* out, int64_t bytes) const override { std::fill_n(out, bytes, std::byte{}); }

  void Copy(std::byte* out, const std::byte* in, int64_t bytes) const override {
    std::copy_n(in, bytes, out);
  }

  void Accumulate(std::byte* out, const std::byte* in, DType dtype, int64_t size) const override {
    VisitFloat(dtype, [&]<typename T>() {
      auto* sums = reinterpret_cast<T*>(out);
      const auto* terms = reinterpret_cast<const T*>(in);
      for (int64_t i = 0; i < size; ++i) sums[i] += terms[i];
    });
  }

  void Gather(std::byte* out, const std::byte* in, std::span<const int64_t> index,
              int64_t row_bytes) const override {
    for (const int64_t row : index) out = std::copy_n(in + row * row_bytes, row_bytes, out);
  }

  void Scatter(std::byte* out, const std::byte* in, std::span<const int64_t> index,
               int64_t row_bytes) const override {
    for (const int64_t row : index) {
      std::copy_n(in, row_bytes, out + row * row_bytes);
      in += row_bytes;
    }
  }
};

}  // namespace

const Device& Cpu() {
  static const auto* const device = new CpuDevice;
  return *device;
}

}  // namespace lodrt
