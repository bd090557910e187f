// Delayed scaling: a cast uses a scale that comes from the largest magnitudes of earlier updates.
//
// fp8_scale:  the state `scale` as it is. It holds the recipe, so that the program itself says
//             which update the scale needs. A saved model has the scale alone.
// fp8_update: history[0] = max(history[0], amax). Then, unless that or `due` is 0:
//               1. A is the history's largest entry or, with `most_recent`, history[0].
//               2. The history rotates towards index 0, and history[0] = 0.
//               3. If A is finite, scale = the largest value of `format` / A / 2 ** margin.

#include <cmath>

#include "framework/ir/op_registry.h"
#include "framework/tensor/fp8.h"
#include "operators/expr.h"
#include "operators/fp8/scaling_kernels.h"
#include "operators/primitives/launch.h"

namespace lodrt {
namespace {

// With more, even the largest value would be among the last few that E4M3 has.
constexpr int64_t kMaxMargin = 16;

void RequireType(const InferContext& ctx, size_t i, const VarType& wanted) {
  LODRT_REQUIRE(ctx.In(i) == wanted, "{} is {}, but must be a {}.", ctx.Describe(i),
                ctx.In(i).ToString(), wanted.ToString());
}

void CheckRecipe(const InferContext& ctx) {
  RequireType(ctx, 0, {DType::kFloat32});
  LODRT_REQUIRE(ctx.op().Int("history_length") > 0, "history_length is {}, but must be positive.",
                ctx.op().Int("history_length"));
  ParseFp8Format(ctx.op().String("format"));
  const int64_t margin = ctx.op().Int("margin");
  LODRT_REQUIRE(margin >= 0 && margin <= kMaxMargin, "margin is {}, but must be from 0 to {}.",
                margin, kMaxMargin);
}

void InferScale(InferContext& ctx) {
  CheckRecipe(ctx);
  ctx.Output(ctx.In(0));
}

void InferUpdate(InferContext& ctx) {
  CheckRecipe(ctx);
  RequireType(ctx, 1, {DType::kFloat32, {ctx.op().Int("history_length")}});
  RequireType(ctx, 2, {DType::kFloat32});
  if (ctx.num_inputs() > 3) RequireType(ctx, 3, {DType::kFloat64});
  ctx.Output({.kind = VarKind::kUpdate});
}

void Update(const KernelArgs& args) {
  const LoDTensor& history = args.In(1);
  ForRows(args.context, {.items = 1, .width = history.size(), .scratch_bytes = history.bytes()},
          kernels::Fp8Update{.scale = args.In(0).data<float>(),
                             .history = history.data<float>(),
                             .amax = args.In(2).data<float>(),
                             .due = args.op.inputs.size() > 3 ? args.In(3).data<double>() : nullptr,
                             .length = history.size(),
                             .largest = ParseFp8Format(args.op.String("format")).largest,
                             .headroom = std::ldexp(1.0F, static_cast<int>(args.op.Int("margin"))),
                             .most_recent = args.op.Int("most_recent") != 0});
}

DefineOp DefineRecipe(const char* type, unsigned state) {
  return DefineOp(type)
      .Input("scale", state)
      .Attr("format", AttrKind::kString)
      .Attr("history_length", AttrKind::kInt)
      .Attr("margin", AttrKind::kInt)
      .Attr("most_recent", AttrKind::kInt);
}

const auto kScale =
    DefineRecipe("fp8_scale", kRowlessOnly)
        .TrainingOnly()
        .Infer(InferScale)
        .Gradient([](const GradContext&) {})
        .Expand([](Builder&, const Op&, const Vars& inputs) { return Vars{inputs[0]}; });

const auto kUpdate = DefineRecipe("fp8_update", kUpdatedState)
                         .Update()
                         .Input("history", kUpdatedState)
                         .Input("amax")
                         .Input("due", kOptional)
                         .Infer(InferUpdate)
                         .Kernel(Update);

}  // namespace
}  // namespace lodrt
