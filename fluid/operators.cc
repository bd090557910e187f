// What Fluid does to a batch as a whole, and our own operators do not.
//   fluid_rows:        the first axis of a rowless x, as rows.
//   fluid_whole:       its inverse, for exactly `rows` rows.
//   fluid_row_count:   the number of rows of x, as a rowless [1].
//   fluid_pad:         each innermost sequence, filled up to the length that `lengths` gives it.
//   fluid_array_write: as array_write, but it may leave a gap, which holds x too.

#include "operators/control/scalars.h"
#include "operators/expr.h"
#include "operators/sequence/arrangement.h"

namespace lodrt::fluid {
namespace {

constexpr int64_t kMaxGap = int64_t{1} << 16;
constexpr int64_t kMaxPadding = int64_t{1} << 20;

bool Always(const Op& /*op*/) { return true; }

// Both copy, since a rowless x may be state that an update will change.
void CopyAs(const KernelArgs& args, int64_t rows) {
  args.context.device.Copy(args.Allocate(rows).data(), args.In(0).data(), args.In(0).bytes());
}

void InferRows(InferContext& ctx) {
  const Shape& shape = ctx.In(0).shape;
  LODRT_REQUIRE(!shape.empty(), "{} has no axis.", ctx.Describe(0));
  ctx.Output({ctx.In(0).dtype, {shape.begin() + 1, shape.end()}, 0});
}

void InferWhole(InferContext& ctx) {
  LODRT_REQUIRE(ctx.In(0).depth == 0, "{} has a LoD.", ctx.Describe(0));
  Shape shape = ctx.In(0).shape;
  shape.insert(shape.begin(), ctx.op().Int("rows"));
  ctx.Output({ctx.In(0).dtype, shape});
}

void Whole(const KernelArgs& args) {
  LODRT_REQUIRE(args.In(0).rows() == args.op.Int("rows"),
                "\"{}\" has {} rows, but the program is written for exactly {}.", args.InputName(0),
                args.In(0).rows(), args.op.Int("rows"));
  CopyAs(args, kRowless);
}

void CountRows(const KernelArgs& args) {
  LoDTensor count = LoDTensor::OnHost(DType::kInt64, {1}, kRowless);
  *count.data<int64_t>() = args.In(0).rows();
  args.Set(args.context.device.FromHost(std::move(count)));
}

VarType InferPad(const Operands& in) {
  LODRT_REQUIRE(in[0].depth > 0, "{} has no LoD.", in.Describe(0));
  in.Require(1, in[0].shape, in[0].depth - 1, "one row for each sequence");
  in.RequireNumbers(2, in[0].depth - 1, "one length for each sequence");
  return in[0];
}

Arrangement ArrangePad(const KernelArgs& args) {
  const int level = args.In(0).depth() - 1;
  SequenceWriter writer(args, SharedLevels(args, level), 0);
  const Offsets& rows = args.In(0).lod()[level];
  const std::vector<int64_t> lengths = IdsOnHost(args.context.device, args.In(2));
  for (int64_t i = 0; i < std::ssize(lengths); ++i) {
    const int64_t own = rows[i + 1] - rows[i];
    LODRT_REQUIRE(lengths[i] >= own && lengths[i] - own <= kMaxPadding,
                  "sequence {} of \"{}\" has {} rows, and cannot be padded to {}.", i,
                  args.InputName(0), own, lengths[i]);
    writer.Take(0, rows[i], rows[i + 1]);
    for (int64_t n = own; n < lengths[i]; ++n) writer.Take(1, i, i + 1);
    writer.EndSequence();
  }
  return writer.Finish();
}

void InferWrite(InferContext& ctx) {
  LODRT_REQUIRE(ctx.In(1) == ctx.In(0).Element(),
                "{} is {}, but {} is {}. All elements need one type.", ctx.Describe(0),
                ctx.In(0).ToString(), ctx.Describe(1), ctx.In(1).ToString());
  RequireScalar(ctx, 2);
  ctx.Output(ctx.In(0));
}

void Write(const KernelArgs& args) {
  TensorArray array = std::get<TensorArray>(args.Get(0));
  const int64_t index = ReadScalar(args, 2);
  if (index < 0 || index > array.size() + kMaxGap) {
    Fail(ErrorKind::kIndex, "the index is {}, but the array has {} elements.", index, array.size());
  }
  const LoDTensor x = args.In(1).has_rows() ? args.In(1) : args.context.device.Clone(args.In(1));
  for (int64_t at = std::min(index, array.size()); at <= index; ++at) array = array.With(at, x);
  args.Set(array);
}

const auto kRows = DefineOp("fluid_rows")
                       .Input("x", kRowlessOnly)
                       .MixesSamples(Always)
                       .Infer(InferRows)
                       .Gradient([](const GradContext& g) {
                         const Attrs rows = {{"rows", g.InputType(0).shape[0]}};
                         g.Add(0, [&] { return Grad(g).Apply("fluid_whole", {}, rows); });
                       })
                       .Kernel([](const KernelArgs& args) { CopyAs(args, args.In(0).shape()[0]); });

const auto kWhole = DefineOp("fluid_whole")
                        .Input("x", kRowsOnly)
                        .Attr("rows", AttrKind::kInt)
                        .Infer(InferWhole)
                        .Gradient([](const GradContext& g) {
                          g.Add(0, [&] { return Grad(g).Apply("fluid_rows"); });
                        })
                        .Kernel(Whole);

const auto kRowCount = DefineOp("fluid_row_count")
                           .Input("x", kRowsOnly)
                           .Infer([](InferContext& ctx) {
                             ctx.Output({DType::kInt64, {1}});
                           })
                           .Kernel(CountRows);

const auto kPad =
    DefineRearrangement({.type = "fluid_pad",
                         .inputs = {{"x", kRowsOnly}, {"fill", kSameDType}, {"lengths", kIntegers}},
                         .attrs = {},
                         .infer = InferPad,
                         .arrange = ArrangePad});

const auto kWrite = DefineOp("fluid_array_write")
                        .Input("array", kArrayOnly)
                        .Input("x")
                        .Input("index", kIndex)
                        .Infer(InferWrite)
                        .Kernel(Write);

}  // namespace
}  // namespace lodrt::fluid
