// Weights in int8 or bf16. passes/narrow_operands.cc emits these operators.
//
// pack_narrow_weights: as pack_weights, in the layout of narrow_product.h.
// pack_narrow_table:   each row of a table as its scale, and then its codes, padded to whole words.
// narrow_embedding:    an embedding from such a table.

#include "engine/product/narrow_operands.h"

#include <cstring>

#include "framework/ir/op_registry.h"
#include "operators/primitives/ids.h"
#include "operators/products/narrow_packing.h"

namespace lodrt {
namespace {

Precision PrecisionOf(const Op& pack) { return ParsePrecision(pack.String("precision")); }

int64_t ColumnAxis(const Op& pack) { return 1 - pack.Int("transpose"); }

void InferPackWeights(InferContext& ctx) {
  const Shape& weights = ctx.In(0).shape;
  const int64_t columns = ColumnAxis(ctx.op());
  ctx.Output(DType::kFloat32, {NumPanels(weights[columns]),
                               PanelStride(weights[1 - columns], PrecisionOf(ctx.op()))});
}

void InferPackTable(InferContext& ctx) {
  const AxisView table(ctx.In(0).shape, 0);
  ctx.Output(DType::kFloat32, {table.size, 1 + NumLines(table.inner, PrecisionOf(ctx.op()))});
}

void PackTable(const LoDTensor& packed, const NarrowStream& table) {
  const int64_t words = packed.shape()[1];
  const int64_t row_bytes = AxisView(table.shape, 0).inner * BytesOfCode(table.precision);
  auto* const rows = packed.data<float>();
  std::fill_n(rows, packed.width(), 0.0F);
  for (int64_t row = 0; row < table.shape[0]; ++row) rows[row * words] = (*table.scales)[row];
  int64_t at = 0;  // Among the bytes of the codes.
  table.codes([&](std::string_view piece) {
    while (!piece.empty()) {
      char* const codes = reinterpret_cast<char*>(rows + at / row_bytes * words + 1);
      const size_t count = piece.copy(codes + at % row_bytes, row_bytes - at % row_bytes);
      piece.remove_prefix(count);
      at += static_cast<int64_t>(count);
    }
  });
}

Kernel MakePack(const KernelSpec& spec) {
  return [spec](const KernelArgs& args) {
    args.Set(PackNarrowStream(spec, StreamOf(Cpu(), args.In(0))));
  };
}

void WidenRow(float* __restrict out, const float* row, int64_t width, Precision precision) {
  if (precision == Precision::kInt8) {
    const auto* const codes = reinterpret_cast<const int8_t*>(row + 1);
    for (int64_t i = 0; i < width; ++i) out[i] = static_cast<float>(codes[i]) * row[0];
  } else {
    const auto* const codes = reinterpret_cast<const uint16_t*>(row + 1);
    for (int64_t i = 0; i < width; ++i) out[i] = FromBf16(codes[i]);
  }
}

RowKernel MakeLookup(const KernelSpec& spec) {
  return [rows = spec.In(0).shape[0], words = spec.In(0).shape[1], count = spec.In(1).width(),
          width = spec.op.Int("width"), dtype = spec.In(1).dtype,
          precision = PrecisionOfPacked(spec.program, spec.op.inputs[0])](const RowArgs& args) {
    const Ids ids{args.in[1].data, dtype};
    args.context.ParallelFor(args.rows * count, width, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        if (ids[i] < 0 || ids[i] >= rows) RaiseBadId(ids[i], rows);
        WidenRow(args.out[0].Row<float>(0) + i * width, args.in[0].Row<float>(0) + ids[i] * words,
                 width, precision);
      }
    });
  };
}

DefineOp DefinePack(const char* type) {
  return DefineOp(type)
      .Internal()
      .Input("weights")
      .Attr("precision", AttrKind::kString)
      .PlannedKernel(MakePack);
}

const auto kPackWeights =
    DefinePack("pack_narrow_weights").Attr("transpose", AttrKind::kInt).Infer(InferPackWeights);

const auto kPackTable = DefinePack("pack_narrow_table").Infer(InferPackTable);

const auto kLookup =
    DefineOp("narrow_embedding")
        .Internal()
        .RowWise()
        .Input("packed")
        .Input("ids", kIntegers)
        .Attr("shape", AttrKind::kInts)
        .Attr("width", AttrKind::kInt)
        .Infer([](InferContext& ctx) { ctx.Output(DType::kFloat32, ctx.op().Ints("shape")); })
        .RowKernel(MakeLookup);

}  // namespace

bool CouldNarrow(const Program& program, const Op& op) {
  if (!op.Is("pack_weights") && !op.Is("pack_filters")) return false;
  const Shape& weights = program.Type(op.inputs[0]).shape;
  if (op.Is("pack_filters")) return AreFiltersWorthNarrowing(weights, op.Int("groups"));
  return IsWorthNarrowing(weights[1 - ColumnAxis(op)], weights[ColumnAxis(op)]);
}

Precision PrecisionOfPacked(const Program& program, Var packed) {
  const Op* pack = program.vars[packed].producer;
  return pack != nullptr && pack->attrs.contains("precision") ? PrecisionOf(*pack)
                                                              : Precision::kFloat32;
}

decltype(ProductKernels::multiply) ProductKernelFor(const KernelSpec& spec, Var packed) {
  const Precision precision = PrecisionOfPacked(spec.program, packed);
  return precision == Precision::kFloat32 ? ProductKernelsFor(spec.settings.simd).multiply
                                          : NarrowKernelFor(precision, spec.settings.simd).multiply;
}

LoDTensor PackNarrowStream(const KernelSpec& spec, const TensorStream& weights) {
  LoDTensor packed = Cpu().Empty(DType::kFloat32, spec.Out().shape, kRowless);
  if (spec.op.Is("pack_narrow_table")) {
    PackTable(packed, Narrow(weights, PrecisionOf(spec.op), 0));
  } else {
    PackNarrow(packed.data<float>(), Narrow(weights, PrecisionOf(spec.op), ColumnAxis(spec.op)));
  }
  return packed;
}

}  // namespace lodrt
