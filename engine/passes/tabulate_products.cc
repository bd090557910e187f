// At inference, the pass that multiplies a small table as a whole, rather than each row looked up.
//   embedding(table, ids) @ W + b  ->  embedding(table @ W + b, ids)
// The new table depends on weights alone, so the executor computes it once and keeps it.

#include <algorithm>
#include <set>

#include "engine/passes/product_rewriter.h"
#include "framework/ir/prune.h"

namespace lodrt {
namespace {

// A larger table would slow the first run, and its rows would no longer be in a cache.
constexpr int64_t kMaxElements = int64_t{1} << 19;

class TabulateProducts final : public ProductRewriter {
 public:
  explicit TabulateProducts(const Graph& graph) : ProductRewriter(graph) {
    for (const StateSpec& state : old().states) kept_.insert(state.var);
    for (const auto& op : old().ops) {
      if (std::ranges::all_of(op->inputs, [&](Var var) { return kept_.contains(var); }))
        kept_.insert(op->outputs.begin(), op->outputs.end());
    }
  }

 private:
  bool Visit(const Op& op, Builder& builder) override {
    if (!IsProduct(op)) return false;
    const Op* lookup = ProducedBy(ids().Outside(op.inputs[0]), "embedding");
    if (lookup == nullptr || !kept_.contains(lookup->inputs[0]) || !kept_.contains(op.inputs[1]))
      return false;
    const Shape& table = old().Type(lookup->inputs[0]).shape;
    const int64_t width = old().Type(op.outputs[0]).width();
    if (table.size() != 2 || width == 0 || table[0] > kMaxElements / width) return false;
    const Var rows = IdsBeside(op, lookup->inputs[1], builder);
    if (rows == kNoVar) return false;

    Var products = builder.Emit("linear", {Map(lookup->inputs[0]), Map(op.inputs[1])}, op.attrs);
    Var addend = op.inputs.size() > 2 ? Map(op.inputs[2]) : kNoVar;
    if (addend != kNoVar && !builder.Type(addend).has_rows() && kept_.contains(op.inputs[2]))
      products = Add(builder, std::exchange(addend, kNoVar), products);
    Bind(op.outputs[0], Add(builder, addend, builder.Emit("embedding", {products, rows})));
    return true;
  }

  // What depends on weights alone. Any other table would be multiplied at each run or turn.
  std::set<Var> kept_;
};

const bool kRegistered = RegisterPass(PassId::kTabulateProducts, [](Graph& graph, const Device&) {
  if (!NeedsTraining(graph.program, graph.results)) graph = TabulateProducts(graph).Run();
});

}  // namespace
}  // namespace lodrt
