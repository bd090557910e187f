#pragma once

#include <cstdint>
#include <string_view>

namespace lodrt {

enum class DType { kFloat32, kFloat64, kInt32, kInt64, kBool };

// NumPy's name for it, such as "float32".
std::string_view DTypeName(DType dtype);

// Throws for a name that is not one of the five.
DType ParseDType(std::string_view name);

constexpr bool IsFloat(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kFloat64; }
constexpr bool IsInteger(DType dtype) { return dtype == DType::kInt32 || dtype == DType::kInt64; }

// Each Visit calls `visitor.template operator()<T>()` with the C++ type of `dtype`. The narrower
// ones are for callers that have already checked the kind. A bool is held in a byte, and any
// byte but 0 is true, so no outside data is an invalid value.
template <typename Visitor>
decltype(auto) VisitFloat(DType dtype, Visitor&& visitor) {
  if (dtype == DType::kFloat32) return visitor.template operator()<float>();
  return visitor.template operator()<double>();
}

template <typename Visitor>
decltype(auto) VisitInteger(DType dtype, Visitor&& visitor) {
  if (dtype == DType::kInt32) return visitor.template operator()<int32_t>();
  return visitor.template operator()<int64_t>();
}

template <typename Visitor>
decltype(auto) VisitNumber(DType dtype, Visitor&& visitor) {
  return IsFloat(dtype) ? VisitFloat(dtype, visitor) : VisitInteger(dtype, visitor);
}

template <typename Visitor>
decltype(auto) VisitDType(DType dtype, Visitor&& visitor) {
  if (dtype == DType::kBool) return visitor.template operator()<uint8_t>();
  return VisitNumber(dtype, visitor);
}

constexpr int64_t SizeOf(DType dtype) {
  if (dtype == DType::kBool) return 1;
  return dtype == DType::kFloat32 || dtype == DType::kInt32 ? 4 : 8;
}

}  // namespace lodrt
