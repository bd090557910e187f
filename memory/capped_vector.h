#pragma once

#include <cstddef>
#include <vector>

namespace lodrt {

// As malloc and free, for memory that counts against the cap of HostPool(). Throws a memory error.
void* AllocateCapped(size_t bytes);
void ReleaseCapped(void* block, size_t bytes) noexcept;

template <typename T>
struct CappedAllocator {
  using value_type = T;

  CappedAllocator() = default;
  template <typename Other>
  CappedAllocator(const CappedAllocator<Other>& /*from*/) {}  // NOLINT(google-explicit-constructor)

  T* allocate(size_t count) { return static_cast<T*>(AllocateCapped(count * sizeof(T))); }
  void deallocate(T* block, size_t count) noexcept { ReleaseCapped(block, count * sizeof(T)); }

  bool operator==(const CappedAllocator&) const = default;
};

// For a list whose length the data decides. A few operators can square that length, so a small
// model could otherwise take any amount of memory without making a large tensor.
template <typename T>
using CappedVector = std::vector<T, CappedAllocator<T>>;

}  // namespace lodrt
