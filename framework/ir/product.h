#pragma once

#include <optional>

#include "framework/ir/op_registry.h"

namespace lodrt {

// A matrix product, whichever operator runs it. Code that deals with products asks for these
// properties, and never for an operator's name or the position of an input.
struct Product {
  using Form = ProductKind::Form;
  using Format = ProductKind::Format;
  using Sharing = ProductKind::Sharing;

  // As a user's program has it, before any pass has lowered it.
  bool IsPlain(Form form) const { return kind == ProductKind{form}; }
  bool has_addend() const { return addend != kNoVar; }

  // The axes of plain weights.
  int64_t input_axis() const { return transposed ? 1 : 0; }
  int64_t output_axis() const { return 1 - input_axis(); }

  ProductKind kind;
  DType dtype;  // Of the result.
  Var out;
  Var x = kNoVar;  // An outer sum by id takes it in parts, and this is the first.
  Var y = kNoVar;  // The weights, or the second rows of an outer sum.
  Var addend = kNoVar;
  Var ids = kNoVar;         // If it is shared.
  bool transposed = false;  // Whether plain weights have a row for each output.
};

// Or nothing if `op` is no product.
std::optional<Product> AsProduct(const Program& program, const Op& op);

// The operator with these properties. Throws if there is none.
const OpDef& FindProductOp(ProductKind kind);

// Emits a plain linear product.
Var EmitLinear(Builder& builder, Var x, Var weights, bool transposed, Var addend = kNoVar);

}  // namespace lodrt
