// In a step, joins the products of one operand into one wider product, addends included:
//   h @ U + a, h @ V + b  ->  split(h @ [U V] + [a b])
// So a cell written gate by gate runs as one whose author joined the gates.

#include <algorithm>
#include <span>
#include <tuple>

#include "engine/passes/product_rewriter.h"

namespace lodrt {
namespace {

// The readers among which a product looks for others. Many would otherwise take square time.
constexpr size_t kLookAhead = 256;

class MergeSiblingProducts final : public ProductRewriter {
 public:
  using ProductRewriter::ProductRewriter;

 private:
  bool Visit(const Op& op, Builder& builder) override {
    if (!builder.in_step() || !IsProduct(op)) return false;
    Vars weights;
    Vars addends;
    Vars outputs;
    const std::vector<const Op*>& readers = usage().Readers(op.inputs[0]);
    const std::span later(std::ranges::find(readers, &op), readers.end());
    for (const Op* other : later.first(std::min(later.size(), kLookAhead))) {
      if (!CanJoin(op, *other) || std::ranges::count(outputs, other->outputs[0]) > 0) continue;
      weights.push_back(Map(other->inputs[1]));
      if (other->inputs.size() > 2) addends.push_back(Map(other->inputs[2]));
      outputs.push_back(other->outputs[0]);
    }
    if (outputs.size() < 2) return false;

    Vars inputs = {Map(op.inputs[0]), Concat(builder, weights, OutputAxis(op))};
    if (!addends.empty()) inputs.push_back(Concat(builder, addends));
    Bind(outputs, Split(builder, builder.Emit("linear", inputs, op.attrs), Widths(outputs)));
    return true;
  }

  // Siblings must belong to the same stage, and have all their inputs by the time of the first.
  bool CanJoin(const Op& first, const Op& other) const {
    const auto key = [&](const Op& op) {
      const Var out = op.outputs[0];
      return std::tuple(op.inputs[0], op.inputs.size(), InputAxis(op), usage().VarianceOf(out),
                        usage().FeedsMemory(out));
    };
    return IsProduct(other) && key(other) == key(first) && Map(other.outputs[0]) == kNoVar &&
           std::ranges::all_of(other.inputs, [&](Var var) { return Map(var) != kNoVar; });
  }
};

const bool kRegistered =
    ProductRewriter::Register<MergeSiblingProducts>(PassId::kMergeSiblingProducts);

}  // namespace
}  // namespace lodrt
