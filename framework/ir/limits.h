#pragma once

#include <cstddef>
#include <string_view>

// How large a program may be. docs/limits.md lists these with all other limits.
namespace lodrt {

inline constexpr size_t kMaxVariables = size_t{1} << 20;

// For each list in a program that some work searches once for each of its items.
inline constexpr size_t kMaxListed = size_t{1} << 14;

inline constexpr size_t kMaxNameBytes = size_t{1} << 12;

// Throws if `count` passes `limit`: "<owner> would have <count> <things>, and the limit is ..."
void CheckLimit(size_t count, size_t limit, std::string_view owner, std::string_view things);

}  // namespace lodrt
