// The CUDA runtime's streams and events.
//
// The GPU has one queue, so work is refused on a stream that is not ordered behind all earlier
// work. The exception is the second stream that is made, the side stream. From when it waits for
// another stream until one waits for it, the work of both is held back, and then dealt out call by
// call. So whatever the two share by mistake is overwritten while it is in use.

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <vector>

// A stream and an event hold how much of all work they are behind.
struct EmulatedStream {
  int64_t behind = 0;
} made_stream, side_stream, default_stream;

struct EmulatedEvent {
  int64_t behind = 0;
  bool is_of_side_stream = false;
} only_event;

namespace {

struct HeldCall {
  void (*run)(const void*);
  std::vector<char> closure;
};

int64_t work_so_far = 0;  // Without the side stream's.
std::mutex held_mutex;
bool is_forked = false;
std::array<std::vector<HeldCall>, 2> held;  // The side stream's are the second.
thread_local bool last_used_side_stream = false;

EmulatedStream* Find(cudaStream_t stream) {
  if (stream == nullptr) return &default_stream;
  return stream == &made_stream || stream == &side_stream ? stream : nullptr;
}

void Release(std::initializer_list<int> branches) {
  const std::lock_guard lock(held_mutex);
  for (size_t turn = 0; turn < std::max(held[0].size(), held[1].size()); ++turn) {
    for (const int branch : branches) {
      if (turn >= held[branch].size()) continue;
      const HeldCall& call = held[branch][turn];
      lodrt::emulation::SendBytes(call.run, call.closure.data(), call.closure.size());
    }
  }
  for (const int branch : branches) held[branch].clear();
}

cudaError_t Wait(std::initializer_list<int> branches) {
  ++lodrt_emulation_counters.waits;
  Release(branches);
  return lodrt::emulation::Synchronize() ? cudaSuccess : cudaErrorLaunchFailure;
}

}  // namespace

void lodrt::emulation::QueueBytes(void (*run)(const void*), const void* closure, size_t bytes) {
  const std::lock_guard lock(held_mutex);
  if (!is_forked) return SendBytes(run, closure, bytes);
  const auto* first = static_cast<const char*>(closure);
  held[last_used_side_stream ? 1 : 0].push_back({run, {first, first + bytes}});
}

bool IsUsable(cudaStream_t stream) {
  EmulatedStream* found = Find(stream);
  if (found == nullptr || !IsOnWorkingDevice()) return false;
  last_used_side_stream = found == &side_stream;
  if (last_used_side_stream) {
    ++lodrt_emulation_counters.on_side_stream;
    return is_forked;
  }
  if (found->behind != work_so_far) return false;
  found->behind = ++work_so_far;
  if (found == &default_stream) ++lodrt_emulation_counters.on_default_stream;
  return true;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  static int made = 0;
  if (flags > cudaStreamNonBlocking || made == 2) return cudaErrorInvalidValue;
  *stream = made++ == 0 ? &made_stream : &side_stream;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  if (flags != cudaEventDisableTiming) return cudaErrorInvalidValue;
  *event = &only_event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (event != &only_event || Find(stream) == nullptr) return cudaErrorInvalidResourceHandle;
  *event = {Find(stream)->behind, stream == &side_stream};
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  if (event != &only_event || Find(stream) == nullptr) return cudaErrorInvalidResourceHandle;
  if (flags != 0) return cudaErrorInvalidValue;
  if (event->is_of_side_stream) Release({1, 0});
  const std::lock_guard lock(held_mutex);
  if (event->is_of_side_stream) is_forked = false;
  if (stream == &side_stream) is_forked = true;
  Find(stream)->behind = std::max(Find(stream)->behind, event->behind);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (!IsUsable(stream)) return cudaErrorInvalidResourceHandle;
  return Wait({stream == &side_stream ? 1 : 0});
}

cudaError_t cudaDeviceSynchronize() { return Wait({1, 0}); }

// The first time that the host asks, the GPU is still busy.
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  static bool busy = false;
  busy = !busy;
  return busy ? cudaErrorNotReady : cudaStreamSynchronize(stream);
}
