#include "framework/files/narrow_tensors.h"

#include <algorithm>
#include <cmath>

#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

const char* DTypeOf(Precision precision) { return precision == Precision::kInt8 ? "I8" : "BF16"; }

// Scales have the shape that broadcasts against their weight.
Shape ShapeOfScales(const Shape& weight, int64_t axis) {
  Shape shape(weight.size(), 1);
  shape[axis] = weight[axis];
  return shape;
}

void ReadScales(const SharedReader& file, const std::string& name, NarrowStream& weight) {
  const auto found = file->entries().find(name);
  LODRT_REQUIRE(found != file->entries().end(), "the tensor {} is missing", Quote(name));
  const SafetensorsReader::Entry& entry = found->second;
  const int64_t rank = std::ssize(weight.shape);
  while (weight.axis < rank && entry.shape != ShapeOfScales(weight.shape, weight.axis))
    ++weight.axis;
  LODRT_REQUIRE(weight.axis < rank && entry.dtype == SafetensorsDType(DType::kFloat32),
                "it is damaged: the tensor {} is not float32 along one axis of its weight",
                Quote(name));
  std::vector<float> scales;
  CheckedTensor(file, name, DType::kFloat32).ForEachPiece<float>([&](std::span<const float> piece) {
    scales.insert(scales.end(), piece.begin(), piece.end());
  });
  LODRT_REQUIRE(
      std::ranges::all_of(scales, [](float scale) { return scale > 0 && std::isfinite(scale); }),
      "it is damaged: the tensor {} must be positive and finite", Quote(name));
  weight.scales = std::make_shared<const std::vector<float>>(std::move(scales));
}

}  // namespace

std::string ScalesName(const std::string& weight) { return "lodrt.scales." + weight; }

SafetensorsView ViewOfCodes(const NarrowStream& weight) {
  return {DTypeOf(weight.precision), weight.shape,
          NumElements(weight.shape) * BytesOfCode(weight.precision), weight.codes};
}

SafetensorsView ViewOfScales(const NarrowStream& weight) {
  const auto content = [scales = weight.scales](const PieceSink& sink) {
    sink({reinterpret_cast<const char*>(scales->data()), scales->size() * sizeof(float)});
  };
  return ViewOf({DType::kFloat32, ShapeOfScales(weight.shape, weight.axis), content});
}

std::optional<NarrowStream> OpenNarrowWeight(const SharedReader& file, const std::string& name,
                                             const Shape& shape) {
  const SafetensorsReader::Entry& entry = file->entries().at(name);
  const Precision precision =
      entry.dtype == DTypeOf(Precision::kInt8) ? Precision::kInt8 : Precision::kBf16;
  if (entry.dtype != DTypeOf(precision) || entry.shape != shape || shape.size() < 2)
    return std::nullopt;
  LODRT_REQUIRE(entry.bytes > 0 && entry.bytes == NumElements(shape) * BytesOfCode(precision),
                "it is damaged: the tensor {} has {} bytes, which do not fit its shape",
                Quote(name), entry.bytes);
  NarrowStream weight{precision, shape, 0, nullptr, CheckedBytes(file, name)};
  if (precision == Precision::kInt8) {
    ReadScales(file, ScalesName(name), weight);
  } else {
    weight.scales = std::make_shared<const std::vector<float>>(shape[0], 1.0F);
  }
  return weight;
}

}  // namespace lodrt
