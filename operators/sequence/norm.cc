// sequence_norm: brings each group of channels to mean 0 and variance 1, over all the rows under
// each sequence of a level. A row has the shape (positions, groups, channels of a group). The
// outputs are (x - mean) * scale, and for each sequence scale = 1 / sqrt(variance + epsilon).
//   [[1 3] [] [7]] -> [[-1 1] [] [0]]

#include <algorithm>

#include "framework/ir/op_registry.h"
#include "operators/expr.h"
#include "operators/primitives/launch.h"
#include "operators/primitives/move.h"
#include "operators/sequence/norm_kernels.h"

namespace lodrt {
namespace {

constexpr int64_t kLeastWidth = 64;
constexpr int64_t kLinesInPiece = 256;

void Infer(InferContext& ctx) {
  const VarType& x = ctx.In(0);
  const int level = ctx.Level();
  LODRT_REQUIRE(x.shape.size() == 3 && x.width() > 0,
                "{} has the row shape {}, but needs positions, groups and their channels.",
                ctx.Describe(0), FormatShape(x.shape));
  LODRT_REQUIRE(ctx.op().Float("epsilon") >= 0, "epsilon is {}, but cannot be negative.",
                ctx.op().Float("epsilon"));
  ctx.Output(x);
  ctx.Output({x.dtype, {1, x.shape[1], 1}, level});
}

void Normalize(const KernelArgs& args) {
  const Device& device = args.context.device;
  const LoDTensor& x = args.In(0);
  const int level = static_cast<int>(args.op.Int("level"));
  const int64_t count = x.NumEntries(level);
  const int64_t channels = x.shape()[1] * x.shape()[2];
  const int64_t width = RoundUp(kLeastWidth, channels);

  const Offsets rows = x.lod().RowOffsets(level);
  Offsets pieces;
  Indices sequences;
  Offsets firsts = {0};
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t at = rows[i] * x.width(); at < rows[i + 1] * x.width();
         at += kLinesInPiece * width)
      pieces.push_back(at);
    sequences.resize(pieces.size(), i);
    firsts.push_back(std::ssize(pieces));
  }
  pieces.push_back(x.size());
  const DeviceIndex indices[] = {{device, pieces}, {device, sequences}, {device, firsts}};
  const kernels::NormLayout layout{indices[0].data(), indices[1].data(), indices[2].data(), width,
                                   x.shape()[1],      x.shape()[2]};

  const LoDTensor& out = args.Allocate(x.rows(), x.lod());
  const LoDTensor& scales = args.Allocate(count, x.lod().Outer(level), 1);
  const LoDTensor moments = device.Empty(DType::kFloat64, {3, width}, firsts.back());
  const LoDTensor lines = device.Empty(x.dtype(), {2, width}, count);
  const Extent each_piece{firsts.back(), width, 4 + 4 * x.size() / (1 + firsts.back() * width)};
  VisitFloat(x.dtype(), [&]<typename T>() {
    ForRows(args.context, each_piece,
            kernels::NormMoments<T>{layout, moments.data<double>(), x.data<T>()});
    ForRows(args.context, {count, layout.groups, 64},
            kernels::NormScales<T>{layout, scales.data<T>(), lines.data<T>(),
                                   moments.data<double>(), args.op.Float("epsilon")});
    ForRows(args.context, each_piece,
            kernels::NormApply<T>{layout, out.data<T>(), x.data<T>(), lines.data<T>()});
  });
}

void Gradient(const GradContext& g) {
  LODRT_REQUIRE(g.Grad(1) == kNoVar, "its scale has no gradient.");
  const Expr y = Out(g, 0);
  const auto spread = [&](const Expr& each) { return each.Apply("sequence_expand", {y}); };
  const auto mean = [&](const Expr& x) {
    const Attrs attrs = {{"kind", "mean"}, {"level", g.op().Int("level")}};
    return spread(x.Apply("sequence_pool", {}, attrs).Mean(0).Mean(2));
  };
  g.Add(0, [&] { return spread(Out(g, 1)) * (Grad(g) - mean(Grad(g)) - y * mean(Grad(g) * y)); });
}

const auto kNorm = DefineOp("sequence_norm")
                       .Input("x", kFloats)
                       .Attr("level", AttrKind::kInt)
                       .Attr("epsilon", AttrKind::kFloat)
                       .Infer(Infer)
                       .Gradient(Gradient)
                       .Kernel(Normalize);

}  // namespace
}  // namespace lodrt
