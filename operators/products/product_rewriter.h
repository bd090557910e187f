#pragma once

#include "framework/passes/pass.h"
#include "framework/passes/rewriter.h"

namespace lodrt {

// What the passes over `linear` share. They touch only products of rows with one axis, where
// joining or cutting operands is joining or cutting the weights.
class ProductRewriter : public Rewriter {
 public:
  using Rewriter::Rewriter;

  template <typename Derived>
  static bool Register(PassId id) {
    return RegisterPass(id, [](Graph& graph, const Device&) { graph = Derived(graph).Run(); });
  }

 protected:
  bool IsProduct(const Op& op) const {
    const VarType& type = old().Type(op.outputs[0]);
    return op.type() == "linear" && type.shape.size() == 1 && type.has_rows();
  }

  // The product that makes `var`, if it has no addend and `var` has no other use than one reader.
  const Op* SoleUseProduct(Var var) const {
    const Op* op = old().vars[var].producer;
    const bool fits = op != nullptr && IsProduct(*op) && op->inputs.size() == 2;
    return fits && usage().SoleReader(var) != nullptr ? op : nullptr;
  }

  // The axes of a product's weights.
  static int64_t InputAxis(const Op& product) { return product.Int("transpose"); }
  static int64_t OutputAxis(const Op& product) { return 1 - InputAxis(product); }

  // These take and give new variables, and emit nothing for a single part.
  static Var Concat(Builder& builder, const Vars& parts, int64_t axis = 0) {
    if (parts.size() == 1) return parts[0];
    const Op* source = builder.program().vars[parts[0]].producer;
    const bool undoes_split = source != nullptr && source->type() == "split" &&
                              source->outputs == parts && source->Int("axis") == axis;
    return undoes_split ? source->inputs[0] : builder.Emit("concat", parts, {{"axis", axis}});
  }
  static Vars Split(Builder& builder, Var whole, const std::vector<int64_t>& sizes,
                    int64_t axis = 0) {
    return sizes.size() == 1
               ? Vars{whole}
               : builder.EmitAll("split", {whole}, {{"axis", axis}, {"sizes", sizes}});
  }
  static Var Add(Builder& builder, Var sum, Var term) {
    return sum == kNoVar ? term : builder.Emit("add", {sum, term});
  }

  std::vector<int64_t> Widths(const Vars& old_vars) const {
    std::vector<int64_t> widths;
    for (const Var var : old_vars) widths.push_back(old().Type(var).width());
    return widths;
  }
};

}  // namespace lodrt
