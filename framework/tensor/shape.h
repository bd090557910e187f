#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace lodrt {

// The shape of one row. The number of rows is never part of it.
using Shape = std::vector<int64_t>;

inline constexpr int kMaxRank = 8;
inline constexpr int64_t kMaxRowElements = int64_t{1} << 40;

// Throws for a negative size, or a shape past the limits above.
void CheckShape(const Shape& shape);

int64_t NumElements(std::span<const int64_t> shape);

// As Python prints a tuple: "(3, 4)", "(3,)" or "()".
std::string FormatShape(const Shape& shape);

// NumPy's rule. Throws if the shapes do not broadcast.
Shape BroadcastShapes(const Shape& a, const Shape& b);

// A row seen from one of its axes, as [outer, size, inner].
struct AxisView {
  AxisView(const Shape& shape, int64_t axis);

  int64_t outer;
  int64_t size;
  int64_t inner;
};

}  // namespace lodrt
