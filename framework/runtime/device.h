#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <typeinfo>

#include "framework/runtime/fault.h"
#include "framework/tensor/lod_tensor.h"

namespace lodrt {

enum class DeviceKind { kCpu, kCuda };

// A kernel of operators/primitives/portable.h with its extent, for a device to queue.
struct Launch {
  const std::type_info& type;
  const void* kernel;
  int64_t items;
  int64_t width;
  int64_t scratch_bytes;
};

// All that the executor and the operators ask of a device. Host code never reads its memory. Work
// runs in the order it was asked for, perhaps later: only ToHost and TakeFault wait for it. Memory
// may go back to the pool while work on it is still queued.
class Device {
 public:
  // How the recurrent engine cuts a batch, so that its workspace suits the device.
  struct LoopLimits {
    int64_t sequences;    // That step together.
    int64_t chunk_rows;   // That hoisted and sunk work takes at once. At least `sequences`.
    int64_t state_bytes;  // Of the memories that step together, unless weights need more rows.
    int64_t chunk_bytes;  // Of a chunk's values, likewise.
  };

  virtual ~Device() = default;

  virtual DeviceKind kind() const = 0;
  virtual LoopLimits loop_limits() const = 0;
  virtual MemoryPool& pool() const = 0;

  // Gives back all the memory that it keeps for later runs.
  virtual void EmptyCache() const { pool().Trim(); }

  // Whether it multiplies FP8 numbers as they are. Other devices round, and multiply in float32.
  virtual bool has_fp8_units() const { return false; }

  // Host bytes, where kernels can read them. The CPU borrows them.
  virtual Buffer Upload(std::span<const std::byte> bytes) const = 0;

  // The result may share memory with the argument.
  virtual LoDTensor FromHost(LoDTensor tensor) const = 0;
  virtual LoDTensor ToHost(LoDTensor tensor) const = 0;

  virtual void Zero(std::byte* out, int64_t bytes) const = 0;
  virtual void Copy(std::byte* out, const std::byte* in, int64_t bytes) const = 0;

  // Calls task(0) to task(count - 1) in turn, on this thread. They must not depend on each other,
  // as a device that queues work may run theirs side by side.
  virtual void Overlap(int count, const std::function<void(int)>& task) const {
    for (int i = 0; i < count; ++i) task(i);
  }

  // The CPU needs none of the next five: its kernels are called directly, and throw.
  virtual void Enqueue(const Launch& /*launch*/) const {}
  virtual FaultRecord* fault_record() const { return nullptr; }

  // Keeps other threads' work off the device while the lock lives, and clears the fault record.
  virtual std::unique_lock<std::mutex> BeginRun() const { return {}; }

  // Moves the rest of a run to another library's stream on that GPU, behind all work so far. The
  // next run starts behind all that the stream holds by then. Throws if the GPU is not this one.
  virtual void UseStream(int /*gpu*/, uintptr_t /*stream*/) const {}

  // The first fault since BeginRun.
  virtual std::optional<Fault> TakeFault() const { return std::nullopt; }

  FaultSink Sink(const Op& op, RaiseFault raise) const { return {fault_record(), &op, raise}; }

  LoDTensor Empty(DType dtype, Shape shape, int64_t rows, LoD lod = {}) const;
  LoDTensor Zeros(DType dtype, Shape shape, int64_t rows, LoD lod = {}) const;
  LoDTensor Clone(const LoDTensor& tensor) const;

  // `tensor` itself if nothing else holds its memory, and otherwise a clone.
  LoDTensor Own(LoDTensor tensor) const;
};

const Device& Cpu();

// "cpu" or "cuda". The first use of "cuda" loads its library, and throws if it cannot be used.
const Device& FindDevice(std::string_view name);

}  // namespace lodrt

// What the CUDA library exports. Throws if there is no usable GPU.
extern "C" const lodrt::Device* LodrtOpenCudaDevice();
