// matmul: in each row, the matrices a[..., m, k] times the matrices b[..., k, n]. Either may be
// stored transposed. It is for matrices that differ from row to row; weights go through `linear`.

#include <algorithm>

#include "framework/ir/op_registry.h"
#include "operators/expr.h"
#include "operators/primitives/launch.h"
#include "operators/products/matmul_kernels.h"

namespace lodrt {
namespace {

// The shape of an input after its transpose.
Shape Oriented(Shape shape, bool transposed) {
  if (transposed) std::swap(shape.back(), shape[shape.size() - 2]);
  return shape;
}

bool Transposed(const Op& op, size_t i) {
  return op.Int(i == 0 ? "transpose_a" : "transpose_b") != 0;
}

void Infer(InferContext& ctx) {
  const size_t rank = ctx.In(0).shape.size();
  LODRT_REQUIRE(rank >= 2 && ctx.In(1).shape.size() == rank,
                "{} and {} need equally many axes, at least two.", ctx.Describe(0),
                ctx.Describe(1));
  Shape a = Oriented(ctx.In(0).shape, Transposed(ctx.op(), 0));
  const Shape b = Oriented(ctx.In(1).shape, Transposed(ctx.op(), 1));
  LODRT_REQUIRE(std::equal(a.begin(), a.end() - 2, b.begin()) && a.back() == b[rank - 2],
                "matrices of the shapes {} and {} cannot be multiplied.", FormatShape(a),
                FormatShape(b));
  a.back() = b.back();
  ctx.Output(ctx.In(0).dtype, a);
}

RowKernel MakeKernel(const KernelSpec& spec) {
  const AxisView out(spec.Out().shape, std::ssize(spec.Out().shape) - 2);
  const int64_t k = Oriented(spec.In(0).shape, Transposed(spec.op, 0)).back();
  return VisitNumber(spec.Out().dtype, [&]<typename T>() -> RowKernel {
    return [out, k, flip_a = Transposed(spec.op, 0),
            flip_b = Transposed(spec.op, 1)](const RowArgs& args) {
      const auto matrices = [](const View& view, int64_t height, int64_t width, bool flip) {
        return typename kernels::Matmul<T>::Matrices{view.Row<T>(0), view.stride, height * width,
                                                     flip ? 1 : width, flip ? height : 1};
      };
      ForRows(args.context, {args.rows * out.outer * out.size, out.inner, 16 * (k + 1)},
              kernels::Matmul<T>{args.out[0].Row<T>(0), matrices(args.in[0], out.size, k, flip_a),
                                 matrices(args.in[1], k, out.inner, flip_b), out.outer, out.size, k,
                                 out.inner});
    };
  });
}

void Gradient(const GradContext& g) {
  const auto times = [](const Expr& a, bool flip_a, const Expr& b, bool flip_b) {
    return a.Apply("matmul", {b},
                   {{"transpose_a", int64_t{flip_a}}, {"transpose_b", int64_t{flip_b}}});
  };
  const bool flip_a = Transposed(g.op(), 0);
  const bool flip_b = Transposed(g.op(), 1);
  g.Add(0, [&] {
    return flip_a ? times(In(g, 1), flip_b, Grad(g), true)
                  : times(Grad(g), false, In(g, 1), !flip_b);
  });
  g.Add(1, [&] {
    return flip_b ? times(Grad(g), true, In(g, 0), flip_a)
                  : times(In(g, 0), !flip_a, Grad(g), false);
  });
}

const auto kMatmul = DefineOp("matmul")
                         .RowWise()
                         .Input("a", kNumbers)
                         .Input("b", kSameDType)
                         .Attr("transpose_a", AttrKind::kInt)
                         .Attr("transpose_b", AttrKind::kInt)
                         .Infer(Infer)
                         .Gradient(Gradient)
                         .RowKernel(MakeKernel);

}  // namespace
}  // namespace lodrt
