#include "framework/tensor/dtype.h"

#include <cmath>
#include <limits>

#include "platform/error.h"

namespace lodrt {

std::string_view DTypeName(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return "float32";
    case DType::kFloat64:
      return "float64";
    case DType::kInt32:
      return "int32";
    case DType::kInt64:
      return "int64";
    case DType::kBool:
      break;
  }
  return "bool";
}

DType ParseDType(std::string_view name) {
  for (const DType dtype : kAllDTypes) {
    if (DTypeName(dtype) == name) return dtype;
  }
  Fail(ErrorKind::kType, "There is no dtype \"{}\". Use float32, float64, int32, int64 or bool.",
       name);
}

bool CanHold(DType dtype, double value) {
  return IsFloat(dtype) || VisitDType(dtype, [&]<typename T>() {
           // The second bound is a power of two, and so exact as a double.
           return value == std::trunc(value) &&
                  value >= static_cast<double>(std::numeric_limits<T>::lowest()) &&
                  value < std::ldexp(1.0, std::numeric_limits<T>::digits);
         });
}

void FailOnDType(DType dtype, std::string_view expected) {
  Fail(ErrorKind::kType, "it takes {}, but has {}.", expected, DTypeName(dtype));
}

}  // namespace lodrt
