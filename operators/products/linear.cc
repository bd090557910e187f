// linear:    x[..., k] times the rowless weights[k, n], or [n, k] with `transpose`, plus an addend.
// outer_sum: the sum of the outer products of x[..., k] and y[..., n], as a rowless [k, n]. It is
//            the gradient of the weights.

#include <algorithm>

#include "framework/ir/op_registry.h"
#include "operators/expr.h"
#include "operators/primitives/running_total.h"
#include "operators/products/plain_product.h"
#include "operators/products/product_shape.h"

namespace lodrt {
namespace {

void InferLinear(InferContext& ctx) {
  const Shape& weights = ctx.In(1).shape;
  const bool transpose = ctx.op().Int("transpose") != 0;
  Shape shape = ctx.In(0).shape;
  LODRT_REQUIRE(
      !shape.empty() && weights.size() == 2 && shape.back() == weights[transpose ? 1 : 0],
      "{} has the row shape {}, which does not fit {} of shape {}. The last axis of x must "
      "be as long as the {} axis of the matrix.",
      ctx.Describe(0), FormatShape(shape), ctx.Describe(1), FormatShape(weights),
      transpose ? "second" : "first");
  shape.back() = weights[transpose ? 0 : 1];
  LODRT_REQUIRE(ctx.num_inputs() == 2 ||
                    (shape.size() == 1 && ctx.In(2).shape == shape && ctx.In(0).has_rows()),
                "an addend needs rows of one axis, as wide as the product.");
  ctx.SetAttr("transpose", int64_t{transpose});
  ctx.Output(ctx.In(0).dtype, shape);
}

RowKernel MakeLinear(const KernelSpec& spec) {
  const ProductShape shape(spec.In(0), spec.Out());
  const bool transpose = spec.op.Int("transpose") != 0;
  return VisitFloat(spec.Out().dtype, [&]<typename T>() -> RowKernel {
    return [shape, transpose](const RowArgs& args) {
      args.context.ParallelFor(args.rows, shape.row_cost(), [&](int64_t begin, int64_t end) {
        const int64_t m = (end - begin) * shape.per_row;
        std::fill_n(args.out[0].Row<T>(begin), m * shape.n, 0);
        for (int64_t row = begin; args.in.size() > 2 && row < end; ++row) {
          std::copy_n(args.in[2].Row<T>(row), shape.n, args.out[0].Row<T>(row));
        }
        AddPlainProduct(args.out[0].Row<T>(begin), args.in[0].Row<T>(begin), args.in[1].Row<T>(0),
                        m, shape.k, shape.n, transpose);
      });
    };
  });
}

Expr Linear(const Expr& x, Var weights, bool transpose) {
  return x.Apply("linear", {weights}, {{"transpose", int64_t{transpose}}});
}

void LinearGradient(const GradContext& g) {
  const bool transpose = g.op().Int("transpose") != 0;
  g.Add(0, [&] { return Linear(Grad(g), In(g, 1), !transpose); });
  g.Add(1, [&] {
    return transpose ? Grad(g).Apply("outer_sum", {In(g)}) : In(g).Apply("outer_sum", {Grad(g)});
  });
  if (g.op().inputs.size() > 2) g.Add(2, [&] { return Grad(g); });
}

void InferOuterSum(InferContext& ctx) {
  const Shape& x = ctx.In(0).shape;
  const Shape& y = ctx.In(1).shape;
  LODRT_REQUIRE(!x.empty() && x.size() == y.size() &&
                    std::equal(x.begin(), x.end() - 1, y.begin()) &&
                    ctx.In(0).depth == ctx.In(1).depth,
                "{} and {} may differ only on their last axis.", ctx.Describe(0), ctx.Describe(1));
  ctx.Output(ctx.In(0).dtype, {x.back(), y.back()});
}

RowKernel MakeBlockSum(const KernelSpec& spec, ProductShape shape) {
  if (spec.settings.optimize && HasTunedProduct(spec.Out().dtype)) {
    return [shape, add = ProductKernelsFor(spec.settings.simd).add_outer_sum](const RowArgs& args) {
      const int64_t m = args.rows * shape.per_row;
      shape.ForColumns(args.context, m, [&](int64_t first, int64_t count) {
        add({args.out[0].Row<float>(0) + first, args.in[0].Row<float>(0),
             args.in[1].Row<float>(0) + first, m, shape.k, count, shape.n});
      });
    };
  }
  return VisitFloat(spec.Out().dtype, [&]<typename T>() -> RowKernel {
    return [shape](const RowArgs& args) {
      AddPlainOuterSum(args.out[0].Row<T>(0), args.in[0].Row<T>(0), args.in[1].Row<T>(0),
                       args.rows * shape.per_row, shape.k, shape.n);
    };
  });
}

RowKernel MakeOuterSum(const KernelSpec& spec) {
  const ProductShape shape(spec.In(0), spec.In(1));
  return SumInBlocks(spec, shape.per_row, MakeBlockSum(spec, shape));
}

void OuterSumGradient(const GradContext& g) {
  g.Add(0, [&] { return Linear(In(g, 1), Grad(g), true); });
  g.Add(1, [&] { return Linear(In(g, 0), Grad(g), false); });
}

const auto kLinear = DefineOp("linear")
                         .Product({ProductKind::Form::kLinear})
                         .Input("x", kFloats)
                         .Input("weights", kSameDType | kRowlessOnly)
                         .Input("addend", kSameDType | kOptional)
                         .Attr("transpose", AttrKind::kInt)
                         .Infer(InferLinear)
                         .Gradient(LinearGradient)
                         .RowCost([](const KernelSpec& spec) {
                           return ProductShape(spec.In(0), spec.Out()).row_cost();
                         })
                         .RowKernelOn(DeviceKind::kCpu, MakeLinear);

const auto kOuterSum = DefineOp("outer_sum")
                           .Product({ProductKind::Form::kOuterSum})
                           .Input("x", kFloats)
                           .Input("y", kSameDType)
                           .Infer(InferOuterSum)
                           .Gradient(OuterSumGradient)
                           .RowCost([](const KernelSpec& spec) {
                             return ProductShape(spec.In(0), spec.In(1)).row_cost();
                           })
                           .RowKernelOn(DeviceKind::kCpu, MakeOuterSum);

}  // namespace
}  // namespace lodrt
