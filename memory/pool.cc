#include "memory/pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "platform/error.h"
#include "platform/flags.h"

#ifdef LODRT_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace lodrt {
namespace {

// More than any machine holds, and far enough from 2^63 for rounding to be safe.
constexpr int64_t kLargestBlock = int64_t{1} << 46;

// The cache may hold this much, or twice the peak use if that is more, before a miss empties it.
constexpr int64_t kCacheAllowance = int64_t{64} << 20;

// From this size on, a cached block serves a request of more than half of it, unless there is a
// cap.
constexpr int64_t kLargeBlock = int64_t{32} << 10;

// As float32 about -1.5e29, and as an id or an offset far below 0.
constexpr int kPoison = 0xEF;

int64_t SizeClass(int64_t bytes) {
  const auto quarter = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 4);
  return RoundUp(std::max<int64_t>(bytes, 1), std::max(quarter, kAlignment));
}

// A cache that threads share grows whenever more of them than ever before need one size at once,
// so a service's memory creeps up long after its warm-up. What one thread needs is soon known. So
// on the host each thread has a shelf of its own, for as long as that is cheap.
int64_t ThreadShelf() {
  static std::atomic<int64_t> threads = 0;
  thread_local const int64_t shelf = threads++ % kAlignment;
  return shelf;
}

// Shelves that may merge do so once this much lies idle, or there is a cap.
constexpr int64_t kShelfAllowance = kCacheAllowance / 2;

// Makes ASan report any use of a host block past its first `bytes`. Rounding and caching would
// otherwise hide overruns, and uses after a release.
void LimitHostAccess([[maybe_unused]] std::byte* block, [[maybe_unused]] int64_t bytes,
                     [[maybe_unused]] int64_t size) {
#ifdef LODRT_ADDRESS_SANITIZER
  __asan_unpoison_memory_region(block, bytes);
  __asan_poison_memory_region(block + bytes, size - bytes);
#endif
}

// A thread returns its scratch as it ends, when nobody can wait for it. A fork at that moment would
// leave the pool locked in the child, so the two take turns.
std::mutex thread_end_mutex;
void EndFork() { thread_end_mutex.unlock(); }
[[maybe_unused]] const int kForkHandlers =
    pthread_atfork([] { thread_end_mutex.lock(); }, EndFork, EndFork);

struct Scratch {
  ~Scratch() {
    const std::lock_guard lock(thread_end_mutex);
    buffer.reset();
  }

  Buffer buffer;
  int64_t capacity = -1;
};

}  // namespace

Buffer MemoryPool::Allocate(int64_t bytes) {
  if (bytes < 0 || bytes > kLargestBlock) {
    Fail(ErrorKind::kMemory, "Out of memory: no machine has room for so large a tensor.");
  }
  const int64_t shelf = source_.shelf != nullptr ? source_.shelf() : 0;
  int64_t size = SizeClass(bytes);
  if (size >= kLargeBlock && source_.limit() == 0) {
    // Batches differ in size. Without this, the cache would hold every tensor once for each class.
    const std::lock_guard lock(mutex_);
    int64_t cached = size;
    while (cached < 2 * size && FreeBlocks(cached, shelf).empty()) {
      cached = SizeClass(cached + 1);
    }
    if (cached < 2 * size) size = cached;
  }
  Buffer buffer{static_cast<std::byte*>(Take(size, shelf)), [this, size, shelf](std::byte* block) {
                  LimitAccess(block, 0, size);
                  const std::lock_guard lock(mutex_);
                  FreeBlocks(size, shelf).push_back(block);
                  statistics_.used_bytes -= size;
                  statistics_.cached_bytes += size;
                }};
  if (InitsAllocatedMemory() && source_.fill != nullptr) [[unlikely]] {
    LimitAccess(buffer.get(), size, size);
    source_.fill(buffer.get(), kPoison, size);
  }
  LimitAccess(buffer.get(), bytes, size);
  return buffer;
}

// Sizes are multiples of kAlignment, so free blocks are listed under their size plus their shelf.
std::vector<void*>& MemoryPool::FreeBlocks(int64_t size, int64_t shelf) {
  return free_blocks_[merged_shelves_ ? size : size + shelf];
}

