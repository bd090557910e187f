#include <bit>

#include "framework/runtime/device.h"
#include "memory/cuda/device_memory.h"
#include "operators/primitives/cuda/enqueue.h"
#include "platform/cuda/context.h"
#include "platform/error.h"

namespace lodrt::cuda {
namespace {

class CudaDevice final : public Device {
 public:
  DeviceKind kind() const override { return DeviceKind::kCuda; }

  // Launches cost more than rows, so whole batches step together.
  LoopLimits loop_limits() const override {
    return {
        .sequences = 8192, .chunk_rows = 16384, .state_bytes = 64 << 20, .chunk_bytes = 1 << 30};
  }

  MemoryPool& pool() const override { return DevicePool(); }
  void EmptyCache() const override { EmptyCaches(); }
  bool has_fp8_units() const override { return Context().ComputeCapability() >= 89; }

  Buffer Upload(std::span<const std::byte> bytes) const override {
    Buffer buffer = pool().Allocate(std::ssize(bytes));
    CopyToDevice(buffer.get(), bytes);
    return buffer;
  }

  LoDTensor FromHost(LoDTensor tensor) const override {
    return tensor.WithBuffer(Upload(std::span(tensor.data(), tensor.bytes())));
  }

  LoDTensor ToHost(LoDTensor tensor) const override {
    return tensor.WithBuffer(CopyToHost(tensor.data(), tensor.bytes()));
  }

  void Zero(std::byte* out, int64_t bytes) const override {
    if (bytes == 0) return;
    const Context context;
    Check(cudaMemsetAsync(out, 0, bytes, context.stream()), "clearing memory");
  }

  void Copy(std::byte* out, const std::byte* in, int64_t bytes) const override {
    if (bytes == 0) return;
    const Context context;

    Check(cudaMemcpyAsync(out, in, bytes, cudaMemcpyDeviceToDevice, context.stream()),
          "copying memory");
  }

  void Overlap(int count, const std::function<void(int)>& task) const override {
    if (Fork::IsOpen()) return Device::Overlap(count, task);
    Fork fork;
    for (int i = 0; i < count; ++i) {
      fork.Enter(i % 2);
      task(i);
    }
  }

  void Enqueue(const Launch& launch) const override { cuda::Enqueue(launch); }
  FaultRecord* fault_record() const override {
    return reinterpret_cast<FaultRecord*>(faults_.get());
  }

  std::unique_lock<std::mutex> BeginRun() const override {
    std::unique_lock lock(run_mutex_);
    Context().UseOwnStream();
    Zero(faults_.get(), sizeof(FaultRecord));
    return lock;
  }

  void UseStream(int gpu, uintptr_t stream) const override {
    const Context context;
    LODRT_REQUIRE(gpu == context.gpu(),
                  "The tensors are on GPU {}, but lodrt works on GPU {} in this process. Set the "
                  "flag selected_gpus to {} before lodrt first uses a GPU.",
                  gpu, context.gpu(), gpu);
    context.UseStream(std::bit_cast<cudaStream_t>(stream));
  }

  std::optional<Fault> TakeFault() const override {
    const Buffer copy = CopyToHost(faults_.get(), sizeof(FaultRecord));
    const auto& record = *reinterpret_cast<const FaultRecord*>(copy.get());
    return record.taken != 0 ? std::optional(record.fault) : std::nullopt;
  }

 private:
  const Buffer faults_ = DevicePool().Allocate(sizeof(FaultRecord));
  mutable std::mutex run_mutex_;
};

}  // namespace
}  // namespace lodrt::cuda

const lodrt::Device* LodrtOpenCudaDevice() {
  static const auto* const device = new lodrt::cuda::CudaDevice;
  return device;
}
