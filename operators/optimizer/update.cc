// The operators that change state.
//   assign: state = value.
//   sgd:    parameter -= rate * scale * gradient.
//   adam:   Kingma and Ba, 2015, on scale * gradient. `step` counts from 1.
//   group:  nothing; fetching it runs the updates that it joins.
// With a sparse gradient, only its rows of the parameter and of the moments change.

#include "framework/op_registry.h"
#include "operators/optimizer/update_kernels.h"
#include "operators/primitives/launch.h"

namespace lodrt {
namespace {

template <typename T>
kernels::GradientRows<T> GradientOf(const KernelArgs& args, size_t i) {
  const auto* sparse = std::get_if<SparseRows>(&args.Get(i));
  const LoDTensor& values = sparse != nullptr ? sparse->rows : args.In(i);
  return {values.data<T>(), sparse != nullptr ? sparse->ids.data<int64_t>() : nullptr,
          values.rows(), values.width()};
}

void Sgd(const KernelArgs& args) {
  VisitFloat(args.In(0).dtype(), [&]<typename T>() {
    const auto gradient = GradientOf<T>(args, 1);
    ForRows(args.context, {gradient.rows, gradient.width, 8},
            kernels::Sgd<T>{args.In(0).data<T>(), gradient, args.In(2).data<double>(),
                            args.In(3).data<double>()});
  });
}

void Adam(const KernelArgs& args) {
  VisitFloat(args.In(0).dtype(), [&]<typename T>() {
    const auto gradient = GradientOf<T>(args, 3);
    ForRows(args.context, {gradient.rows, gradient.width, 32},
            kernels::Adam<T>{args.In(0).data<T>(), args.In(1).data<T>(), args.In(2).data<T>(),
                             gradient, args.In(4).data<double>(), args.In(5).data<double>(),
                             args.In(6).data<double>(), args.op.Float("beta1"),
                             args.op.Float("beta2"), args.op.Float("epsilon")});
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

void InferAdam(InferContext& ctx) {
  for (const char* name : {"beta1", "beta2"}) {
    const double beta = ctx.op().Float(name);
    LODRT_REQUIRE(beta >= 0 && beta < 1, "{} is {}, but must be at least 0 and below 1.", name,
                  beta);
  }
  LODRT_REQUIRE(ctx.op().Float("epsilon") > 0, "epsilon is {}, but must be positive.",
                ctx.op().Float("epsilon"));
  InferUpdate(ctx, 4);
}

const auto kAssign = DefineOp("assign")
                         .Update()
                         .Input("state", kUpdatedState)
                         .Input("value")
                         .Infer([](InferContext& ctx) { InferUpdate(ctx, 2); })
                         .Kernel(Assign);

const auto kSgd = DefineOp("sgd")
                      .Update()
                      .Input("parameter", kUpdatedState | kFloats)
                      .Input("gradient", kOrSparse)
                      .Input("rate")
                      .Input("scale")
                      .Infer([](InferContext& ctx) { InferUpdate(ctx, 2); })
                      .Kernel(Sgd);

const auto kAdam = DefineOp("adam")
                       .Update()
                       .Input("parameter", kUpdatedState | kFloats)
                       .Input("moment1", kUpdatedState)
                       .Input("moment2", kUpdatedState)
                       .Input("gradient", kOrSparse)
                       .Input("rate")
                       .Input("scale")
                       .Input("step")
                       .Attr("beta1", AttrKind::kFloat)
                       .Attr("beta2", AttrKind::kFloat)
                       .Attr("epsilon", AttrKind::kFloat)
                       .Infer(InferAdam)
                       .Kernel(Adam);

const auto kGroup = DefineOp("group")
                        .Update()
                        .Input("updates", kUpdateOnly | kRepeated)
                        .Infer([](InferContext& ctx) { ctx.Output({.kind = VarKind::kUpdate}); })
                        .Kernel([](const KernelArgs&) {});

}  // namespace
}  // namespace lodrt
