// Gathers and scatters along an axis of the row. Each is the other's gradient.
//   take_along_axis: the elements of x that `indices` name.  [a b c] at [2 0 2] -> [c a c]
//   add_along_axis:  adds them into `size` zeros.            [a b c] at [2 0 2] -> [b 0 a+c]
// `indices` has the rank of x. Its axes before `axis` are those of x or all 1, as are those after.

#include <algorithm>

#include "framework/ir/op_registry.h"
#include "operators/expr.h"
#include "operators/indexing/take_kernels.h"
#include "operators/primitives/launch.h"

namespace lodrt {
namespace {

[[noreturn]] void RaiseBadIndex(int64_t index, int64_t size) {
  Fail(ErrorKind::kIndex,
       "the index {} is out of range: the axis has {} elements, numbered from 0.", index, size);
}

// Returns the axis.
int64_t CheckIndices(InferContext& ctx) {
  const int64_t axis = ctx.Axis();
  const Shape& x = ctx.In(0).shape;
  const Shape& indices = ctx.In(1).shape;
  const auto fits = [&](int64_t begin, int64_t end) {
    const auto part = std::span(indices).subspan(begin, end - begin);
    return NumElements(part) == 1 || std::equal(part.begin(), part.end(), x.begin() + begin);
  };
  LODRT_REQUIRE(indices.size() == x.size() && fits(0, axis) && fits(axis + 1, std::ssize(x)),
                "{} has the row shape {} and {} has {}. They may differ only on axis {}.",
                ctx.Describe(0), FormatShape(x), ctx.Describe(1), FormatShape(indices), axis);
  return axis;
}

void InferTake(InferContext& ctx) {
  const int64_t axis = CheckIndices(ctx);
  Shape shape = ctx.In(0).shape;
  shape[axis] = ctx.In(1).shape[axis];
  ctx.Output(ctx.In(0).dtype, shape);
}

void InferAdd(InferContext& ctx) {
  const int64_t axis = CheckIndices(ctx);
  Shape shape = ctx.In(0).shape;
  LODRT_REQUIRE(shape[axis] == ctx.In(1).shape[axis], "{} and {} need one size on axis {}.",
                ctx.Describe(0), ctx.Describe(1), axis);
  shape[axis] = ctx.op().Int("size");
  ctx.Output(ctx.In(0).dtype, shape);
}

// `whole` is the shape that the indices point into. Kernel: either of take_kernels.h, on T.
template <template <typename> class Kernel, typename T>
RowKernel MakeKernel(const KernelSpec& spec, const Shape& whole) {
  const AxisView view(whole, spec.op.Int("axis"));
  const AxisView indices(spec.In(1).shape, spec.op.Int("axis"));
  const kernels::Positions layout{
      .ids = {nullptr, spec.In(1).dtype},
      .row_stride = 0,
      .outer_stride = indices.outer == 1 ? 0 : indices.size * indices.inner,
      .each_inner = indices.inner != 1,
      .outer = view.outer,
      .count = indices.size,
      .size = view.size,
      .inner = view.inner,
      .faults = spec.device.Sink(spec.op, RaiseBadIndex)};
  const int64_t width = AxisView(spec.Out().shape, spec.op.Int("axis")).size * view.inner;
  return [layout, width](const RowArgs& args) {
    Kernel<T> kernel{args.out[0].Row<T>(0), args.in[0].Row<T>(0), args.in[0].stride, layout};
    kernel.at.ids.data = args.in[1].data;
    kernel.at.row_stride = args.in[1].stride;
    ForRows(args.context, {args.rows * layout.outer, width, 16}, kernel);
  };
}

RowKernel MakeTake(const KernelSpec& spec) {
  return VisitDType(spec.Out().dtype, [&]<typename T>() {
    return MakeKernel<kernels::TakeAlongAxis, T>(spec, spec.In(0).shape);
  });
}

RowKernel MakeAdd(const KernelSpec& spec) {
  return VisitFloat(spec.Out().dtype, [&]<typename T>() {
    return MakeKernel<kernels::AddAlongAxis, T>(spec, spec.Out().shape);
  });
}

void TakeGradient(const GradContext& g) {
  const int64_t axis = g.op().Int("axis");
  g.Add(0, [&] {
    return Grad(g).Apply("add_along_axis", {In(g, 1)},
                         {{"axis", axis}, {"size", g.InputType(0).shape[axis]}});
  });
}

void AddGradient(const GradContext& g) {
  const int64_t axis = g.op().Int("axis");
  g.Add(0, [&] { return Grad(g).Apply("take_along_axis", {In(g, 1)}, {{"axis", axis}}); });
}

const auto kTake = DefineOp("take_along_axis")
                       .Moves()
                       .RowWise()
                       .Input("x")
                       .Input("indices", kIntegers)
                       .Attr("axis", AttrKind::kInt)
                       .Infer(InferTake)
                       .Gradient(TakeGradient)
                       .RowKernel(MakeTake);

const auto kAdd = DefineOp("add_along_axis")
                      .RowWise()
                      .Input("x", kFloats)
                      .Input("indices", kIntegers)
                      .Attr("axis", AttrKind::kInt)
                      .Attr("size", AttrKind::kInt)
                      .Infer(InferAdd)
                      .Gradient(AddGradient)
                      .RowKernel(MakeAdd);

}  // namespace
}  // namespace lodrt
