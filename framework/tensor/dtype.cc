#include "framework/tensor/dtype.h"

#include <algorithm>
#include <array>

#include "platform/error.h"

namespace lodrt {
namespace {

constexpr std::array<std::string_view, 5> kNames = {"float32", "float64", "int32", "int64", "bool"};

}  // namespace

std::string_view DTypeName(DType dtype) { return kNames[static_cast<size_t>(dtype)]; }

DType ParseDType(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) {
    Fail(ErrorKind::kType, "There is no dtype \"{}\". Use float32, float64, int32, int64 or bool.",
         name);
  }
  return static_cast<DType>(found - kNames.begin());
}

}  // namespace lodrt
