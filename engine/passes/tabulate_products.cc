// At inference, the pass that multiplies a small table as a whole, rather than each row looked up.
//   embedding(table, ids) @ W + b  ->  embedding(table @ W + b, ids)
// The new table depends on weights alone, so the executor computes it once and keeps it.

#include <algorithm>
#include <set>

#include "engine/passes/passes.h"
#include "engine/passes/product_rewriter.h"

namespace lodrt {
namespace {

// A larger table would slow the first run, and its rows would no longer be in a cache.
constexpr int64_t kMaxElements = int64_t{1} << 19;

class ProductTabulator final : public ProductRewriter {
 public:
  explicit ProductTabulator(const Graph& graph) : ProductRewriter(graph) {
    for (const StateSpec& state : old().states) kept_.insert(state.var);
    for (const auto& op : old().ops) {
      if (std::ranges::all_of(op->inputs, [&](Var var) { return kept_.contains(var); }))
        kept_.insert(op->outputs.begin(), op->outputs.end());
    }
  }

 private:
  bool Visit(const Op& op, Builder& builder) override {
    const std::optional<Product> product = AsLinear(op);
    if (!product) return false;
    const Op* lookup = ProducedBy(ids().Outside(product->x), "embedding");
    if (lookup == nullptr || !kept_.contains(lookup->inputs[0]) || !kept_.contains(product->y))
      return false;
    const Shape& table = old().Type(lookup->inputs[0]).shape;
    const int64_t width = old().Type(product->out).width();
    if (table.size() != 2 || width == 0 || table[0] > kMaxElements / width) return false;
    const Var rows = IdsBeside(op, lookup->inputs[1], builder);
    if (rows == kNoVar) return false;

    Var products =
        EmitLinear(builder, Map(lookup->inputs[0]), Map(product->y), product->transposed);
    Var addend = product->has_addend() ? Map(product->addend) : kNoVar;
    if (addend != kNoVar && !builder.Type(addend).has_rows() && kept_.contains(product->addend))
      products = Add(builder, std::exchange(addend, kNoVar), products);
    Bind(product->out, Add(builder, addend, builder.Emit("embedding", {products, rows})));
    return true;
  }

  // What depends on weights alone. Any other table would be multiplied at each run or turn.
  std::set<Var> kept_;
};

}  // namespace

void TabulateProducts(Graph& graph) { graph = ProductTabulator(graph).Run(); }

}  // namespace lodrt
