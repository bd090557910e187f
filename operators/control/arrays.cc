// Tensor arrays, which are values: a write gives a new array.
//   tensor_array: an empty one, for elements of the given type.
//   array_write:  the array with x at `index`, or with x appended if there is none.
//   array_read:   the element at `index`.
//   array_length: the number of elements.
// A negative index counts from the end.

#include "operators/control/scalars.h"

namespace lodrt {
namespace {

const TensorArray& ArrayOf(const KernelArgs& args) { return std::get<TensorArray>(args.Get(0)); }

// `spare` is the number of places past the end that it may name.
int64_t ReadIndex(const KernelArgs& args, size_t i, int64_t spare) {
  const int64_t index = ReadScalar(args, i);
  const int64_t size = ArrayOf(args).size();
  if (index < -size || index >= size + spare) {
    Fail(ErrorKind::kIndex, "the index is {}, but \"{}\" has {} elements.{}", index,
         args.InputName(0), size, spare > 0 ? " An array grows by one element at a time." : "");
  }
  return index < 0 ? index + size : index;
}

void InferCreate(InferContext& ctx) {
  const int64_t depth = ctx.op().Int("depth");
  LODRT_REQUIRE(depth >= kRowless && depth <= kMaxLoDDepth, "{} is no number of LoD levels.",
                depth);
  ctx.Output({ParseDType(ctx.op().String("dtype")), ctx.op().Ints("shape"), static_cast<int>(depth),
              VarKind::kArray});
}

void InferWrite(InferContext& ctx) {
  if (ctx.In(1) != ctx.In(0).Element()) {
    Fail(ErrorKind::kType, "{} is {}, but {} is {}. Make the array like its elements.",
         ctx.Describe(0), ctx.In(0).ToString(), ctx.Describe(1), ctx.In(1).ToString());
  }
  if (ctx.num_inputs() > 2) RequireScalar(ctx, 2);
  ctx.Output(ctx.In(0));
}

// A rowless x is copied, since it may be state that an update will change.
void Write(const KernelArgs& args) {
  const int64_t index = args.op.inputs.size() > 2 ? ReadIndex(args, 2, 1) : ArrayOf(args).size();
  const LoDTensor& x = args.In(1);
  args.Set(ArrayOf(args).With(index, x.has_rows() ? x : args.context.device.Clone(x)));
}

void InferRead(InferContext& ctx) {
  RequireScalar(ctx, 1);
  ctx.Output(ctx.In(0).Element());
}

const auto kCreate = DefineOp("tensor_array")
                         .Attr("dtype", AttrKind::kString)
                         .Attr("shape", AttrKind::kInts)
                         .Attr("depth", AttrKind::kInt)
                         .Infer(InferCreate)
                         .Kernel([](const KernelArgs& args) { args.Set(TensorArray()); });

const auto kWrite = DefineOp("array_write")
                        .Moves({0, 1})
                        .Input("array", kArrayOnly)
                        .Input("x")
                        .Input("index", kIndex | kOptional)
                        .Infer(InferWrite)
                        .Kernel(Write);

const auto kRead =
    DefineOp("array_read")
        .Moves()
        .Input("array", kArrayOnly)
        .Input("index", kIndex)
        .Infer(InferRead)
        .Kernel([](const KernelArgs& args) { args.Set(ArrayOf(args)[ReadIndex(args, 1, 0)]); });

const auto kLength =
    DefineOp("array_length")
        .Input("array", kArrayOnly)
        .Infer([](InferContext& ctx) { ctx.Output({DType::kInt64}); })
        .Kernel([](const KernelArgs& args) { SetScalar(args, ArrayOf(args).size()); });

}  // namespace
}  // namespace lodrt
