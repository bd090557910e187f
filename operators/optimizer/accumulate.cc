// Accumulates a table's sparse gradient over several runs. `held` has the table's shape, and `used`
// marks its rows that some run has added to. `due` is not 0 in the last of the runs.
//   add_held_rows: held + weight * gradient, on the gradient's rows and, if due, the used ones too.
//   hold_rows:     stores that total or, if due, clears its rows.
// So a run costs only its own rows, and the last one a look at the marks as well.

#include <algorithm>

#include "framework/ir/op_registry.h"
#include "operators/optimizer/accumulate_kernels.h"
#include "operators/primitives/launch.h"
#include "operators/primitives/move.h"

namespace lodrt {
namespace {

void CheckOperands(const InferContext& ctx) {
  const VarType& rows = ctx.In(2);
  LODRT_REQUIRE(rows.kind == VarKind::kSparseRows &&
                    ctx.In(0) == (VarType{rows.dtype, rows.shape}) &&
                    ctx.In(1) == (VarType{DType::kBool, {rows.shape[0]}}) &&
                    ctx.In(3) == VarType{DType::kFloat64},
                "it takes a table, a bool for each of its rows, a sparse gradient of it, and a "
                "float64.");
}

std::vector<int64_t> WithUsedRows(const std::vector<int64_t>& ids, const LoDTensor& used) {
  std::vector<int64_t> marked;
  const auto* marks = used.data<uint8_t>();
  for (int64_t id = 0, count = used.size(); id < count; ++id) {
    if (marks[id] != 0) marked.push_back(id);
  }
  std::vector<int64_t> all;
  std::ranges::set_union(ids, marked, std::back_inserter(all));
  return all;
}

// The number of rows decides the result's size, so they are chosen on the host.
void AddHeldRows(const KernelArgs& args) {
  const Device& device = args.context.device;
  const auto& gradient = std::get<SparseRows>(args.Get(2));
  const std::vector<int64_t> own = IdsOnHost(device, gradient.ids);
  const bool due = *device.ToHost(args.In(3)).data<double>() != 0;
  const std::vector<int64_t> ids = due ? WithUsedRows(own, device.ToHost(args.In(1))) : own;

  std::vector<int64_t> places(ids.size(), -1);
  for (size_t i = 0, next = 0; next < own.size(); ++i) {
    if (ids[i] == own[next]) places[i] = static_cast<int64_t>(next++);
  }
  const int64_t count = std::ssize(ids);
  const int64_t width = gradient.rows.width();
  SparseRows total{device.Own(device.FromHost({DType::kInt64, {}, count, {}, Borrow(ids.data())})),
                   device.Empty(gradient.rows.dtype(), gradient.rows.shape(), count)};
  const DeviceIndex on_device(device, places);
  VisitFloat(total.rows.dtype(), [&]<typename T>() {
    ForRows(
        args.context, {count, width},
        kernels::AddHeldRows<T>{total.rows.data<T>(), args.In(0).data<T>(), gradient.rows.data<T>(),
                                total.ids.data<int64_t>(), on_device.data(), width,
                                static_cast<T>(args.op.Float("weight"))});
  });
  args.Set(std::move(total));
}

void HoldRows(const KernelArgs& args) {
  const auto& total = std::get<SparseRows>(args.Get(2));
  VisitFloat(total.rows.dtype(), [&]<typename T>() {
    ForRows(args.context, {total.rows.rows(), total.rows.width()},
            kernels::HoldRows<T>{args.In(0).data<T>(), args.In(1).data<uint8_t>(),
                                 total.rows.data<T>(), total.ids.data<int64_t>(),
                                 total.rows.width(), args.In(3).data<double>()});
  });
}

void InferTotal(InferContext& ctx) {
  CheckOperands(ctx);
  ctx.Output(ctx.In(2));
}

void InferHold(InferContext& ctx) {
  CheckOperands(ctx);
  ctx.Output({.kind = VarKind::kUpdate});
}

const auto kAddHeldRows = DefineOp("add_held_rows")
                              .Input("held")
                              .Input("used")
                              .Input("gradient", kOrSparse)
                              .Input("due")
                              .Attr("weight", AttrKind::kFloat)
                              .Infer(InferTotal)
                              .Kernel(AddHeldRows);

const auto kHoldRows = DefineOp("hold_rows")
                           .Update()
                           .Input("held", kUpdatedState)
                           .Input("used", kUpdatedState)
                           .Input("total", kOrSparse)
                           .Input("due")
                           .Infer(InferHold)
                           .Kernel(HoldRows);

}  // namespace
}  // namespace lodrt
