// The operators of primitives/elementwise_table.h. Row shapes broadcast as in NumPy, and a rowless
// input applies to every row.

#include "framework/op_registry.h"
#include "operators/primitives/broadcast.h"
#include "operators/primitives/elementwise_table.h"
#include "operators/primitives/map_rows.h"
#include "operators/primitives/scalar_math.h"

namespace lodrt {
namespace {

template <template <typename> typename Function, unsigned kAccepts>
RowKernel MakeKernel(const KernelSpec& spec) {
  const size_t last = spec.op.inputs.size() - 1;
  const Broadcast layout(spec.Out().shape, {spec.In(0).shape, spec.In(last).shape});
  const auto make = [&]<typename T>() {
    return MapRows(8 * spec.Out().width(), [layout, last](const RowArgs& args, int64_t row) {
      T* out = args.out[0].Row<T>(row);
      for (int64_t run = 0; run < layout.runs(); ++run) {
        const T* a = args.in[0].Row<T>(row) + layout.Start(0, run);
        const T* b = args.in[last].Row<T>(row) + layout.Start(1, run);
        for (int64_t i = 0; i < layout.run_length();
             ++i, a += layout.Step(0), b += layout.Step(1)) {
          *out++ = Function<T>::Apply(*a, *b);
        }
      }
    });
  };
  if constexpr (kAccepts == kFloats) {
    return VisitFloat(spec.Out().dtype, make);
  } else {
    return VisitNumber(spec.Out().dtype, make);
  }
}

void Infer(InferContext& ctx) {
  ctx.Output(ctx.In(0).dtype, BroadcastShapes(ctx.In(0).shape, ctx.In(ctx.num_inputs() - 1).shape));
}

DefineOp Define(const char* type, int inputs, unsigned accepts, RowKernelFactory kernel) {
  DefineOp op =
      DefineOp(type).RowWise().Input("x", accepts).Infer(Infer).RowKernel(std::move(kernel));
  return inputs == 1 ? op : op.Input("y", accepts | kSameDType);
}

#define LODRT_DEFINE_ELEMENTWISE(name, inputs, accepts, formula)                           \
  template <typename T>                                                                    \
  struct Function_##name {                                                                 \
    static T Apply(T a, [[maybe_unused]] T b) {                                            \
      using namespace scalar_math;                                                         \
      [[maybe_unused]] constexpr auto K = [](int value) { return static_cast<T>(value); }; \
      return formula;                                                                      \
    }                                                                                      \
  };                                                                                       \
  const auto kOp_##name = Define(#name, inputs, accepts, MakeKernel<Function_##name, accepts>);
LODRT_ELEMENTWISE_FUNCTIONS(LODRT_DEFINE_ELEMENTWISE)
#undef LODRT_DEFINE_ELEMENTWISE

}  // namespace
}  // namespace lodrt
