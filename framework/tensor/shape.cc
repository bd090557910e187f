#include "framework/tensor/shape.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "platform/error.h"

namespace lodrt {

void CheckShape(const Shape& shape) {
  LODRT_REQUIRE(shape.size() <= kMaxRank, "A shape has {} axes, and the limit is {}.", shape.size(),
                kMaxRank);
  int64_t elements = 1;
  for (const int64_t size : shape) {
    LODRT_REQUIRE(size >= 0,
                  "The shape {} has a negative size. Give the shape of one row, without the axis "
                  "of the rows.",
                  FormatShape(shape));
    const int64_t factor = std::max<int64_t>(size, 1);
    LODRT_REQUIRE(factor <= kMaxRowElements / elements,
                  "The shape {} passes the limit of 2^40 elements.", FormatShape(shape));
    elements *= factor;
  }
}

int64_t NumElements(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::string FormatShape(const Shape& shape) {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  auto size = result.rbegin();
  for (auto other = shorter.rbegin(); other != shorter.rend(); ++other, ++size) {
    LODRT_REQUIRE(*size == *other || *size == 1 || *other == 1,
                  "the row shapes {} and {} do not broadcast. From the last axis, sizes must be "
                  "equal or 1.",
                  FormatShape(a), FormatShape(b));
    if (*size == 1) *size = *other;
  }
  return result;
}

AxisView::AxisView(const Shape& shape, int64_t axis)
    : outer(NumElements(std::span(shape).first(axis))),
      size(shape[axis]),
      inner(NumElements(std::span(shape).subspan(axis + 1))) {}

}  // namespace lodrt
