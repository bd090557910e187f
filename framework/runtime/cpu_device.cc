#include <algorithm>

#include "framework/runtime/device.h"

namespace lodrt {
namespace {

class CpuDevice final : public Device {
 public:
  DeviceKind kind() const override { return DeviceKind::kCpu; }

  // A product reaches its full speed long before 96 rows. A chunk has enough rows to pay for
  // reading the hoisted weights again.
  LoopLimits loop_limits() const override {
    return {.sequences = 96, .chunk_rows = 256, .state_bytes = 32 << 10, .chunk_bytes = 1 << 20};
  }

  MemoryPool& pool() const override { return HostPool(); }
  Buffer Upload(std::span<const std::byte> bytes) const override { return Borrow(bytes.data()); }
  LoDTensor FromHost(LoDTensor tensor) const override { return tensor; }
  LoDTensor ToHost(LoDTensor tensor) const override { return tensor; }

  void Zero(std::byte* out, int64_t bytes) const override { std::fill_n(out, bytes, std::byte{}); }

  void Copy(std::byte* out, const std::byte* in, int64_t bytes) const override {
    std::copy_n(in, bytes, out);
  }
};

}  // namespace

const Device& Cpu() {
  static const auto* const device = new CpuDevice;
  return *device;
}

}  // namespace lodrt
