// embedding:       the row of the table that each id names.
// sparse_rows:     its gradient. From pairs of ids and rows, the sum of the rows for each id.
// sparse_to_dense: that gradient in the table's whole shape.

#include <algorithm>

#include "framework/autodiff/autodiff.h"
#include "framework/ir/op_registry.h"
#include "operators/indexing/embedding_kernels.h"
#include "operators/primitives/grouping.h"
#include "operators/primitives/segmented_reduce.h"

namespace lodrt {
namespace {

Shape RowShape(const Shape& table) { return {table.begin() + 1, table.end()}; }

Shape LookedUpShape(const Shape& table, Shape ids) {
  ids.insert(ids.end(), table.begin() + 1, table.end());
  return ids;
}

void InferLookup(InferContext& ctx) {
  LODRT_REQUIRE(!ctx.In(0).shape.empty(), "{} is one number, not a table.", ctx.Describe(0));
  ctx.Output(ctx.In(0).dtype, LookedUpShape(ctx.In(0).shape, ctx.In(1).shape));
}

RowKernel MakeLookup(const KernelSpec& spec) {
  const AxisView table(spec.In(0).shape, 0);
  const int64_t count = spec.In(1).width();
  const FaultSink faults = spec.device.Sink(spec.op, RaiseBadId);
  return VisitFloat(spec.Out().dtype, [&]<typename T>() -> RowKernel {
    return [table, count, faults, dtype = spec.In(1).dtype](const RowArgs& args) {
      ForRows(args.context, {args.rows * count, std::max<int64_t>(table.inner, 1)},
              kernels::Lookup<T>{args.out[0].Row<T>(0),
                                 args.in[0].Row<T>(0),
                                 {args.in[1].data, dtype},
                                 table.size,
                                 table.inner,
                                 faults});
    };
  });
}

void InferSparse(InferContext& ctx) {
  const Shape& shape = ctx.op().Ints("shape");
  LODRT_REQUIRE(!shape.empty() && ctx.num_inputs() % 2 == 0,
                "it takes a table's shape, and pairs.");
  for (size_t i = 0; i < ctx.num_inputs(); i += 2) {
    const VarType& ids = ctx.In(i);
    const VarType rows{ctx.In(1).dtype, LookedUpShape(shape, ids.shape), ids.depth};
    LODRT_REQUIRE(IsInteger(ids.dtype) && IsFloat(rows.dtype) && ctx.In(i + 1) == rows,
                  "{} does not hold a row of the table for each of {}.", ctx.Describe(i + 1),
                  ctx.Describe(i));
  }
  ctx.Output({ctx.In(1).dtype, shape, kRowless, VarKind::kSparseRows});
}

// The rows of all pairs, end to end.
Buffer JoinedRows(const KernelArgs& args) {
  if (args.op.inputs.size() == 2) return args.In(1).buffer();
  int64_t bytes = 0;
  for (size_t i = 1; i < args.op.inputs.size(); i += 2) bytes += args.In(i).bytes();
  Buffer joined = args.context.device.pool().Allocate(bytes);
  std::byte* next = joined.get();
  for (size_t i = 1; i < args.op.inputs.size(); next += args.In(i).bytes(), i += 2) {
    args.context.device.Copy(next, args.In(i).data(), args.In(i).bytes());
  }
  return joined;
}

// The number of distinct ids decides the result's size, so they are grouped on the host.
void SumRowsById(const KernelArgs& args) {
  const Device& device = args.context.device;
  const VarType& type = args.program.Type(args.op.outputs[0]);
  Indices ids;
  for (size_t i = 0; i < args.op.inputs.size(); i += 2) {
    LODRT_REQUIRE(args.In(i).rows() == args.In(i + 1).rows(),
                  "the ids and their rows differ in number.");
    std::ranges::copy(IdsOnHost(device, args.In(i)), std::back_inserter(ids));
  }
  const Grouping groups(ids);
  for (const int64_t id : groups.distinct) {
    if (id >= 0 && id < type.shape[0]) continue;
    RaiseDeviceFault(device);  // The lookup met it first, and can name the user's line.
    RaiseBadId(id, type.shape[0]);
  }

  const int64_t count = std::ssize(groups.distinct);
  const LoDTensor distinct(DType::kInt64, {}, count, {}, Borrow(groups.distinct.data()));
  SparseRows sum{device.Own(device.FromHost(distinct)),
                 device.Empty(type.dtype, RowShape(type.shape), count)};
  const Buffer rows = JoinedRows(args);
  const DeviceIndex order(device, groups.order);
  const int64_t width = sum.rows.width();
  VisitFloat(type.dtype, [&]<typename T>() {
    SegmentedReduce(args.context, groups.offsets, width,
                    kernels::SumById<T>{sum.rows.data<T>(), reinterpret_cast<const T*>(rows.get()),
                                        order.data(), width});
  });
  args.Set(std::move(sum));
}

void InferDense(InferContext& ctx) {
  LODRT_REQUIRE(ctx.In(0).kind == VarKind::kSparseRows, "{} is dense already.", ctx.Describe(0));
  ctx.Output(ctx.In(0).dtype, ctx.In(0).shape);
}

void ToDense(const KernelArgs& args) {
  const auto& [ids, rows] = std::get<SparseRows>(args.Get(0));
  const LoDTensor& out = args.Allocate(kRowless);
  const int64_t bytes = rows.row_bytes();
  args.context.device.Zero(out.data(), out.bytes());
  MoveRows(args.context, out.data(), {bytes, ids.data<int64_t>()}, rows.data(), {bytes}, ids.rows(),
           bytes);
}

const auto kEmbedding =
    DefineOp("embedding")
        .RowWise()
        .Recomputed()
        .Input("table", kFloats | kRowlessOnly)
        .Input("ids", kIntegers)
        .Infer(InferLookup)
        .Gradient([](const GradContext& g) { g.AddRows(0, g.Input(1), g.Grad()); })
        .RowKernel(MakeLookup);

const auto kSparse = DefineOp("sparse_rows")
                         .Input("ids_and_rows", kRepeated)
                         .Attr("shape", AttrKind::kInts)
                         .MixesSamples([](const Op&) { return true; })
                         .SkipsSampleCheck()
                         .Infer(InferSparse)
                         .Kernel(SumRowsById);

const auto kToDense =
    DefineOp("sparse_to_dense").Input("x", kOrSparse).Infer(InferDense).Kernel(ToDense);

}  // namespace
}  // namespace lodrt