void MemoryPool::MergeShelves() {
  merged_shelves_ = true;
  for (const auto& [key, blocks] : std::exchange(free_blocks_, {}))
    std::ranges::copy(blocks, std::back_inserter(free_blocks_[key - key % kAlignment]));
}

void MemoryPool::LimitAccess(std::byte* block, int64_t bytes, int64_t size) const {
  if (source_.limit_access != nullptr) source_.limit_access(block, bytes, size);
}

void MemoryPool::RequireRoom(int64_t size, int64_t limit) const {
  if (limit <= 0) return;
  const int64_t in_use = statistics_.used_bytes + reserved_bytes_;
  if (size <= limit - in_use) return;
  Fail(ErrorKind::kMemory,
       "Out of memory: {} bytes are in use, and {} more would pass the cap of {} MiB. To allow "
       "more, raise {}.",
       in_use, size, limit >> 20, source_.limit_flag);
}

bool MemoryPool::CacheTakesRoom(int64_t size, int64_t limit) const {
  return limit > 0 &&
         size > limit - statistics_.used_bytes - statistics_.cached_bytes - reserved_bytes_;
}

void MemoryPool::Reserve(int64_t bytes) {
  std::unique_lock lock(mutex_, std::defer_lock);
  if (const int64_t limit = source_.limit(); limit > 0) {
    lock.lock();
    RequireRoom(bytes, limit);
    if (CacheTakesRoom(bytes, limit)) ReleaseCache();
  }
  reserved_bytes_.fetch_add(bytes, std::memory_order_relaxed);
}

void* MemoryPool::Take(int64_t size, int64_t shelf) {
  const int64_t limit = source_.limit();
  const std::lock_guard lock(mutex_);
  Statistics& stats = statistics_;
  RequireRoom(size, limit);
  if (source_.merges_shelves && !merged_shelves_ &&
      (limit > 0 || stats.cached_bytes > kShelfAllowance)) {
    MergeShelves();
  }
  void* block = nullptr;
  if (auto& blocks = FreeBlocks(size, shelf); !blocks.empty()) {
    block = blocks.back();
    blocks.pop_back();
    stats.cached_bytes -= size;
  } else {
    if (CacheTakesRoom(size, limit) ||
        stats.cached_bytes > std::max(kCacheAllowance, 2 * stats.peak_used_bytes)) {
      ReleaseCache();
    }
    block = source_.allocate(size);
    if (block == nullptr) {
      ReleaseCache();
      block = source_.allocate(size);
    }
    if (block == nullptr) {
      Fail(ErrorKind::kMemory, "Out of memory: {} bytes are in use, and {} more were refused.",
           stats.used_bytes, size);
    }
    ++stats.source_allocations;
  }
  ++stats.requests;
  stats.used_bytes += size;
  stats.peak_used_bytes = std::max(stats.peak_used_bytes, stats.used_bytes);
  return block;
}

void MemoryPool::Trim() {
  const std::lock_guard lock(mutex_);
  ReleaseCache();
}

void MemoryPool::ReleaseCache() {
  for (auto& [size, blocks] : free_blocks_) {
    std::ranges::for_each(blocks, source_.release);
    blocks.clear();
  }
  statistics_.cached_bytes = 0;
}

MemoryPool::Statistics MemoryPool::statistics() const {
  const std::lock_guard lock(mutex_);
  return statistics_;
}

MemoryPool& HostPool() {
  // Never destroyed: a host program may drop its last tensor after static destructors have run.
  static auto* const pool = new MemoryPool({
      .allocate = [](int64_t bytes) { return std::aligned_alloc(kAlignment, bytes); },
      .release = [](void* block) { std::free(block); },
      .limit = HostMemoryLimit,
      .limit_flag = "cpu_memory_limit_mb",
      .fill = [](void* block, int byte, int64_t bytes) { std::memset(block, byte, bytes); },
      .shelf = ThreadShelf,
      .merges_shelves = true,
      .limit_access = LimitHostAccess,
  });
  return *pool;
}

std::byte* ThreadScratch(int64_t bytes) {
  thread_local Scratch scratch;
  if (bytes > scratch.capacity) {
    scratch.buffer = HostPool().Allocate(bytes);
    scratch.capacity = bytes;
  }
  LimitHostAccess(scratch.buffer.get(), bytes, scratch.capacity);
  return scratch.buffer.get();
}

}  // namespace lodrt
