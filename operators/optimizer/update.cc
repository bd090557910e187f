// The operators that change state. Below, g is scale * gradient.
//   assign:   state = value.
//   sgd:      parameter -= rate * g.
//   momentum: velocity = momentum * velocity + g, and parameter -= rate * velocity or, with
//             nesterov, rate * (momentum * velocity + g).
//   adagrad:  squares += g * g, and parameter -= rate * g / (sqrt(squares) + epsilon).
//   adam:     Kingma and Ba, 2015, on g. `step` counts from 1.
//   adamw:    the same, after parameter *= 1 - rate * weight_decay.
//   group:    nothing; fetching it runs the updates that it joins.
// With a sparse gradient, only its rows of the parameter and of the other state change. With a
// last input `due` that is 0, nothing does.

#include "framework/ir/op_registry.h"
#include "operators/optimizer/update_kernels.h"
#include "operators/primitives/launch.h"

namespace lodrt {
namespace {

template <typename T>
kernels::GradientRows<T> GradientOf(const KernelArgs& args, size_t i) {
  const auto* sparse = std::get_if<SparseRows>(&args.Get(i));
  const LoDTensor& values = sparse != nullptr ? sparse->rows : args.In(i);
  const size_t due = args.op.def->inputs.size() - 1;
  return {values.data<T>(), sparse != nullptr ? sparse->ids.data<int64_t>() : nullptr,
          values.rows(), values.width(),
          due < args.op.inputs.size() ? args.In(due).data<double>() : nullptr};
}

void Sgd(const KernelArgs& args) {
  VisitFloat(args.In(0).dtype(), [&]<typename T>() {
    const auto gradient = GradientOf<T>(args, 1);
    ForRows(args.context, {gradient.rows, gradient.width, 4},
            kernels::Sgd<T>{args.In(0).data<T>(), gradient, args.In(2).data<double>(),
                            args.In(3).data<double>()});
  });
}

void Momentum(const KernelArgs& args) {
  VisitFloat(args.In(0).dtype(), [&]<typename T>() {
    const auto gradient = GradientOf<T>(args, 2);
    ForRows(args.context, {gradient.rows, gradient.width, 6},
            kernels::Momentum<T>{args.In(0).data<T>(), args.In(1).data<T>(), gradient,
                                 args.In(3).data<double>(), args.In(4).data<double>(),
                                 static_cast<T>(args.op.Float("momentum")),
                                 args.op.Int("nesterov") != 0});
  });
}

void Adagrad(const KernelArgs& args) {
  VisitFloat(args.In(0).dtype(), [&]<typename T>() {
    const auto gradient = GradientOf<T>(args, 2);
    ForRows(args.context, {gradient.rows, gradient.width, 8},
            kernels::Adagrad<T>{args.In(0).data<T>(), args.In(1).data<T>(), gradient,
                                args.In(3).data<double>(), args.In(4).data<double>(),
                                args.op.Float("epsilon")});
  });
}

void Adam(const KernelArgs& args) {
  const double decay = args.op.attrs.contains("weight_decay") ? args.op.Float("weight_decay") : 0;
  VisitFloat(args.In(0).dtype(), [&]<typename T>() {
    const auto gradient = GradientOf<T>(args, 3);
    ForRows(args.context, {gradient.rows, gradient.width, 8},
            kernels::Adam<T>{args.In(0).data<T>(), args.In(1).data<T>(), args.In(2).data<T>(),
                             gradient, args.In(4).data<double>(), args.In(5).data<double>(),
                             args.In(6).data<double>(), args.op.Float("beta1"),
                             args.op.Float("beta2"), args.op.Float("epsilon"), decay});
  });
}

void Assign(const KernelArgs& args) {
  args.context.device.Copy(args.In(0).data(), args.In(1).data(), args.In(0).bytes());
}

// The first `tensors` inputs have the state's type, and the rest are float64 scalars.
void InferUpdate(InferContext& ctx, size_t tensors) {
  for (size_t i = 1; i < ctx.num_inputs(); ++i) {
    const VarType wanted = i < tensors ? ctx.In(0) : VarType{DType::kFloat64};
    LODRT_REQUIRE(ctx.In(i).WithDepth(ctx.In(i).depth) == wanted, "{} is {}, but must be a {}.",
                  ctx.Describe(i), ctx.In(i).ToString(), wanted.ToString());
  }
  ctx.Output({.kind = VarKind::kUpdate});
}

void RequireFraction(const InferContext& ctx, const char* name) {
  const double value = ctx.op().Float(name);
  LODRT_REQUIRE(value >= 0 && value < 1, "{} is {}, but must be at least 0 and below 1.", name,
                value);
}

void RequireEpsilon(const InferContext& ctx) {
  LODRT_REQUIRE(ctx.op().Float("epsilon") > 0, "epsilon is {}, but must be positive.",
                ctx.op().Float("epsilon"));
}

void InferMomentum(InferContext& ctx) {
  RequireFraction(ctx, "momentum");
  InferUpdate(ctx, 3);
}

void InferAdagrad(InferContext& ctx) {
  RequireEpsilon(ctx);
  InferUpdate(ctx, 3);
}

void InferAdam(InferContext& ctx) {
  RequireFraction(ctx, "beta1");
  RequireFraction(ctx, "beta2");
  RequireEpsilon(ctx);
  InferUpdate(ctx, 4);
}

// The inputs that every rule starts with. `kept` names its state beside the parameter.
DefineOp DefineRule(const std::string& type, const std::vector<std::string>& kept) {
  DefineOp rule(type);
  rule.Update().Input("parameter", kUpdatedState | kFloats);
  for (const std::string& name : kept) rule.Input(name, kUpdatedState);
  return rule.Input("gradient", kOrSparse).Input("rate").Input("scale");
}

DefineOp DefineAdam(const std::string& type) {
  return DefineRule(type, {"moment1", "moment2"})
      .Input("step")
      .Input("due", kOptional)
      .Attr("beta1", AttrKind::kFloat)
      .Attr("beta2", AttrKind::kFloat)
      .Attr("epsilon", AttrKind::kFloat)
      .Infer(InferAdam)
      .Kernel(Adam);
}

const auto kAssign = DefineOp("assign")
                         .Update()
                         .Input("state", kUpdatedState)
                         .Input("value")
                         .Infer([](InferContext& ctx) { InferUpdate(ctx, 2); })
                         .Kernel(Assign);

const auto kSgd = DefineRule("sgd", {})
                      .Input("due", kOptional)
                      .Infer([](InferContext& ctx) { InferUpdate(ctx, 2); })
                      .Kernel(Sgd);

const auto kMomentum = DefineRule("momentum", {"velocity"})
                           .Input("due", kOptional)
                           .Attr("momentum", AttrKind::kFloat)
                           .Attr("nesterov", AttrKind::kInt)
                           .Infer(InferMomentum)
                           .Kernel(Momentum);

const auto kAdagrad = DefineRule("adagrad", {"squares"})
                          .Input("due", kOptional)
                          .Attr("epsilon", AttrKind::kFloat)
                          .Infer(InferAdagrad)
                          .Kernel(Adagrad);

const auto kAdam = DefineAdam("adam");
const auto kAdamW = DefineAdam("adamw").Attr("weight_decay", AttrKind::kFloat);

const auto kGroup = DefineOp("group")
                        .Update()
                        .Input("updates", kUpdateOnly | kRepeated)
                        .SkipsSampleCheck()
                        .Infer([](InferContext& ctx) { ctx.Output({.kind = VarKind::kUpdate}); })
                        .Kernel([](const KernelArgs&) {});

}  // namespace
}  // namespace lodrt
