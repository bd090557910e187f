#pragma once

#include <limits>
#include <optional>
#include <utility>

#include "engine/passes/id_facts.h"
#include "framework/ir/loop_builder.h"
#include "framework/ir/product.h"
#include "framework/ir/rewriter.h"

namespace lodrt {

// What the passes over products share. They touch only products of rows with one axis, where
// joining or cutting operands is joining or cutting the weights.
class ProductRewriter : public Rewriter {
 public:
  using Rewriter::Rewriter;

 protected:
  // Values of one kind are worth joining. Functions of an id come before the other values of their
  // variance, as their products are needed only once for each id.
  using Kind = std::pair<Variance, Var>;
  Kind KindOf(Var var) const {
    return {usage().VarianceOf(var),
            IsById(var) ? ids().KeyOf(var) : std::numeric_limits<Var>::max()};
  }
  bool IsById(Var var) const {
    return ids().KeyOf(var) != kNoVar && usage().VarianceOf(var) != Variance::kLoopCarried;
  }

  // Found on first use, as many programs give a pass nothing to ask about.
  const IdFacts& ids() const { return ids_ ? *ids_ : ids_.emplace(old(), usage()); }

  // The old `ids`, as the new block of the old operator `op` reads them. Or kNoVar if they do
  // not exist yet, or are loop-carried, so that a call would get too few to share.
  // `convert` may change them, in their own block.
  template <typename Convert = std::identity>
  Var IdsBeside(const Op& op, Var ids, Builder& builder, const Convert& convert = {}) const {
    if (ids == kNoVar || Map(ids) == kNoVar) return kNoVar;
    if (old().vars[ids].block == old().vars[op.outputs[0]].block)
      return usage().VarianceOf(ids) == Variance::kLoopCarried ? kNoVar : convert(Map(ids));
    if (!builder.in_step()) return kNoVar;
    return static_cast<LoopBuilder&>(builder).StepInput(convert(Map(ids)));
  }

  // The operands of the concatenation that makes `var`, and of those within it; or `var` alone.
  Vars Parts(Var var) const {
    Vars parts;
    for (Vars pending = {var}; !pending.empty();) {
      const Var next = pending.back();
      pending.pop_back();
      const Op* concat = ProducedBy(next, "concat");
      if (concat != nullptr &&
          (next == var || std::ssize(pending) + std::ssize(parts) < kMaxParts)) {
        pending.insert(pending.end(), concat->inputs.rbegin(), concat->inputs.rend());
      } else {
        parts.push_back(next);
      }
    }
    return parts;
  }

  // The longest runs of neighbours with one key.
  static std::vector<Vars> Runs(const Vars& vars, const auto& key) {
    std::vector<Vars> runs;
    for (const Var var : vars) {
      if (runs.empty() || key(runs.back().back()) != key(var)) runs.emplace_back();
      runs.back().push_back(var);
    }
    return runs;
  }

  // `op` as a plain linear product of rows with one axis, if it is one.
  std::optional<Product> AsLinear(const Op& op) const {
    const std::optional<Product> product = AsProduct(old(), op);
    const VarType& type = old().Type(op.outputs[0]);
    const bool fits = product && product->IsPlain(Product::Form::kLinear) &&
                      type.shape.size() == 1 && type.has_rows();
    return fits ? product : std::nullopt;
  }

  // Such a product that makes `var`, if it has no addend and `var` has no other use than one
  // reader.
  std::optional<Product> SoleUseProduct(Var var) const {
    const Op* op = old().vars[var].producer;
    if (op == nullptr || usage().SoleReader(var) == nullptr) return std::nullopt;
    const std::optional<Product> product = AsLinear(*op);
    return product && !product->has_addend() ? product : std::nullopt;
  }

  // These take and give new variables, and emit nothing for a single part.
  static Var Concat(Builder& builder, const Vars& parts, int64_t axis = 0) {
    if (parts.size() == 1) return parts[0];
    const Op* source = builder.program().vars[parts[0]].producer;
    const bool undoes_split = source != nullptr && source->Is("split") &&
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

 private:
  static constexpr int kMaxParts = 64;

  mutable std::optional<IdFacts> ids_;
};

}  // namespace lodrt
