#include "framework/ir/product.h"

#include <span>

#include "framework/ir/builder.h"

namespace lodrt {

std::optional<Product> AsProduct(const Program& program, const Op& op) {
  if (!op.def->product) return std::nullopt;
  const ProductKind kind = *op.def->product;
  Product product{kind, program.Type(op.outputs[0]).dtype, op.outputs[0]};

  std::span<const Var> operands = op.inputs;
  const bool shared = kind.sharing != Product::Sharing::kNone;
  if (shared) {
    product.ids = operands.front();
    operands = operands.subspan(1);
  }
  const bool linear = kind.form == Product::Form::kLinear;
  const bool x_in_parts = shared && !linear;  // Only a last input can repeat.
  product.x = operands[x_in_parts ? 1 : 0];
  product.y = operands[x_in_parts ? 0 : 1];
  // After the codes of an FP8 product come their scales.
  if (linear && kind.format != Product::Format::kFp8 && operands.size() > 2)
    product.addend = operands[2];
  product.transposed = product.IsPlain(Product::Form::kLinear) && op.Int("transpose") != 0;
  return product;
}

const OpDef& FindProductOp(ProductKind kind) {
  for (const auto& [type, def] : AllOps()) {
    if (def.product == kind) return def;
  }
  Fail(ErrorKind::kRuntime, "No operator runs a product of this form, format and sharing.");
}

Var EmitLinear(Builder& builder, Var x, Var weights, bool transposed, Var addend) {
  Vars inputs = {x, weights};
  if (addend != kNoVar) inputs.push_back(addend);
  return builder.Emit("linear", inputs, {{"transpose", int64_t{transposed}}});
}

}  // namespace lodrt
