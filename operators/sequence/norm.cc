// sequence_norm: brings each of `groups` of channels, which are a row's last axis, to mean 0 and
// variance 1 over all the rows under each sequence of a level. The outputs are (x - mean) * scale,
// and for each sequence scale = 1 / sqrt(variance + epsilon), in the shape (1, groups, 1).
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

int64_t Channels(const Shape& row) { return row.empty() ? 1 : row.back(); }

void Infer(InferContext& ctx) {
  const VarType& x = ctx.In(0);
  const int level = ctx.Level();
  const int64_t groups = ctx.op().Int("groups");
  LODRT_REQUIRE(x.width() > 0 && groups >= 1 && Channels(x.shape) % groups == 0,
                "{} has the row shape {}, whose channels do not make {} equal groups.",
                ctx.Describe(0), FormatShape(x.shape), groups);
  LODRT_REQUIRE(ctx.op().Float("epsilon") >= 0, "epsilon is {}, but cannot be negative.",
                ctx.op().Float("epsilon"));
  ctx.Output(x);
  ctx.Output({x.dtype, {1, groups, 1}, level});
}

void Normalize(const KernelArgs& args) {
  const Device& device = args.context.device;
  const LoDTensor& x = args.In(0);
  const int level = static_cast<int>(args.op.Int("level"));
  const int64_t count = x.NumEntries(level);
  const int64_t channels = Channels(x.shape());
  const int64_t groups = args.op.Int("groups");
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
  const kernels::NormLayout layout{
      indices[0].data(), indices[1].data(), indices[2].data(), width, groups, channels / groups};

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
  const Shape& shape = g.InputType(0).shape;
  const int64_t groups = g.op().Int("groups");
  const Attrs grouped = {{"shape", Shape{-1, groups, Channels(shape) / groups}}};
  const Expr y = Out(g, 0).Apply("reshape", {}, grouped);
  const Expr given = Grad(g).Apply("reshape", {}, grouped);
  const auto spread = [&](const Expr& each) { return each.Apply("sequence_expand", {y}); };
  const auto mean = [&](const Expr& x) {
    const Attrs attrs = {{"kind", "mean"}, {"level", g.op().Int("level")}};
    return spread(x.Apply("sequence_pool", {}, attrs).Mean(0).Mean(2));
  };
  g.Add(0, [&] {
    const Expr slope = spread(Out(g, 1)) * (given - mean(given) - y * mean(given * y));
    return slope.Apply("reshape", {}, {{"shape", shape}});
  });
}

const auto kNorm = DefineOp("sequence_norm")
                       .Input("x", kFloats)
                       .Attr("level", AttrKind::kInt)
                       .Attr("groups", AttrKind::kInt)
                       .Attr("epsilon", AttrKind::kFloat)
                       .Infer(Infer)
                       .Gradient(Gradient)
                       .Kernel(Normalize);

}  // namespace
}  // namespace lodrt
