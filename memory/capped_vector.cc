#include "memory/capped_vector.h"

#include <cstdlib>

#include "memory/pool.h"
#include "platform/error.h"

namespace lodrt {

void* AllocateCapped(size_t bytes) {
  const auto size = static_cast<int64_t>(bytes);
  HostPool().Reserve(size);
  if (void* block = std::malloc(bytes)) return block;
  HostPool().Unreserve(size);
  Fail(ErrorKind::kMemory, "Out of memory: {} bytes were refused.", bytes);
}

void ReleaseCapped(void* block, size_t bytes) noexcept {
  std::free(block);
  HostPool().Unreserve(static_cast<int64_t>(bytes));
}

}  // namespace lodrt
