// Operators that make, combine and use bools. Row shapes broadcast as in NumPy.
//   less, less_equal, greater, greater_equal, equal, not_equal: NaN is unequal to everything.
//   logical_and, logical_or, logical_xor, logical_not.
//   where: x where the condition holds, and y elsewhere. The other element is never computed with.
// Each stands for arithmetic on masks of 1 and 0, between casts. row_program/keep_masks.cc removes
// the casts that undo each other, and what is left fuses like any arithmetic.

#include "framework/ir/op_registry.h"
#include "operators/expr.h"

namespace lodrt {
namespace {

Expr As(const Expr& x, DType dtype) {
  if (x.type().dtype == dtype) return x;
  return x.Apply("cast", {}, {{"dtype", std::string(DTypeName(dtype))}});
}

Expr AsNumbers(Builder& builder, Var var) {
  const Expr x(builder, var);
  return x.type().dtype == DType::kBool ? As(x, DType::kFloat32) : x;
}

Expr Not(const Expr& mask) { return mask.Apply("is_equal", {mask.Constant(0)}); }

Shape CommonShape(const InferContext& ctx) {
  Shape shape;
  for (size_t i = 0; i < ctx.num_inputs(); ++i) shape = BroadcastShapes(shape, ctx.In(i).shape);
  return shape;
}

void RequireBools(const InferContext& ctx, size_t i) {
  if (ctx.In(i).dtype == DType::kBool) return;
  Fail(ErrorKind::kType, "{} is {}, but must hold bools. Compare it, as in x != 0.",
       ctx.Describe(i), ctx.In(i).ToString());
}

void InferComparison(InferContext& ctx) { ctx.Output(DType::kBool, CommonShape(ctx)); }

void InferLogical(InferContext& ctx) {
  for (size_t i = 0; i < ctx.num_inputs(); ++i) RequireBools(ctx, i);
  InferComparison(ctx);
}

// `on_masks` is the operator that gives the answer as numbers.
DefineOp Binary(const char* type, void (*infer)(InferContext&), const char* on_masks,
                bool swaps = false) {
  const auto expand = [on_masks, swaps](Builder& builder, const Op&, const Vars& inputs) -> Vars {
    const Expr x = AsNumbers(builder, inputs[0]);
    const Expr y = AsNumbers(builder, inputs[1]);
    return {As(swaps ? y.Apply(on_masks, {x}) : x.Apply(on_masks, {y}), DType::kBool)};
  };
  return DefineOp(type).RowWise().Input("x").Input("y", kSameDType).Infer(infer).Expand(expand);
}

const DefineOp kBinary[] = {
    Binary("less", InferComparison, "is_less"),
    Binary("less_equal", InferComparison, "is_less_equal"),
    Binary("greater", InferComparison, "is_less", /*swaps=*/true),
    Binary("greater_equal", InferComparison, "is_less_equal", /*swaps=*/true),
    Binary("equal", InferComparison, "is_equal"),
    Binary("not_equal", InferComparison, "is_not_equal"),
    Binary("logical_and", InferLogical, "mul"),
    Binary("logical_or", InferLogical, "add"),
    Binary("logical_xor", InferLogical, "is_not_equal"),
};

Vars ExpandNot(Builder& builder, const Op& /*op*/, const Vars& inputs) {
  return {As(Not(AsNumbers(builder, inputs[0])), DType::kBool)};
}

const auto kNot =
    DefineOp("logical_not").RowWise().Input("x").Infer(InferLogical).Expand(ExpandNot);

void InferWhere(InferContext& ctx) {
  RequireBools(ctx, 0);
  if (ctx.In(1).dtype != ctx.In(2).dtype) {
    Fail(ErrorKind::kType, "{} is {} and {} is {}. Cast one of them.", ctx.Describe(1),
         DTypeName(ctx.In(1).dtype), ctx.Describe(2), DTypeName(ctx.In(2).dtype));
  }
  ctx.Output(ctx.In(1).dtype, CommonShape(ctx));
}

Vars ExpandWhere(Builder& builder, const Op& /*op*/, const Vars& inputs) {
  const Expr x = AsNumbers(builder, inputs[1]);
  const Expr y = AsNumbers(builder, inputs[2]);
  const Expr mask = As(Expr(builder, inputs[0]), x.type().dtype);
  const Expr from_x = mask.Apply("where_true", {x});
  const Expr from_y = mask.Apply("where_false", {y});
  return {As(from_x + from_y, builder.Type(inputs[1]).dtype)};
}

void WhereGradient(const GradContext& g) {
  const auto mask = [&] { return As(In(g), g.OutputType(0).dtype); };
  g.Add(1, [&] { return mask().Apply("if_positive", {Grad(g)}); });
  g.Add(2, [&] { return Not(mask()).Apply("if_positive", {Grad(g)}); });
}

const auto kWhere = DefineOp("where")
                        .Moves({1, 2})
                        .RowWise()
                        .Input("condition")
                        .Input("x")
                        .Input("y")
                        .Infer(InferWhere)
                        .Expand(ExpandWhere)
                        .Gradient(WhereGradient);

}  // namespace
}  // namespace lodrt
