// Rows that come from an embedding repeat whenever their ids do. This pass has a product around
// such rows, or around their gradient, run once for each distinct id.
//   embedding(table, ids) @ W  ->  linear_by_id(ids, embedding(table, ids), W)

#include <algorithm>

#include "engine/passes/passes.h"
#include "engine/passes/product_rewriter.h"

namespace lodrt {
namespace {

class ProductSharer final : public ProductRewriter {
 public:
  using ProductRewriter::ProductRewriter;

 private:
  bool Visit(const Op& op, Builder& builder) override {
    const std::optional<Product> product = AsProduct(old(), op);
    if (!product || product->dtype != DType::kFloat32) return false;
    const VarType& x = old().Type(product->x);
    if (x.shape.size() != 1 || !x.has_rows()) return false;
    if (product->kind == ProductKind{.format = Product::Format::kPacked})
      return ShareLinear(op, *product, builder);
    return product->IsPlain(Product::Form::kOuterSum) && ShareOuterSum(op, *product, builder);
  }

  static const std::string& SharedType(const Product& product, Product::Sharing sharing) {
    return FindProductOp({product.kind.form, product.kind.format, sharing}).type;
  }

  Var KeyBeside(const Op& op, Var key, Builder& builder) const {
    return IdsBeside(op, key, builder, [&](Var ids) {
      return this->ids().IsPosition(key) ? builder.Emit("batch_positions", {ids}) : ids;
    });
  }

  bool ShareLinear(const Op& op, const Product& product, Builder& builder) {
    const Var out = product.out;
    const bool keyed = ids().KeyOf(out) != kNoVar &&
                       (!product.has_addend() || !old().Type(product.addend).has_rows());
    if (!keyed && product.has_addend()) return false;
    const Var rows = keyed ? KeyBeside(op, ids().KeyOf(out), builder)
                           : IdsBeside(op, ids().SummedBy(out), builder);
    if (rows == kNoVar) return false;
    Vars inputs = Map(op.inputs);
    inputs.insert(inputs.begin(), rows);
    const auto sharing = keyed ? Product::Sharing::kById : Product::Sharing::kSummedById;
    Bind(out, builder.Emit(SharedType(product, sharing), inputs, op.attrs));
    return true;
  }

  bool ShareOuterSum(const Op& op, const Product& product, Builder& builder) {
    const Vars parts = Parts(product.x);
    const auto keyed =
        std::ranges::find_if(parts, [&](Var var) { return ids().KeyOf(var) != kNoVar; });
    const auto has_rows = [&](Var var) { return old().Type(var).has_rows(); };
    if (keyed == parts.end() || !std::ranges::all_of(parts, has_rows)) return false;
    const Var key = ids().KeyOf(*keyed);
    Vars inputs = {KeyBeside(op, key, builder), Map(product.y)};
    if (inputs[0] == kNoVar) return false;
    const auto has_key = [&](Var var) { return ids().KeyOf(var) == key; };
    std::vector<int64_t> by_id;
    for (const Vars& run : Runs(parts, has_key)) {
      inputs.push_back(Concat(builder, Map(run)));
      by_id.push_back(has_key(run[0]) ? 1 : 0);
    }
    Bind(product.out,
         builder.Emit(SharedType(product, Product::Sharing::kById), inputs, {{"by_id", by_id}}));
    return true;
  }
};

}  // namespace

void ShareProductsById(Graph& graph) { graph = ProductSharer(graph).Run(); }

}  // namespace lodrt
