// Row programs hold only float32, so a bool would cut one in two. This pass gives each bool that
// came from numbers a twin of 1 and 0 in their dtype, and a cast back to numbers reads the twin.
//   cast(cast(is_less(a, b), bool), float32)  ->  is_less(a, b)
// The bool itself stays only if something else needs it.

#include <map>

#include "engine/passes/passes.h"
#include "framework/ir/rewriter.h"
#include "operators/expr.h"

namespace lodrt {
namespace {

class MaskKeeper final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  bool Visit(const Op& op, Builder& builder) override {
    const bool casts = op.Is("cast");
    if (!casts && !op.Is("reshape") && !op.Is("broadcast_to") && !op.Is("split")) return false;
    const Var in = op.inputs[0];
    const Var out = op.outputs[0];
    if (!IsBool(in)) {
      if (IsBool(out)) twins_[out] = MaskOf(in, builder);
      return false;
    }
    if (!twins_.contains(in)) return false;
    const Var twin = twins_[in];
    if (!IsBool(out)) {
      const bool fits = builder.Type(twin).dtype == old().Type(out).dtype;
      Bind(out, fits ? twin : builder.Emit("cast", {twin}, op.attrs));
      return true;
    }
    if (!casts) {
      const Vars moved = builder.EmitAll(op.type(), {twin}, op.attrs);
      for (size_t i = 0; i < moved.size(); ++i) twins_[op.outputs[i]] = moved[i];
    }
    return false;
  }

  bool IsBool(Var var) const { return old().Type(var).dtype == DType::kBool; }

  // 1 where the old variable is not 0.
  Var MaskOf(Var var, Builder& builder) const {
    for (const char* type : {"is_less", "is_less_equal", "is_equal", "is_not_equal"}) {
      if (ProducedBy(var, type) != nullptr) return Map(var);
    }
    const Expr numbers(builder, Map(var));
    return numbers.Apply("is_not_equal", {numbers.Constant(0)});
  }

  std::map<Var, Var> twins_;  // From old bools to new numbers.
};

}  // namespace

void KeepMasks(Graph& graph) { graph = MaskKeeper(graph).Run(); }

}  // namespace lodrt
