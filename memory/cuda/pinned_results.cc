#include "memory/cuda/pinned_results.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <mutex>

namespace lodrt::cuda {
namespace {

// The whole pages that hold one result.
struct Pages {
  std::byte* first;
  size_t bytes;
  void* copy = MAP_FAILED;  // While the process forks.
};

std::mutex mutex;
auto& results = *new std::map<const std::byte*, Pages>;

// The parent makes the copies, as it may write to the originals as soon as the child exists.
void BeforeFork() {
  mutex.lock();
  for (auto& [result, pages] : results) {
    pages.copy =
        mmap(nullptr, pages.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages.copy != MAP_FAILED) std::memcpy(pages.copy, pages.first, pages.bytes);
  }
}

void InParent() {
  for (const auto& [result, pages] : results) {
    if (pages.copy != MAP_FAILED) munmap(pages.copy, pages.bytes);
  }
  mutex.unlock();
}

void InChild() {
  for (const auto& [result, pages] : results) {
    if (pages.copy != MAP_FAILED)
      mremap(pages.copy, pages.bytes, pages.bytes, MREMAP_MAYMOVE | MREMAP_FIXED, pages.first);
  }
  results.clear();
  mutex.unlock();
}

}  // namespace

Buffer PrivateToProcess(Buffer pinned, int64_t bytes) {
  [[maybe_unused]] static const int registered = pthread_atfork(BeforeFork, InParent, InChild);
  std::byte* const data = pinned.get();
  const int64_t page = sysconf(_SC_PAGESIZE);
  const auto lead = static_cast<int64_t>(reinterpret_cast<uintptr_t>(data) % page);
  Buffer result(data, [pinned = std::move(pinned)](const std::byte* ended) {
    const std::lock_guard lock(mutex);
    results.erase(ended);
  });
  const std::lock_guard lock(mutex);
  results[data] = {data - lead, static_cast<size_t>(RoundUp(lead + bytes, page))};
  return result;
}

}  // namespace lodrt::cuda
