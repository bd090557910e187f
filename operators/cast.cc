// cast: x in another dtype. A float becomes an integer by dropping its fraction; one out of range
// gives the nearest integer there is, and NaN gives 0.

#include <cmath>
#include <limits>

#include "framework/op_registry.h"
#include "operators/expr.h"
#include "operators/primitives/map_rows.h"

namespace lodrt {
namespace {

template <typename To, typename From>
To Convert(From value) {
  if constexpr (std::is_same_v<To, uint8_t> || std::is_same_v<From, uint8_t>) {
    return value != 0 ? 1 : 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

RowKernel MakeKernel(const KernelSpec& spec) {
  const int64_t width = spec.Out().width();
  return VisitDType(spec.In(0).dtype, [&]<typename From>() {
    return VisitDType(spec.Out().dtype, [&]<typename To>() {
      return MapRows(width, [width](const RowArgs& args, int64_t row) {
        const From* in = args.in[0].Row<From>(row);
        std::transform(in, in + width, args.out[0].Row<To>(row), Convert<To, From>);
      });
    });
  });
}

void Infer(InferContext& ctx) { ctx.Output(ParseDType(ctx.op().String("dtype")), ctx.In(0).shape); }

void Gradient(const GradContext& g) {
  const std::string dtype(DTypeName(g.InputType(0).dtype));
  g.Add(0, [&] { return Grad(g).Apply("cast", {}, {{"dtype", dtype}}); });
}

const auto kCast = DefineOp("cast")
                       .RowWise()
                       .Input("x")
                       .Attr("dtype", AttrKind::kString)
                       .Infer(Infer)
                       .Gradient(Gradient)
                       .RowKernel(MakeKernel);

}  // namespace
}  // namespace lodrt
