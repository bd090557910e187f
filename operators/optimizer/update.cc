// The operators that change state.
//   assign: state = value.
//   sgd:    parameter -= rate * scale * gradient.
//   adam:   Kingma and Ba, 2015, on scale * gradient. `step` counts from 1.
//   group:  nothing; fetching it runs the updates that it joins.
// With a sparse gradient, only its rows of the parameter and of the moments change.

#include <cmath>

#include "framework/op_registry.h"

namespace lodrt {
namespace {

double Scalar(const KernelArgs& args, size_t i) { return *args.In(i).data<double>(); }

// Calls update(first, gradient, count) on every run of the parameter's elements that has one.
template <typename T>
void ForEachRun(const KernelArgs& args, size_t gradient, const auto& update) {
  constexpr int64_t kElementCost = 16;
  if (const auto* sparse = std::get_if<SparseRows>(&args.Get(gradient))) {
    const int64_t width = sparse->rows.width();
    args.context.ParallelFor(sparse->ids.rows(), kElementCost * width,
                             [&](int64_t begin, int64_t end) {
                               for (int64_t i = begin; i < end; ++i) {
                                 update(sparse->ids.data<int64_t>()[i] * width,
                                        sparse->rows.data<T>() + i * width, width);
                               }
                             });
    return;
  }
  const LoDTensor& dense = args.In(gradient);
  args.context.ParallelFor(dense.size(), kElementCost, [&](int64_t begin, int64_t end) {
    update(begin, dense.data<T>() + begin, end - begin);
  });
}

void Sgd(const KernelArgs& args) {
  VisitFloat(args.In(0).dtype(), [&]<typename T>() {
    const auto factor = static_cast<T>(Scalar(args, 2) * Scalar(args, 3));
    ForEachRun<T>(args, 1, [&args, factor](int64_t first, const T* gradient, int64_t count) {
      T* parameter = args.In(0).data<T>() + first;
      for (int64_t i = 0; i < count; ++i) parameter[i] -= factor * gradient[i];
    });
  });
}

template <typename T>
struct AdamStep {
  T scale, beta1, beta2, take1, take2, epsilon, rate, unbias2;

  void Apply(T* __restrict parameter, T* __restrict mean, T* __restrict square, const T* gradient,
             int64_t count) const {
    for (int64_t i = 0; i < count; ++i) {
      const T g = scale * gradient[i];
      mean[i] = beta1 * mean[i] + take1 * g;
      square[i] = beta2 * square[i] + take2 * g * g;
      parameter[i] -= rate * mean[i] / (std::sqrt(square[i] * unbias2) + epsilon);
    }
  }
};

void Adam(const KernelArgs& args) {
  const double beta1 = args.op.Float("beta1");
  const double beta2 = args.op.Float("beta2");
  const double step = Scalar(args, 6);
  VisitFloat(args.In(0).dtype(), [&]<typename T>() {
    const AdamStep<T> adam{
        .scale = static_cast<T>(Scalar(args, 5)),
        .beta1 = static_cast<T>(beta1),
        .beta2 = static_cast<T>(beta2),
        .take1 = static_cast<T>(1 - beta1),
        .take2 = static_cast<T>(1 - beta2),
        .epsilon = static_cast<T>(args.op.Float("epsilon")),
        .rate = static_cast<T>(Scalar(args, 4) / (1 - std::pow(beta1, step))),
        .unbias2 = static_cast<T>(1 / (1 - std::pow(beta2, step))),
    };
    ForEachRun<T>(args, 3, [&](int64_t first, const T* gradient, int64_t count) {
      adam.Apply(args.In(0).data<T>() + first, args.In(1).data<T>() + first,
                 args.In(2).data<T>() + first, gradient, count);
    });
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
