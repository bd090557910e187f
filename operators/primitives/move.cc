#include "operators/primitives/move.h"

#include "operators/primitives/add_into_kernels.h"
#include "operators/primitives/launch.h"

namespace lodrt {

void MoveRows(const RunContext& context, std::byte* out, kernels::RowMap out_rows,
              const std::byte* in, kernels::RowMap in_rows, int64_t items, int64_t bytes) {
  const auto addresses = reinterpret_cast<intptr_t>(out) | reinterpret_cast<intptr_t>(in);
  if ((addresses | out_rows.stride | in_rows.stride | bytes) % 4 == 0) {
    ForRows(context, {items, bytes / 4},
            kernels::MoveRows<uint32_t>{out, out_rows, in, in_rows, bytes});
  } else {
    ForRows(context, {items, bytes}, kernels::MoveRows<uint8_t>{out, out_rows, in, in_rows, bytes});
  }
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
