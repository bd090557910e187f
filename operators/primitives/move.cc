#include "operators/primitives/move.h"

#include <tuple>

#include "operators/primitives/add_into_kernels.h"
#include "operators/primitives/launch.h"

namespace lodrt {
namespace {

bool MovesWords(const kernels::MoveRows<uint32_t>& move) {
  const auto addresses = reinterpret_cast<intptr_t>(move.out) | reinterpret_cast<intptr_t>(move.in);
  return (addresses | move.out_rows.stride | move.in_rows.stride | move.bytes) % 4 == 0;
}

}  // namespace

void MoveRows(const RunContext& context, std::byte* out, kernels::RowMap out_rows,
              const std::byte* in, kernels::RowMap in_rows, int64_t items, int64_t bytes) {
  const kernels::MoveRows<uint32_t> words{out, out_rows, in, in_rows, bytes};
  if (MovesWords(words)) {
    ForRows(context, {items, bytes / 4}, words);
  } else {
    ForRows(context, {items, bytes}, kernels::MoveRows<uint8_t>{out, out_rows, in, in_rows, bytes});
  }
}

void MoveBatch::Move(std::byte* out, kernels::RowMap out_rows, const std::byte* in,
                     kernels::RowMap in_rows, int64_t items, int64_t bytes) {
  const kernels::MoveRows<uint32_t> words{out, out_rows, in, in_rows, bytes};
  if (context_.device.kind() == DeviceKind::kCpu || !MovesWords(words))
    return MoveRows(context_, out, out_rows, in, in_rows, items, bytes);
  if (waiting_.size() == kernels::MoveRowsTogether::kMaxMoves) Finish();
  waiting_.emplace_back(words, items);
}

void MoveBatch::Finish() {
  if (waiting_.empty()) return;
  kernels::MoveRowsTogether kernel{};
  Extent extent{0, 0};
  for (size_t i = 0; i < waiting_.size(); ++i) {
    std::tie(kernel.moves[i], kernel.items[i]) = waiting_[i];
    extent.items += kernel.items[i];
    extent.width = std::max(extent.width, kernel.moves[i].bytes / 4);
  }
  waiting_.clear();
  ForRows(context_, extent, kernel);
}

void Accumulate(const RunContext& context, std::byte* out, const std::byte* in, DType dtype,
                int64_t size) {
  VisitFloat(dtype, [&]<typename T>() {
    ForRows(context, {1, size},
            kernels::AddInto<T>{reinterpret_cast<T*>(out), reinterpret_cast<const T*>(in), size});
  });
}

std::vector<int64_t> IdsOnHost(const Device& device, const LoDTensor& ids) {
  const LoDTensor host = device.ToHost(ids);
  return VisitInteger(host.dtype(), [&]<typename T>() {
    return std::vector<int64_t>(host.data<T>(), host.data<T>() + host.size());
  });
}

}  // namespace lodrt
