#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

namespace lodrt {

// Shared ownership of some memory. A buffer with no owner borrows memory from outside.
using Buffer = std::shared_ptr<std::byte>;

inline Buffer Borrow(const void* data) {
  return {Buffer(), static_cast<std::byte*>(const_cast<void*>(data))};
}

inline constexpr int64_t kAlignment = 64;

constexpr int64_t RoundUp(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

// Keeps freed blocks for the next run. Every batch has another size, so sizes are rounded up to
// four classes for each doubling, which wastes under a quarter. Threads may share a pool, which
// must outlive its buffers.
class MemoryPool {
 public:
  // Where blocks come from.
  struct Source {
    void* (*allocate)(int64_t bytes);  // Returns null when there is no memory.
    void (*release)(void* block);
    int64_t (*limit)();  // The cap on used, cached and reserved bytes together, or 0.
    const char* limit_flag;
    void (*fill)(void* block, int byte, int64_t bytes) = nullptr;  // For init_allocated_mem.

    // The caller's shelf, below kAlignment. A freed block serves only the shelf that took it.
    int64_t (*shelf)() = nullptr;

    // Whether the shelves may become one, for good, to save memory.
    bool merges_shelves = false;

    // Tells a memory checker that only the first `bytes` of a block's `size` may be used.
    void (*limit_access)(std::byte* block, int64_t bytes, int64_t size) = nullptr;
  };

  struct Statistics {
    int64_t used_bytes = 0;
    int64_t peak_used_bytes = 0;
    int64_t cached_bytes = 0;
    int64_t requests = 0;
    int64_t source_allocations = 0;
  };

  explicit MemoryPool(Source source) : source_(source) {}
  ~MemoryPool() { ReleaseCache(); }

  // The content is undefined. Throws a memory error, after which the pool still works.
  Buffer Allocate(int64_t bytes);

  // Counts memory from elsewhere against the cap, though not in the statistics. Throws as above.
  void Reserve(int64_t bytes);
  void Unreserve(int64_t bytes) { reserved_bytes_.fetch_sub(bytes, std::memory_order_relaxed); }

  // Gives all cached blocks back.
  void Trim();

  Statistics statistics() const;

 private:
  std::vector<void*>& FreeBlocks(int64_t size, int64_t shelf);
  void MergeShelves();
  void LimitAccess(std::byte* block, int64_t bytes, int64_t size) const;
  void* Take(int64_t size, int64_t shelf);
  void RequireRoom(int64_t size, int64_t limit) const;
  bool CacheTakesRoom(int64_t size, int64_t limit) const;
  void ReleaseCache();

  const Source source_;
  mutable std::mutex mutex_;
  std::unordered_map<int64_t, std::vector<void*>> free_blocks_;
  bool merged_shelves_ = false;
  Statistics statistics_;
  std::atomic<int64_t> reserved_bytes_ = 0;  // Not under the mutex, which only a cap needs.
};

MemoryPool& HostPool();

// Aligned host memory of the calling thread, for use within one kernel call. It only grows, so
// a loop stops allocating after its first step. The next call on the thread reuses it.
std::byte* ThreadScratch(int64_t bytes);

}  // namespace lodrt
