// Reductions along one axis of a row.
//   reduce_sum, reduce_max: keep the axis, with size 1.
//   argmax:                 drops it. The first of equal values wins, and NaN beats a number.

#include <cmath>
#include <limits>

#include "framework/op_registry.h"
#include "operators/expr.h"
#include "operators/primitives/map_rows.h"
#include "operators/primitives/scalar_math.h"

namespace lodrt {
namespace {

// `reduce(first, count, stride)` gives one element of the output.
template <typename Reduce>
RowKernel MakeKernel(const KernelSpec& spec, Reduce reduce) {
  const AxisView view(spec.In(0).shape, spec.op.Int("axis"));
  return VisitNumber(spec.In(0).dtype, [&]<typename T>() {
    return MapRows(4 * spec.In(0).width(), [view, reduce](const RowArgs& args, int64_t row) {
      const T* in = args.in[0].Row<T>(row);
      auto* out = args.out[0].Row<decltype(reduce(in, 0, 0))>(row);
      for (int64_t outer = 0; outer < view.outer; ++outer, in += view.size * view.inner) {
        for (int64_t i = 0; i < view.inner; ++i) *out++ = reduce(in + i, view.size, view.inner);
      }
    });
  });
}

constexpr auto kSum = []<typename T>(const T* in, int64_t count, int64_t stride) {
  std::conditional_t<std::is_integral_v<T>, T, double> sum = 0;
  for (int64_t i = 0; i < count; ++i) sum = scalar_math::Add(sum, in[i * stride]);
  return static_cast<T>(sum);
};

constexpr auto kMax = []<typename T>(const T* in, int64_t count, int64_t stride) {
  return in[scalar_math::ArgMax(in, count, stride) * stride];
};

constexpr auto kArgMax = [](const auto* in, int64_t count, int64_t stride) {
  return scalar_math::ArgMax(in, count, stride);
};

int64_t NonEmptyAxis(InferContext& ctx) {
  const int64_t axis = ctx.Axis();
  LODRT_REQUIRE(ctx.In(0).shape[axis] > 0, "axis {} of {} is empty, so it has no largest element.",
                axis, ctx.Describe(0));
  return axis;
}

void KeepAxis(InferContext& ctx, int64_t axis) {
  Shape shape = ctx.In(0).shape;
  shape[axis] = 1;
  ctx.Output(ctx.In(0).dtype, shape);
}

void InferArgMax(InferContext& ctx) {
  Shape shape = ctx.In(0).shape;
  shape.erase(shape.begin() + NonEmptyAxis(ctx));
  ctx.Output(DType::kInt64, shape);
}

void SumGradient(const GradContext& g) {
  g.Add(0, [&] { return Grad(g).Apply("broadcast_to", {}, {{"shape", g.InputType(0).shape}}); });
}

// Equal maxima share the gradient.
void MaxGradient(const GradContext& g) {
  g.Add(0, [&] {
    const Expr is_max = Grad(g).Constant(1) - (Out(g) - In(g)).Apply("sign");
    return is_max * (Grad(g) / is_max.Sum(g.op().Int("axis")));
  });
}

DefineOp Reduction(const char* type, auto reduce) {
  return DefineOp(type)
      .RowWise()
      .Input("x", kNumbers)
      .Attr("axis", AttrKind::kInt)
      .RowKernel([reduce](const KernelSpec& spec) { return MakeKernel(spec, reduce); });
}

const auto kReduceSum = Reduction("reduce_sum", kSum)
                            .Infer([](InferContext& ctx) { KeepAxis(ctx, ctx.Axis()); })
                            .Gradient(SumGradient);

const auto kReduceMax = Reduction("reduce_max", kMax)
                            .Infer([](InferContext& ctx) { KeepAxis(ctx, NonEmptyAxis(ctx)); })
                            .Gradient(MaxGradient);

const auto kArgMaxOp = Reduction("argmax", kArgMax).Infer(InferArgMax);

}  // namespace
}  // namespace lodrt
