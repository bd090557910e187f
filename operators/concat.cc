// concat and split, along an axis of the row. Each is the other's gradient.

#include <algorithm>
#include <utility>

#include "framework/op_registry.h"
#include "operators/expr.h"
#include "operators/primitives/map_rows.h"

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

template <bool kJoins>
RowKernel MakeKernel(const KernelSpec& spec) {
  const VarType& whole = kJoins ? spec.Out() : spec.In(0);
  const int64_t axis = spec.op.Int("axis");
  const int64_t outer = AxisView(whole.shape, axis).outer;
  std::vector<int64_t> lengths;
  for (const Var part : kJoins ? spec.op.inputs : spec.op.outputs) {
    const AxisView view(spec.program.Type(part).shape, axis);
    lengths.push_back(view.size * view.inner);
  }
  return VisitDType(whole.dtype, [&]<typename T>() {
    return MapRows(whole.width(), [outer, lengths](const RowArgs& args, int64_t row) {
      T* joined = (kJoins ? args.out : args.in)[0].template Row<T>(row);
      for (int64_t run = 0; run < outer; ++run) {
        for (size_t i = 0; i < lengths.size(); joined += lengths[i++]) {
          T* part = (kJoins ? args.in : args.out)[i].template Row<T>(row) + run * lengths[i];
          std::copy_n(kJoins ? part : joined, lengths[i], kJoins ? joined : part);
        }
      }
    });
  });
}

void ConcatGradient(const GradContext& g) {
  const int64_t axis = g.op().Int("axis");
  std::vector<int64_t> sizes(g.op().inputs.size());
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = g.InputType(i).shape[axis];
  const Vars parts = g.builder().EmitAll("split", {g.Grad()}, {{"axis", axis}, {"sizes", sizes}});
  for (size_t i = 0; i < parts.size(); ++i) g.Add(i, [&] { return parts[i]; });
}

void SplitGradient(const GradContext& g) {
  Vars parts(g.op().outputs.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    const VarType& type = g.OutputType(i);
    parts[i] = g.Grad(i) != kNoVar ? g.Grad(i) : g.builder().Constant(type.dtype, 0, type.shape);
  }
  g.Add(0, [&] { return g.builder().Emit("concat", parts, {{"axis", g.op().Int("axis")}}); });
}

const auto kConcat = DefineOp("concat")
                         .RowWise()
                         .Recomputed()
                         .Input("x", kRepeated | kSameDType)
                         .Attr("axis", AttrKind::kInt)
                         .Infer(InferConcat)
                         .Gradient(ConcatGradient)
                         .RowKernel(MakeKernel<true>);

const auto kSplit = DefineOp("split")
                        .RowWise()
                        .Input("x")
                        .Attr("axis", AttrKind::kInt)
                        .Attr("sizes", AttrKind::kInts)
                        .Infer(InferSplit)
                        .Gradient(SplitGradient)
                        .RowKernel(MakeKernel<false>);

}  // namespace
}  // namespace lodrt
