// In a step, joins the products of one operand into one wider product, addends included:
//   h @ U + a, h @ V + b  ->  split(h @ [U V] + [a b])
// So a cell written gate by gate runs as one whose author joined the gates.

#include <algorithm>
#include <span>
#include <tuple>

#include "engine/passes/passes.h"
#include "engine/passes/product_rewriter.h"

namespace lodrt {
namespace {

// The readers among which a product looks for others. Many would otherwise take square time.
constexpr size_t kLookAhead = 256;

class SiblingMerger final : public ProductRewriter {
 public:
  using ProductRewriter::ProductRewriter;

 private:
  bool Visit(const Op& op, Builder& builder) override {
    const std::optional<Product> first = AsLinear(op);
    if (!builder.in_step() || !first) return false;
    Vars weights;
    Vars addends;
    Vars outputs;
    const std::vector<const Op*>& readers = usage().Readers(first->x);
    const std::span later(std::ranges::find(readers, &op), readers.end());
    for (const Op* reader : later.first(std::min(later.size(), kLookAhead))) {
      const std::optional<Product> other = AsLinear(*reader);
      if (!other || !CanJoin(*first, *other) || std::ranges::count(outputs, other->out) > 0)
        continue;
      weights.push_back(Map(other->y));
      if (other->has_addend()) addends.push_back(Map(other->addend));
      outputs.push_back(other->out);
    }
    if (outputs.size() < 2) return false;

    const Var joined = Concat(builder, weights, first->output_axis());
    const Var addend = addends.empty() ? kNoVar : Concat(builder, addends);
    const Var product = EmitLinear(builder, Map(first->x), joined, first->transposed, addend);
    Bind(outputs, Split(builder, product, Widths(outputs)));
    return true;
  }

  // Siblings must belong to the same stage, and have all their inputs by the time of the first.
  bool CanJoin(const Product& first, const Product& other) const {
    const auto key = [&](const Product& product) {
      return std::tuple(product.x, product.has_addend(), product.transposed,
                        usage().VarianceOf(product.out), usage().FeedsMemory(product.out));
    };
    return key(other) == key(first) && Map(other.out) == kNoVar && Map(other.y) != kNoVar &&
           (!other.has_addend() || Map(other.addend) != kNoVar);
  }
};

}  // namespace

void MergeSiblings(Graph& graph) { graph = SiblingMerger(graph).Run(); }

}  // namespace lodrt
