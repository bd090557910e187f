// sample: an id drawn from softmax(logits / temperature), along the last axis.
//
// Only the `top_k` likeliest classes can come up, and of those only the fewest that have the share
// `top_p` of their probability. Of equal classes, the lower id counts as likelier.
//
// The draw is a pure function of the row's logits, its seed and its position, which is any number
// of integers. So the operator is row-wise like any other, and knows nothing of the batch.

#include <bit>

#include "framework/ir/op_registry.h"
#include "operators/primitives/launch.h"
#include "operators/reduction/sample_kernels.h"

namespace lodrt {
namespace {

[[noreturn]] void RaiseNothingToDraw(int64_t is_nan, int64_t /*unused*/) {
  if (is_nan != 0) {
    Fail(ErrorKind::kValue,
         "a logit is NaN, so no id can be drawn. The flag check_nan_inf finds where it arose.");
  }
  Fail(ErrorKind::kValue,
       "all logits of a row are -inf, so no id can be drawn. Allow at least one.");
}

void Infer(InferContext& ctx) {
  constexpr int64_t kMaxClasses = kernels::Sample<float>::kMaxClasses;
  Shape shape = ctx.In(0).shape;
  LODRT_REQUIRE(
      !shape.empty() && shape.back() >= 1 && shape.back() <= kMaxClasses,
      "{} has the row shape {}, but its last axis needs a score for each class. There may "
      "be from 1 to {} classes.",
      ctx.Describe(0), FormatShape(shape), kMaxClasses);
  LODRT_REQUIRE(ctx.In(1).width() == 1, "{} has the row shape {}, but needs one integer in a row.",
                ctx.Describe(1), FormatShape(ctx.In(1).shape));
  const Op& op = ctx.op();
  LODRT_REQUIRE(op.Float("temperature") > 0 && op.Int("top_k") >= 1 && op.Float("top_p") > 0 &&
                    op.Float("top_p") <= 1,
                "temperature is {}, top_k is {} and top_p is {}. All must be above 0, and top_p at "
                "most 1.",
                op.Float("temperature"), op.Int("top_k"), op.Float("top_p"));
  shape.pop_back();
  ctx.Output(DType::kInt64, shape);
}

RowKernel MakeKernel(const KernelSpec& spec) {
  const int64_t classes = spec.In(0).shape.back();
  return VisitFloat(spec.In(0).dtype, [&]<typename T>() -> RowKernel {
    kernels::Sample<T> fixed{};
    fixed.seeds.dtype = spec.In(1).dtype;
    fixed.positions.dtype = spec.In(2).dtype;
    fixed.lists = spec.Out().width();
    fixed.classes = classes;
    fixed.position_size = spec.In(2).width();
    fixed.id_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(classes - 1)));
    fixed.temperature = spec.op.Float("temperature");
    fixed.top_p = spec.op.Float("top_p");
    fixed.top_k = spec.op.Int("top_k");
    fixed.faults = spec.device.Sink(spec.op, RaiseNothingToDraw);
    return [fixed](const RowArgs& args) {
      kernels::Sample<T> kernel = fixed;
      kernel.out = args.out[0].Row<int64_t>(0);
      kernel.logits = args.in[0].Row<T>(0);
      kernel.seeds.data = args.in[1].data;
      kernel.positions.data = args.in[2].data;
      kernel.logits_stride = args.in[0].stride;
      kernel.seed_stride = args.in[1].stride;
      kernel.position_stride = args.in[2].stride;
      ForRows(args.context, {args.rows * kernel.lists, kernel.classes, 256, kernel.scratch_bytes()},
              kernel);
    };
  });
}

const auto kSample = DefineOp("sample")
                         .RowWise()
                         .Input("logits", kFloats)
                         .Input("seed", kIntegers)
                         .Input("position", kIntegers)
                         .Attr("temperature", AttrKind::kFloat)
                         .Attr("top_k", AttrKind::kInt)
                         .Attr("top_p", AttrKind::kFloat)
                         .Infer(Infer)
                         .RowKernel(MakeKernel);

}  // namespace
}  // namespace lodrt
