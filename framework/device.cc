#include "framework/device.h"

#include "platform/error.h"

namespace lodrt {

LoDTensor Device::Empty(DType dtype, Shape shape, int64_t rows, LoD lod) const {
  Buffer buffer = pool().Allocate(LoDTensor::BytesFor(dtype, shape, rows));
  return {dtype, std::move(shape), rows, std::move(lod), std::move(buffer)};
}

LoDTensor Device::Zeros(DType dtype, Shape shape, int64_t rows, LoD lod) const {
  LoDTensor tensor = Empty(dtype, std::move(shape), rows, std::move(lod));
  Zero(tensor.data(), tensor.bytes());
  return tensor;
}

LoDTensor Device::Clone(const LoDTensor& tensor) const {
  LoDTensor clone = tensor.WithBuffer(pool().Allocate(tensor.bytes()));
  Copy(clone.data(), tensor.data(), tensor.bytes());
  return clone;
}

LoDTensor Device::Own(LoDTensor tensor) const {
  return tensor.buffer().use_count() == 1 ? std::move(tensor) : Clone(tensor);
}

const Device& FindDevice(std::string_view name) {
  if (name == "cpu") return Cpu();
  if (name == "cuda") {
    Fail(ErrorKind::kRuntime, "This build of lodrt has no CUDA back end. Use the device \"cpu\".");
  }
  Fail(ErrorKind::kValue, "There is no device \"{}\". Use \"cpu\".", name);
}

}  // namespace lodrt
