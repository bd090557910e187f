// packed_linear: a float32 `linear` on the CPU's packed product, in the precision of its weights.
// pack_weights:  its weights, in that kernel's layout. It reads only state, so the executor keeps
//                its result until the weights change.

#include "engine/product/packed_linear.h"

#include "engine/product/narrow_operands.h"
#include "framework/ir/op_registry.h"
#include "operators/products/product_shape.h"

namespace lodrt {
namespace {

// k and n.
std::pair<int64_t, int64_t> Sizes(const Op& pack, const Shape& weights) {
  const int64_t transpose = pack.Int("transpose");
  return {weights[transpose], weights[1 - transpose]};
}

void InferPack(InferContext& ctx) {
  const auto [k, n] = Sizes(ctx.op(), ctx.In(0).shape);
  ctx.Output(DType::kFloat32, {NumPanels(n), PanelStride(k)});
}

Kernel MakePack(const KernelSpec& spec) {
  const auto [k, n] = Sizes(spec.op, spec.In(0).shape);
  const bool transpose = spec.op.Int("transpose") != 0;
  return [k = k, n = n, transpose,
          pack = ProductKernelsFor(spec.settings.simd).pack](const KernelArgs& args) {
    auto* packed = args.Allocate(kRowless).data<float>();
    const int64_t n_stride = transpose ? k : 1;
    args.context.ParallelFor(NumPanels(n), 8 * PanelStride(k), [&](int64_t begin, int64_t end) {
      const int64_t first = begin * kPanelWidth;
      pack(packed + begin * PanelStride(k), args.In(0).data<float>() + first * n_stride, k,
           std::min(n, end * kPanelWidth) - first, transpose ? 1 : n, n_stride);
    });
  };
}

RowKernel MakeProduct(const KernelSpec& spec) {
  return [product = PackedLinear(spec)](const RowArgs& args) { product.Run(args); };
}

const auto kPack = DefineOp("pack_weights")
                       .Internal()
                       .Input("weights")
                       .Attr("transpose", AttrKind::kInt)
                       .Infer(InferPack)
                       .PlannedKernel(MakePack);

const auto kProduct =
    DefineOp("packed_linear")
        .Internal()
        .Product({.format = ProductKind::Format::kPacked})
        .Input("x")
        .Input("packed")
        .Input("addend", kOptional)
        .Attr("shape", AttrKind::kInts)
        .Infer([](InferContext& ctx) { ctx.Output(DType::kFloat32, ctx.op().Ints("shape")); })
        .RowCost(
            [](const KernelSpec& spec) { return ProductShape(spec.In(0), spec.Out()).row_cost(); })
        .RowKernel(MakeProduct);

}  // namespace

PackedLinear::PackedLinear(const KernelSpec& spec)
    : shape_(spec.In(0), spec.Out()),
      panel_stride_(spec.In(1).shape.back()),
      has_addend_(spec.op.inputs.size() > 2),
      addend_stride_(has_addend_ && spec.In(2).has_rows() ? spec.In(2).width() : 0),
      multiply_(ProductKernelFor(spec, spec.op.inputs[1])) {}

void PackedLinear::Run(const RowArgs& args) const {
  const auto run = [&](int64_t row, int64_t m, int64_t column, int64_t n) {
    multiply_({.out = args.out[0].Row<float>(0) + row * shape_.n + column,
               .start = has_addend_ ? args.in[2].Row<float>(row) + column : nullptr,
               .x = args.in[0].Row<float>(0) + row * shape_.k,
               .packed = args.in[1].Row<float>(0) + column / kPanelWidth * panel_stride_,
               .m = m,
               .k = shape_.k,
               .n = n,
               .out_stride = shape_.n,
               .start_stride = has_addend_ ? args.in[2].stride : 0});
  };
  // Threads split the longer side, so that each reads less of the other operand.
  const int64_t m = args.rows * shape_.per_row;
  if (m < shape_.n) {
    shape_.ForColumns(args.context, m, [&](int64_t column, int64_t n) { run(0, m, column, n); });
  } else {
    args.context.ParallelFor(m, shape_.k * shape_.n, [&](int64_t begin, int64_t end) {
      run(begin, end - begin, 0, shape_.n);
    });
  }
}

bool PacksStream(const Op& op) {
  return op.Is("pack_weights") || op.Is("pack_narrow_weights") || op.Is("pack_narrow_table");
}

// A panel has room for all the weights that it is made of. So each weight first goes to its panel,
// as into a dense [k, 16] matrix, or [16, k] if transposed. Then each panel is packed from a copy.
LoDTensor PackStream(const KernelSpec& spec, const TensorStream& weights) {
  if (!spec.op.Is("pack_weights")) return PackNarrowStream(spec, weights);
  int64_t k = 0;
  int64_t n = 0;
  std::tie(k, n) = Sizes(spec.op, weights.shape);
  const bool transpose = spec.op.Int("transpose") != 0;
  const int64_t dense = k * kPanelWidth;
  LoDTensor packed = Cpu().Empty(DType::kFloat32, spec.Out().shape, kRowless);

  int64_t at = 0;  // Among the weights.
  weights.ForEachPiece<float>([&](std::span<const float> piece) {
    while (!piece.empty()) {
      const int64_t column = transpose ? at / k : at % n;
      const int64_t lane = column % kPanelWidth;
      const int64_t place = transpose ? at % dense : at / n * kPanelWidth + lane;
      const int64_t run = transpose ? dense - place : std::min(kPanelWidth - lane, n - column);
      const int64_t count = std::min(run, std::ssize(piece));
      std::copy_n(piece.data(), count,
                  packed.data<float>() + column / kPanelWidth * PanelStride(k) + place);
      piece = piece.subspan(count);
      at += count;
    }
  });

  const auto pack = ProductKernelsFor(spec.settings.simd).pack;
  const LoDTensor copy = Cpu().Empty(DType::kFloat32, {dense}, kRowless);
  for (int64_t first = 0; first < n; first += kPanelWidth) {
    float* const panel = packed.data<float>() + first / kPanelWidth * PanelStride(k);
    std::copy_n(panel, dense, copy.data<float>());
    pack(panel, copy.data<float>(), k, std::min(kPanelWidth, n - first),
         transpose ? 1 : kPanelWidth, transpose ? k : 1);
  }
  return packed;
}

}  // namespace lodrt
