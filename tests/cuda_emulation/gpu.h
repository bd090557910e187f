#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <type_traits>

// An emulated GPU, for tests alone. It is a forked process, so the two sides really are apart:
//   - Device memory is mapped there only. Host code that touches it crashes.
//   - A host pointer in a kernel finds none of the host's data, but for pinned memory.
//   - Queued work runs as late as it may, when the host waits. So a buffer that is freed or reused
//     too early gives wrong results.
//   - The work of two streams that run side by side takes turns, call by call.
//   - New device and shared memory holds NaN, and threads take turns in alternating order, so
//     a missing initialisation or barrier gives wrong results too.
// It says nothing of speed, and cannot show faults of nvcc, of the driver or of true parallelism.
namespace lodrt::emulation {

// From the host.

inline constexpr int kMultiprocessors = 8;

enum class Memory { kDevice, kPinned };

// Returns null if there is no room. Free returns false for a pointer that Allocate did not give.
void* Allocate(Memory memory, size_t bytes);
bool Free(Memory memory, void* block);

// Whether all the bytes lie in one live allocation.
bool Holds(Memory memory, const void* first, size_t bytes);

// SendBytes puts a call in the GPU's one queue. QueueBytes does too, but holds it back while two
// streams run side by side.
void SendBytes(void (*run)(const void*), const void* closure, size_t bytes);
void QueueBytes(void (*run)(const void*), const void* closure, size_t bytes);

template <typename Work>
void CallClosure(const void* closure) {
  static_assert(std::is_trivially_copyable_v<Work>);
  (*static_cast<const Work*>(closure))();
}

// The same two for a closure, of which the GPU's process gets a copy.
template <typename Work>
void Queue(const Work& work) {
  QueueBytes(CallClosure<Work>, &work, sizeof(Work));
}

template <typename Work>
void Send(const Work& work) {
  SendBytes(CallClosure<Work>, &work, sizeof(Work));
}

// Runs what is queued. Returns false, from then on, if the GPU's process has crashed.
bool Synchronize();

// In the GPU's process.

struct Dim3 {
  // NOLINTNEXTLINE(google-explicit-constructor): CUDA's own converts too.
  Dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  unsigned x, y, z;
};

inline Dim3 gridDim, blockDim, blockIdx, threadIdx;

// Calls `thread` for every thread of the grid, with the four variables above set.
void RunGrid(Dim3 grid, Dim3 block, size_t shared_bytes, const std::function<void()>& thread);
void WaitForBlock();

// The same, for blocks that all run at once. They take turns at WaitForOtherBlocks.
void RunCooperativeGrid(Dim3 grid, Dim3 block, size_t shared_bytes,
                        const std::function<void()>& thread);
void WaitForOtherBlocks();

// The dynamic shared memory of the running block.
inline void* block_shared_memory = nullptr;

// Crashes the GPU's process, with a message, unless `condition` holds.
void Require(bool condition, const char* message);

}  // namespace lodrt::emulation

// What the host has asked for so far. Tests read it through ctypes.
struct EmulationCounters {
  int64_t launches;  // Of kernels and products.
  int64_t copies;
  int64_t waits;
  int64_t allocations;
  int64_t on_default_stream;  // Launches, copies and waits.
  int64_t on_side_stream;     // Likewise, beside the work of another stream.
  int64_t contexts;           // The GPUs that have one, each as a bit.
};
extern "C" EmulationCounters lodrt_emulation_counters;
