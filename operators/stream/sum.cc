// stream_sum: the sum of the rows of each sample, over this chunk and all before it, and then its
// next partial sums. It adds in the order of sequence_pool on the CPU, and so gives the same bits.

#include "framework/ir/op_registry.h"
#include "framework/ir/time_dependence.h"
#include "operators/primitives/segmented_reduce.h"
#include "operators/stream/sum_kernels.h"

namespace lodrt {
namespace {

static_assert(kernels::StreamSum<float>::kPiece == PieceRows(DeviceKind::kCpu) &&
              kernels::StreamSum<float>::kLevels == kStreamSumLevels);

void Infer(InferContext& ctx) {
  const VarType& x = ctx.In(0);
  const VarType partials{x.dtype, {kStreamSumLevels, x.width()}, 0};
  LODRT_REQUIRE(
      x.depth == 1 && ctx.In(1) == partials && ctx.In(2) == (VarType{DType::kInt64, {}, 0}),
      "it takes a sequence for each sample, its partial sums as {}, and its count.",
      partials.ToString());
  ctx.Output(x.WithDepth(0));
  ctx.Output(partials);
}

void Sum(const KernelArgs& args) {
  const LoDTensor& x = args.In(0);
  const int64_t samples = x.NumEntries(0);
  const DeviceIndex offsets(args.context.device, x.lod()[0]);
  VisitNumber(x.dtype(), [&]<typename T>() {
    ForRows(args.context, {samples, x.width(), 8 + 8 * x.rows() / (samples + 1)},
            kernels::StreamSum<T>{args.Allocate(samples).data<T>(),
                                  args.Allocate(samples, {}, 1).data<T>(), x.data<T>(),
                                  args.In(1).data<T>(), args.In(2).data<int64_t>(), offsets.data(),
                                  x.width()});
  });
}

const auto kSum = DefineOp("stream_sum")
                      .Input("x", kNumbers)
                      .Input("partials")
                      .Input("count")
                      .Infer(Infer)
                      .Kernel(Sum);

}  // namespace
}  // namespace lodrt
