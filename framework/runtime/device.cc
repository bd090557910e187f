#include "framework/runtime/device.h"

#include <algorithm>

#include "platform/back_end.h"
#include "platform/error.h"

namespace lodrt {
namespace {

const Device& LoadCuda() {
  void* open =
      LoadBackEnd("CUDA", "liblodrt_cuda.so", "LodrtOpenCudaDevice",
                  "Install CUDA Toolkit 13, and build lodrt again with nvcc on the PATH; or "
                  "use the device \"cpu\".");
  return *reinterpret_cast<decltype(&LodrtOpenCudaDevice)>(open)();
}

}  // namespace

LoDTensor Device::Empty(DType dtype, Shape shape, int64_t rows, LoD lod) const {
  // A row of no elements counts as a byte, or nothing would bound the number of such rows.
  const int64_t bytes = std::max(LoDTensor::BytesFor(dtype, shape, rows), rows);
  Buffer buffer;
  try {
    buffer = pool().Allocate(bytes);
  } catch (const Error& error) {
    Fail(error.kind(), "{} That was for {} of shape {} and dtype {}.", error.what(),
         rows == kRowless ? "a tensor" : fmt::format("{} row{}", rows, rows == 1 ? "" : "s"),
         FormatShape(shape), DTypeName(dtype));
  }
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
    static const Device& cuda = LoadCuda();
    return cuda;
  }
  Fail(ErrorKind::kValue, "There is no device \"{}\". Use \"cpu\" or \"cuda\".", name);
}

}  // namespace lodrt
