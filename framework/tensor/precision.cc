#include "framework/tensor/precision.h"

#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {

std::string_view PrecisionName(Precision precision) {
  switch (precision) {
    case Precision::kBf16:
      return "bf16";
    case Precision::kInt8:
      return "int8";
    case Precision::kFloat32:
      break;
  }
  return "float32";
}

Precision ParsePrecision(std::string_view name) {
  for (const Precision precision : {Precision::kFloat32, Precision::kBf16, Precision::kInt8}) {
    if (PrecisionName(precision) == name) return precision;
  }
  Fail(ErrorKind::kValue, "There is no precision {}. Use float32, bf16 or int8.", Quote(name));
}

}  // namespace lodrt
