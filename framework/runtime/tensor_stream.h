#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "framework/tensor/lod_tensor.h"

// Weights pass between files, devices and arrays in small pieces, so that moving them never takes
// the memory of a second copy.
namespace lodrt {

class Device;
class Error;

inline constexpr int64_t kPieceBytes = int64_t{1} << 20;

// A piece is host memory that holds whole elements, and lasts only for the call.
using PieceSink = std::function<void(std::string_view)>;

// Each call gives all the pieces again, in order. It may throw even after the last of them, which
// is when a checksum is known.
using ByteStream = std::function<void(const PieceSink&)>;

// A rowless tensor, wherever it lies.
struct TensorStream {
  DType dtype;
  Shape shape;
  ByteStream content;

  int64_t bytes() const { return LoDTensor::BytesFor(dtype, shape, kRowless); }

  template <typename T>
  void ForEachPiece(const auto& visit) const {
    content([&](std::string_view piece) {
      visit(std::span(reinterpret_cast<const T*>(piece.data()), piece.size() / sizeof(T)));
    });
  }
};

using TensorStreams = std::map<std::string, TensorStream>;

// Rowless tensors by name, on the host unless something says otherwise.
using StateDict = std::map<std::string, LoDTensor>;

// It shares the tensor's memory. Its reader must not be in a run on `device`.
TensorStream StreamOf(const Device& device, const LoDTensor& tensor);

// `tensor` lies on `device`, and has the stream's type. The caller is in a run on that device.
void Overwrite(const Device& device, const LoDTensor& tensor, const TensorStream& stream);

// The same into a new tensor. `name` is for the error if there is no memory for it.
LoDTensor Collect(const Device& device, std::string_view name, const TensorStream& stream);

StateDict CollectOnHost(const TensorStreams& streams);

// Rethrows `error`. If it is a memory error, it then names the weight that needed the memory.
[[noreturn]] void FailToHold(std::string_view name, const Error& error);

}  // namespace lodrt
