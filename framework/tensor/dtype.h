#pragma once

#include <cstdint>
#include <string_view>

namespace lodrt {

// Code that depends on the dtype switches over all of them, with no default. The build treats a
// missing case as an error, so a new dtype shows every place that has to handle it.
enum class DType { kFloat32, kFloat64, kInt32, kInt64, kBool };
inline constexpr DType kAllDTypes[] = {DType::kFloat32, DType::kFloat64, DType::kInt32,
                                       DType::kInt64, DType::kBool};

// NumPy's name for it, such as "float32".
std::string_view DTypeName(DType dtype);

// Throws for a name that is not one of the five.
DType ParseDType(std::string_view name);

// Whether an element can be `value`. Floats take any value, and round it.
bool CanHold(DType dtype, double value);

// Throws, for a dtype that the caller's own checks should have refused.
[[noreturn]] void FailOnDType(DType dtype, std::string_view expected);

struct DTypeInfo {
  enum class Kind { kFloat, kInteger, kBool };

  Kind kind;
  int64_t bytes;
};

constexpr DTypeInfo InfoOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return {DTypeInfo::Kind::kFloat, 4};
    case DType::kFloat64:
      return {DTypeInfo::Kind::kFloat, 8};
    case DType::kInt32:
      return {DTypeInfo::Kind::kInteger, 4};
    case DType::kInt64:
      return {DTypeInfo::Kind::kInteger, 8};
    case DType::kBool:
      break;
  }
  return {DTypeInfo::Kind::kBool, 1};
}

constexpr bool IsFloat(DType dtype) { return InfoOf(dtype).kind == DTypeInfo::Kind::kFloat; }
constexpr bool IsInteger(DType dtype) { return InfoOf(dtype).kind == DTypeInfo::Kind::kInteger; }
constexpr int64_t SizeOf(DType dtype) { return InfoOf(dtype).bytes; }

// Each Visit calls `visitor.template operator()<T>()` with the C++ type of `dtype`. The narrower
// ones are for callers that have already checked the kind. A bool is held in a byte, and any
// byte but 0 is true, so no outside data is an invalid value.
template <typename Visitor>
decltype(auto) VisitFloat(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::kFloat32:
      return visitor.template operator()<float>();
    case DType::kFloat64:
      return visitor.template operator()<double>();
    case DType::kInt32:
    case DType::kInt64:
    case DType::kBool:
      break;
  }
  FailOnDType(dtype, "floats");
}

template <typename Visitor>
decltype(auto) VisitInteger(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::kInt32:
      return visitor.template operator()<int32_t>();
    case DType::kInt64:
      return visitor.template operator()<int64_t>();
    case DType::kFloat32:
    case DType::kFloat64:
    case DType::kBool:
      break;
  }
  FailOnDType(dtype, "integers");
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

}  // namespace lodrt
