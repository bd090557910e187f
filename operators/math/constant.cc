// constant: a rowless tensor. `data` holds its elements, or one element that fills it.

#include <algorithm>

#include "framework/ir/op_registry.h"
#include "framework/runtime/kernel.h"

namespace lodrt {
namespace {

void Infer(InferContext& ctx) {
  const VarType type{ParseDType(ctx.op().String("dtype")), ctx.op().Ints("shape")};
  ctx.Output(type);
  const int64_t bytes = std::ssize(ctx.op().String("data"));
  LODRT_REQUIRE(bytes == SizeOf(type.dtype) || bytes == SizeOf(type.dtype) * type.width(),
                "{} bytes are neither one element nor all of a {}.", bytes, type.ToString());
}

void Fill(const KernelArgs& args) {
  const VarType& type = args.program.Type(args.op.outputs[0]);
  LoDTensor tensor = LoDTensor::OnHost(type.dtype, type.shape, kRowless);
  const std::string& data = args.op.String("data");
  for (int64_t at = 0; at < tensor.bytes(); at += std::ssize(data)) {
    std::ranges::copy(data, tensor.data<char>() + at);
  }
  args.Set(args.context.device.FromHost(std::move(tensor)));
}

const auto kConstant = DefineOp("constant")
                           .Attr("dtype", AttrKind::kString)
                           .Attr("shape", AttrKind::kInts)
                           .Attr("data", AttrKind::kString)
                           .Infer(Infer)
                           .Kernel(Fill);

}  // namespace
}  // namespace lodrt
