#include "framework/tensor/lod_tensor.h"

#include "platform/error.h"

namespace lodrt {

LoDTensor::LoDTensor(DType dtype, Shape shape, int64_t rows, LoD lod, Buffer buffer)
    : dtype_(dtype),
      shape_(std::move(shape)),
      width_(NumElements(shape_)),
      rows_(rows),
      lod_(std::move(lod)),
      buffer_(std::move(buffer)) {}

LoDTensor LoDTensor::OnHost(DType dtype, Shape shape, int64_t rows, LoD lod) {
  Buffer buffer = HostPool().Allocate(BytesFor(dtype, shape, rows));
  return {dtype, std::move(shape), rows, std::move(lod), std::move(buffer)};
}

int64_t LoDTensor::BytesFor(DType dtype, const Shape& shape, int64_t rows) {
  int64_t bytes = 0;
  if (__builtin_mul_overflow(NumElements(shape) * SizeOf(dtype), rows == kRowless ? 1 : rows,
                             &bytes)) {
    Fail(ErrorKind::kMemory, "{} rows of shape {} are too large to allocate.", rows,
         FormatShape(shape));
  }
  return bytes;
}

}  // namespace lodrt
