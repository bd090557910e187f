#pragma once

#include <algorithm>
#include <cmath>

#include "framework/runtime/kernel.h"

// What the searches share. They work on the host, since they decide the LoD of their outputs.
namespace lodrt {

// The order of scores. NaN comes first, so that it shows in the results.
inline bool IsBetter(double a, double b) { return a > b || (std::isnan(a) && !std::isnan(b)); }

// Makes output i from `rows`. T: one whole row.
template <typename T>
void SetRows(const KernelArgs& args, size_t i, const CappedVector<T>& rows, const LoD& lod) {
  const VarType& type = args.program.Type(args.op.outputs[i]);
  LoDTensor tensor = LoDTensor::OnHost(type.dtype, type.shape, std::ssize(rows), lod);
  std::ranges::copy(rows, tensor.data<T>());
  args.Set(args.context.device.FromHost(std::move(tensor)), i);
}

}  // namespace lodrt
