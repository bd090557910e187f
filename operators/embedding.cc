// embedding:       the row of the table that each id names.
// sparse_rows:     its gradient. From pairs of ids and rows, the sum of the rows for each id.
// sparse_to_dense: that gradient in the table's whole shape.

#include <algorithm>

#include "framework/autodiff.h"
#include "framework/op_registry.h"
#include "operators/primitives/checked_id.h"
#include "operators/primitives/map_rows.h"

namespace lodrt {
namespace {

Shape RowShape(const Shape& table) { return {table.begin() + 1, table.end()}; }

Shape LookedUpShape(const Shape& table, Shape ids) {
  ids.insert(ids.end(), table.begin() + 1, table.end());
  return ids;
}

int64_t CheckedRow(int64_t id, int64_t size) {
  return CheckedId(id, size, "id", "rows in the table");
}

void InferLookup(InferContext& ctx) {
  LODRT_REQUIRE(!ctx.In(0).shape.empty(), "{} is one number, not a table.", ctx.Describe(0));
  ctx.Output(ctx.In(0).dtype, LookedUpShape(ctx.In(0).shape, ctx.In(1).shape));
}

RowKernel MakeLookup(const KernelSpec& spec) {
  const AxisView table(spec.In(0).shape, 0);
  const int64_t count = spec.In(1).width();
  return VisitFloat(spec.Out().dtype, [&]<typename T>() {
    return VisitInteger(spec.In(1).dtype, [&]<typename Id>() {
      return MapRows(spec.Out().width(), [table, count](const RowArgs& args, int64_t row) {
        T* out = args.out[0].Row<T>(row);
        for (const Id id : std::span(args.in[1].Row<Id>(row), count)) {
          out = std::copy_n(args.in[0].Row<T>(0) + CheckedRow(id, table.size) * table.inner,
                            table.inner, out);
        }
      });
    });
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

void SumRowsById(const KernelArgs& args) {
  const VarType& type = args.program.Type(args.op.outputs[0]);
  const int64_t width = AxisView(type.shape, 0).inner;
  const int64_t row_bytes = width * SizeOf(type.dtype);
  using Term = std::pair<int64_t, const std::byte*>;
  std::vector<Term> terms;
  for (size_t i = 0; i < args.op.inputs.size(); i += 2) {
    const LoDTensor& ids = args.In(i);
    LODRT_REQUIRE(ids.rows() == args.In(i + 1).rows(), "the ids and their rows differ in number.");
    VisitInteger(ids.dtype(), [&]<typename Id>() {
      for (int64_t k = 0; k < ids.size(); ++k) {
        terms.emplace_back(CheckedRow(ids.data<Id>()[k], type.shape[0]),
                           args.In(i + 1).data() + k * row_bytes);
      }
    });
  }
  // Stable, so that the terms of an id are always added in the same order.
  std::ranges::stable_sort(terms, {}, &Term::first);
  const auto starts_id = [&](size_t k) { return k == 0 || terms[k].first != terms[k - 1].first; };
  int64_t distinct = 0;
  for (size_t k = 0; k < terms.size(); ++k) distinct += starts_id(k) ? 1 : 0;

  SparseRows sum{Cpu().Empty(DType::kInt64, {}, distinct),
                 Cpu().Zeros(type.dtype, RowShape(type.shape), distinct)};
  int64_t row = -1;
  for (size_t k = 0; k < terms.size(); ++k) {
    if (starts_id(k)) sum.ids.data<int64_t>()[++row] = terms[k].first;
    Cpu().Accumulate(sum.rows.data() + row * row_bytes, terms[k].second, type.dtype, width);
  }
  args.Set(std::move(sum));
}

void InferDense(InferContext& ctx) {
  LODRT_REQUIRE(ctx.In(0).kind == VarKind::kSparseRows, "{} is dense already.", ctx.Describe(0));
  ctx.Output(ctx.In(0).dtype, ctx.In(0).shape);
}

void ToDense(const KernelArgs& args) {
  const auto& [ids, rows] = std::get<SparseRows>(args.Get(0));
  const LoDTensor& out = args.Allocate(kRowless);
  Cpu().Zero(out.data(), out.bytes());
  Cpu().Scatter(out.data(), rows.data(), std::span(ids.data<int64_t>(), ids.rows()),
                rows.row_bytes());
}

const auto kEmbedding =
    DefineOp("embedding")
        .RowWise()
        .Input("table", kFloats | kRowlessOnly)
        .Input("ids", kIntegers)
        .Infer(InferLookup)
        .Gradient([](const GradContext& g) { g.AddRows(0, g.Input(1), g.Grad()); })
        .RowKernel(MakeLookup);

const auto kSparse = DefineOp("sparse_rows")
                         .Input("ids_and_rows", kRepeated)
                         .Attr("shape", AttrKind::kInts)
                         .Infer(InferSparse)
                         .Kernel(SumRowsById);

const auto kToDense =
    DefineOp("sparse_to_dense").Input("x", kOrSparse).Infer(InferDense).Kernel(ToDense);

}  // namespace
}  // namespace lodrt
