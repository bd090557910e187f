// sequence_reshape: the elements of each innermost sequence, cut into rows of another shape.
//   [[(a b) (c d)] [] [(e f)]] to shape () -> [[a b c d] [] [e f]]

#include "framework/ir/op_registry.h"
#include "framework/ir/time_dependence.h"
#include "framework/runtime/kernel.h"
#include "operators/expr.h"

namespace lodrt {
namespace {

void Infer(InferContext& ctx) {
  ResolveLevel(-1, ctx.In(0).depth, ctx.Describe(0));
  const VarType out = ctx.In(0).WithShape(ctx.op().Ints("shape"));
  ctx.Output(out);
  LODRT_REQUIRE(out.width() > 0 && ctx.In(0).width() > 0, "rows of no elements cannot be counted.");
}

void Reshape(const KernelArgs& args) {
  const LoDTensor& x = args.In(0);
  const VarType& type = args.program.Type(args.op.outputs[0]);
  const int64_t width = type.width();
  const int level = x.depth() - 1;
  Offsets offsets = x.lod()[level];
  for (size_t i = 1; i < offsets.size(); ++i) {
    const int64_t elements = offsets[i] * x.width() - offsets[i - 1] * width;
    LODRT_REQUIRE(elements % width == 0,
                  "sequence {} of \"{}\" has {} elements, which do not fill rows of {}. Choose a "
                  "width that divides every sequence.",
                  i - 1, args.InputName(0), elements, width);
    offsets[i] = offsets[i - 1] + elements / width;
  }
  const int64_t rows = offsets.back();
  args.Set(LoDTensor(type.dtype, type.shape, rows, x.lod().Outer(level).With(std::move(offsets)),
                     x.buffer()));
}

void Gradient(const GradContext& g) {
  g.Add(0, [&] {
    return Grad(g).Apply("sequence_reshape", {}, {{"shape", g.InputType(0).shape}});
  });
}

const auto kReshape = DefineOp("sequence_reshape")
                          .Moves()
                          .Recomputed()
                          .Input("x")
                          .Attr("shape", AttrKind::kInts)
                          .Infer(Infer)
                          .Gradient(Gradient)
                          .Kernel(Reshape);

TimeDependence AlongTime(const Program& program, const Op& op) {
  using Kind = TimeDependence::Kind;
  return program.Type(op.inputs[0]).depth == 1 ? Kind::kRecut : Kind::kNone;
}

const bool kAlongTime = DefineTimeDependence("sequence_reshape", AlongTime);

}  // namespace
}  // namespace lodrt
