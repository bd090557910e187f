// Cuts a product where only part of it has to run in the step.
//
// By rows of the weights: [x h] @ W becomes x @ W1 + h @ W2, so that x's half can be hoisted.
// By columns: split(g @ W) becomes g @ W1 and g @ W2, so that a part that no memory needs can be
// sunk, and a part that nothing needs is dropped. The gradient of the first form is the second.

#include <numeric>

#include "engine/passes/passes.h"
#include "engine/passes/product_rewriter.h"

namespace lodrt {
namespace {

class ProductSplitter final : public ProductRewriter {
 public:
  using ProductRewriter::ProductRewriter;

 private:
  bool Visit(const Op& op, Builder& builder) override {
    const std::optional<Product> product = AsLinear(op);
    if (product && !product->has_addend() && builder.in_step()) return SplitRows(*product, builder);
    return op.Is("split") && SplitColumns(op, builder);
  }

  bool SplitRows(const Product& product, Builder& builder) {
    const std::vector<Vars> runs = Runs(Parts(product.x), [&](Var var) { return KindOf(var); });
    if (runs.size() == 1) return false;

    const Vars weights = Split(builder, Map(product.y), RunWidths(runs), product.input_axis());
    Var sum = kNoVar;
    for (size_t i = 0; i < runs.size(); ++i) {
      sum = Add(builder, sum,
                EmitLinear(builder, Concat(builder, Map(runs[i])), weights[i], product.transposed));
    }
    Bind(product.out, sum);
    return true;
  }

  bool SplitColumns(const Op& split, Builder& builder) {
    const std::optional<Product> product = SoleUseProduct(split.inputs[0]);
    if (!product) return false;
    const std::vector<Vars> runs = Runs(split.outputs, [&](Var var) {
      return std::pair(usage().IsLive(var), usage().FeedsMemory(var));
    });
    if (runs.size() == 1) return false;

    const Vars weights = Split(builder, Map(product->y), RunWidths(runs), product->output_axis());
    for (size_t i = 0; i < runs.size(); ++i) {
      const Var part = EmitLinear(builder, Map(product->x), weights[i], product->transposed);
      Bind(runs[i], Split(builder, part, Widths(runs[i])));
    }
    return true;
  }

  std::vector<int64_t> RunWidths(const std::vector<Vars>& runs) const {
    std::vector<int64_t> sums;
    for (const Vars& run : runs) {
      const std::vector<int64_t> widths = Widths(run);
      sums.push_back(std::reduce(widths.begin(), widths.end()));
    }
    return sums;
  }
};

}  // namespace

void SplitProducts(Graph& graph) { graph = ProductSplitter(graph).Run(); }

}  // namespace lodrt
