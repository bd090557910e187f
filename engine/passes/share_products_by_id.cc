// Rows that come from an embedding repeat whenever their ids do. This pass has a product around
// such rows, or around their gradient, run once for each distinct id.
//   embedding(table, ids) @ W  ->  linear_by_id(ids, embedding(table, ids), W)

#include <algorithm>

#include "engine/passes/product_rewriter.h"

namespace lodrt {
namespace {

class ShareProductsById final : public ProductRewriter {
 public:
  using ProductRewriter::ProductRewriter;

 private:
  bool Visit(const Op& op, Builder& builder) override {
    const bool linear = op.Is("packed_linear");
    if (!linear && !op.Is("outer_sum")) return false;
    const VarType& x = old().Type(op.inputs[0]);
    if (x.dtype != DType::kFloat32 || x.shape.size() != 1 || !x.has_rows()) return false;
    return linear ? ShareLinear(op, builder) : ShareOuterSum(op, builder);
  }

  Var KeyBeside(const Op& op, Var key, Builder& builder) const {
    return IdsBeside(op, key, builder, [&](Var ids) {
      return this->ids().IsPosition(key) ? builder.Emit("batch_positions", {ids}) : ids;
    });
  }

  bool ShareLinear(const Op& op, Builder& builder) {
    const Var out = op.outputs[0];
    const bool keyed = ids().KeyOf(out) != kNoVar &&
                       (op.inputs.size() == 2 || !old().Type(op.inputs[2]).has_rows());
    if (!keyed && op.inputs.size() > 2) return false;
    const Var rows = keyed ? KeyBeside(op, ids().KeyOf(out), builder)
                           : IdsBeside(op, ids().SummedBy(out), builder);
    if (rows == kNoVar) return false;
    Vars inputs = Map(op.inputs);
    inputs.insert(inputs.begin(), rows);
    Bind(out, builder.Emit(keyed ? "linear_by_id" : "summed_linear_by_id", inputs, op.attrs));
    return true;
  }

  bool ShareOuterSum(const Op& op, Builder& builder) {
    const Vars parts = Parts(op.inputs[0]);
    const auto keyed =
        std::ranges::find_if(parts, [&](Var var) { return ids().KeyOf(var) != kNoVar; });
    const auto has_rows = [&](Var var) { return old().Type(var).has_rows(); };
    if (keyed == parts.end() || !std::ranges::all_of(parts, has_rows)) return false;
    const Var key = ids().KeyOf(*keyed);
    Vars inputs = {KeyBeside(op, key, builder), Map(op.inputs[1])};
    if (inputs[0] == kNoVar) return false;
    const auto has_key = [&](Var var) { return ids().KeyOf(var) == key; };
    std::vector<int64_t> by_id;
    for (const Vars& run : Runs(parts, has_key)) {
      inputs.push_back(Concat(builder, Map(run)));
      by_id.push_back(has_key(run[0]) ? 1 : 0);
    }
    Bind(op.outputs[0], builder.Emit("outer_sum_by_id", inputs, {{"by_id", by_id}}));
    return true;
  }
};

const bool kRegistered =
    RegisterPass(PassId::kShareProductsById, [](Graph& graph, const Device& device) {
      if (device.kind() == DeviceKind::kCpu) graph = ShareProductsById(graph).Run();
    });

}  // namespace
}  // namespace lodrt
