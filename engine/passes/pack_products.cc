// Puts every float32 `linear` on the CPU's packed product.
//   linear(x, W)  ->  packed_linear(x, pack_weights(W))

#include "engine/passes/passes.h"
#include "framework/ir/product.h"
#include "framework/ir/rewriter.h"
#include "operators/products/product_shape.h"

namespace lodrt {
namespace {

class ProductPacker final : public Rewriter {
  using Rewriter::Rewriter;

  bool Visit(const Op& op, Builder& builder) override {
    const std::optional<Product> product = AsProduct(old(), op);
    if (!product || !product->IsPlain(Product::Form::kLinear) || !HasTunedProduct(product->dtype))
      return false;
    const Var weights = builder.Emit("pack_weights", {Map(product->y)},
                                     {{"transpose", int64_t{product->transposed}}});
    Vars inputs = {Map(product->x), weights};
    if (product->has_addend()) inputs.push_back(Map(product->addend));
    const OpDef& packed = FindProductOp({.format = Product::Format::kPacked});
    Bind(product->out,
         builder.Emit(packed.type, inputs, {{"shape", old().Type(product->out).shape}}));
    return true;
  }
};

}  // namespace

void PackProducts(Graph& graph) { graph = ProductPacker(graph).Run(); }

}  // namespace lodrt
