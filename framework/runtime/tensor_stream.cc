#include "framework/runtime/tensor_stream.h"

#include <algorithm>

#include "framework/runtime/device.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

LoDTensor PieceOnHost(const Device& device, const LoDTensor& tensor, int64_t first) {
  const int64_t bytes = std::min(kPieceBytes, tensor.bytes() - first);
  const auto device_lock = device.BeginRun();
  return device.ToHost({tensor.dtype(),
                        {bytes / SizeOf(tensor.dtype())},
                        kRowless,
                        {},
                        Borrow(tensor.data() + first)});
}

}  // namespace

TensorStream StreamOf(const Device& device, const LoDTensor& tensor) {
  return {tensor.dtype(), tensor.shape(), [&device, tensor](const PieceSink& sink) {
            for (int64_t first = 0; first < tensor.bytes(); first += kPieceBytes) {
              const LoDTensor piece = PieceOnHost(device, tensor, first);
              sink(std::string_view(piece.data<char>(), piece.bytes()));
            }
          }};
}

void Overwrite(const Device& device, const LoDTensor& tensor, const TensorStream& stream) {
  std::byte* out = tensor.data();
  stream.ForEachPiece<std::byte>([&](std::span<const std::byte> piece) {
    device.Copy(out, device.Upload(piece).get(), std::ssize(piece));
    out += piece.size();
    device.TakeFault();  // It waits. A GPU keeps a pinned copy of each piece until something does.
  });
}

LoDTensor Collect(const Device& device, std::string_view name, const TensorStream& stream) try {
  LoDTensor tensor = device.Empty(stream.dtype, stream.shape, kRowless);
  Overwrite(device, tensor, stream);
  return tensor;
} catch (const Error& error) {
  FailToHold(name, error);
}

StateDict CollectOnHost(const TensorStreams& streams) {
  StateDict tensors;
  for (const auto& [name, stream] : streams) tensors[name] = Collect(Cpu(), name, stream);
  return tensors;
}

void FailToHold(std::string_view name, const Error& error) {
  if (error.kind() != ErrorKind::kMemory) throw Error(error);
  Fail(ErrorKind::kMemory, "Cannot hold {}: {}", Quote(name), error.what());
}

}  // namespace lodrt
