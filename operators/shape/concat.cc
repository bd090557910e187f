// concat and split, along an axis of the row. Each is the other's gradient.

#include <utility>

#include "framework/ir/op_registry.h"
#include "operators/expr.h"
#include "operators/primitives/move.h"

namespace lodrt {
namespace {

void InferConcat(InferContext& ctx) {
  const int64_t axis = ctx.Axis();
  Shape shape = ctx.In(0).shape;
  for (size_t i = 1; i < ctx.num_inputs(); ++i) {
    Shape part = ctx.In(i).shape;
    const bool same_rank = part.size() == shape.size();
    const int64_t size = same_rank ? std::exchange(part[axis], shape[axis]) : 0;
    LODRT_REQUIRE(part == shape,
                  "{} has the row shape {} and {} has {}. They may differ only on axis {}.",
                  ctx.Describe(0), FormatShape(ctx.In(0).shape), ctx.Describe(i),
                  FormatShape(ctx.In(i).shape), axis);
    shape[axis] += size;
    CheckShape(shape);
  }
  ctx.Output(ctx.In(0).dtype, shape);
}

void InferSplit(InferContext& ctx) {
  const int64_t axis = ctx.Axis();
  const auto& sizes = ctx.op().Ints("sizes");
  Shape shape = ctx.In(0).shape;
  int64_t left = shape[axis];
  for (const int64_t size : sizes) left = size >= 0 && size <= left ? left - size : -1;
  LODRT_REQUIRE(left == 0 && !sizes.empty(),
                "the sizes {} do not add up to {}, the size of axis {} of {}.", FormatShape(sizes),
                shape[axis], axis, ctx.Describe(0));
  for (const int64_t size : sizes) {
    shape[axis] = size;
    ctx.Output(ctx.In(0).dtype, shape);
  }
}

// Each part is one move, whose items are the runs of the axes before `axis`.
template <bool kJoins>
RowKernel MakeKernel(const KernelSpec& spec) {
  const VarType& whole = kJoins ? spec.Out() : spec.In(0);
  const int64_t axis = spec.op.Int("axis");
  const AxisView view(whole.shape, axis);
  const int64_t unit = view.inner * SizeOf(whole.dtype);
  std::vector<kernels::RowMap> parts;
  for (const Var part : kJoins ? spec.op.inputs : spec.op.outputs) {
    const VarType& type = spec.program.Type(part);
    parts.push_back(
        {.stride = type.shape[axis] * unit, .period = type.depth != whole.depth ? view.outer : 0});
  }
  return [parts, outer = view.outer,
          joined_rows = kernels::RowMap{view.size * unit}](const RowArgs& args) {
    std::byte* joined = (kJoins ? args.out : args.in)[0].data;
    MoveBatch moves(args.context);
    for (size_t i = 0; i < parts.size(); joined += parts[i++].stride) {
      if (kJoins) {
        moves.Move(joined, joined_rows, args.in[i].data, parts[i], args.rows * outer,
                   parts[i].stride);
      } else {
        moves.Move(args.out[i].data, parts[i], joined, joined_rows, args.rows * outer,
                   parts[i].stride);
      }
    }
    moves.Finish();
  };
}

void ConcatGradient(const GradContext& g) {
  const int64_t axis = g.op().Int("axis");
  std::vector<int64_t> sizes(g.op().inputs.size());
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = g.InputType(i).shape[axis];
  const Vars parts = g.builder().EmitAll("split", {g.Grad()}, {{"axis", axis}, {"sizes", sizes}});
  for (size_t i = 0; i < parts.size(); ++i) g.Add(i, [&] { return parts[i]; });
}

void SplitGradient(const GradContext& g) {
  const int64_t axis = g.op().Int("axis");
  int64_t start = 0;
  for (size_t i = 0; i < g.op().outputs.size(); start += g.OutputType(i++).shape[axis]) {
    if (const Var grad = g.Grad(i); grad != kNoVar) g.AddSlice(0, axis, start, grad);
  }
}

const auto kConcat = DefineOp("concat")
                         .Moves()
                         .RowWise()
                         .Recomputed()
                         .Input("x", kRepeated | kSameDType)
                         .Attr("axis", AttrKind::kInt)
                         .Infer(InferConcat)
                         .Gradient(ConcatGradient)
                         .RowKernel(MakeKernel<true>);

const auto kSplit = DefineOp("split")
                        .Moves()
                        .RowWise()
                        .Input("x")
                        .Attr("axis", AttrKind::kInt)
                        .Attr("sizes", AttrKind::kInts)
                        .Infer(InferSplit)
                        .Gradient(SplitGradient)
                        .RowKernel(MakeKernel<false>);

}  // namespace
}  // namespace lodrt
