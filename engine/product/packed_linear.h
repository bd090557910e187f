#pragma once

#include "framework/runtime/kernel.h"
#include "framework/runtime/tensor_stream.h"
#include "operators/products/product_shape.h"

namespace lodrt {

// The kernel of a `packed_linear` operator.
class PackedLinear {
 public:
  explicit PackedLinear(const KernelSpec& spec);

  void Run(const RowArgs& args) const;

  // On this thread alone. `operands` are the inputs, and then the output.
  void Run(float* const* operands, int64_t rows) const {
    multiply_({.out = operands[has_addend_ ? 3 : 2],
               .start = has_addend_ ? operands[2] : nullptr,
               .x = operands[0],
               .packed = operands[1],
               .m = rows * shape_.per_row,
               .k = shape_.k,
               .n = shape_.n,
               .out_stride = shape_.n,
               .start_stride = addend_stride_});
  }

 private:
  ProductShape shape_;
  int64_t panel_stride_;
  bool has_addend_;
  int64_t addend_stride_;
  decltype(ProductKernels::multiply) multiply_;
};

// Whether `op` packs one matrix, in any precision, and can take it as a stream.
bool PacksStream(const Op& op);

// The output of such an operator, for weights that are never in memory as a
// whole. Beside that output it needs room for one panel.
LoDTensor PackStream(const KernelSpec& spec, const TensorStream& weights);

}  // namespace lodrt
