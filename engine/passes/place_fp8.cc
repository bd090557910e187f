// Two passes that ready the products of FP8 casts for their device.
//
// A cast moves through a concatenation, so that its product can be cut as any other is:
//   cast([x h], s) @ W  ->  [cast(x, s) cast(h, s)] @ W
// Without FP8 units that is all. With them, each product is cut at once, and then becomes a product
// of codes, which the later passes only hoist and sink.

#include <algorithm>
#include <map>
#include <optional>

#include "engine/passes/passes.h"
#include "engine/passes/product_rewriter.h"
#include "operators/expr.h"
#include "operators/fp8/codes_kernels.h"

namespace lodrt {
namespace {

class CastSplitter final : public ProductRewriter {
 public:
  using ProductRewriter::ProductRewriter;

 private:
  bool Visit(const Op& op, Builder& builder) override {
    if (!op.Is("fp8_cast") || old().Type(op.inputs[0]).shape.size() != 1) return false;
    Vars parts;
    for (const Vars& run : Runs(Parts(op.inputs[0]), [&](Var var) { return KindOf(var); })) {
      parts.push_back(
          builder.Emit("fp8_cast", {Concat(builder, Map(run)), Map(op.inputs[1])}, op.attrs));
    }
    Bind(op.outputs[0], Concat(builder, parts));
    return true;
  }
};

class CodeMultiplier final : public ProductRewriter {
 public:
  explicit CodeMultiplier(const Graph& graph) : ProductRewriter(graph) {
    ForEachOp(old().ops, [&](const Op& op) {
      if (!op.loop) return;
      for (const auto& [outer, inner] : op.loop->static_inputs) static_outers_[inner] = outer;
    });
  }

 private:
  // An operand of a product, as a new variable that has yet to go through an old cast.
  struct Operand {
    Expr unrounded;
    const Op* cast;

    const std::string& format() const { return cast->String("format"); }
  };

  bool Visit(const Op& op, Builder& builder) override {
    const std::optional<Product> plain = AsProduct(old(), op);
    if (!plain || !plain->IsPlain(plain->kind.form) || plain->has_addend()) return false;
    const bool linear = plain->kind.form == Product::Form::kLinear;
    const std::optional<Operand> x = FindOperand(plain->x, builder);
    std::optional<Operand> y = FindOperand(plain->y, builder);
    if (!x || !y || !UnitsTake(*x, *y)) return false;
    if (linear) y->unrounded = PaddedWeights(y->unrounded, plain->transposed);

    const auto scale = [&](const Operand& of) { return Expr(builder, Map(of.cast->inputs[1])); };
    const auto codes = [&](const Operand& of) {
      return of.unrounded.Apply("fp8_encode", {scale(of)}, of.cast->attrs);
    };
    const Expr one = scale(*x).Constant(1);
    const Vars inputs = {codes(*x), codes(*y), one / scale(*x), one / scale(*y)};
    Attrs attrs = {{"x_format", x->format()}, {"y_format", y->format()}};
    const Shape& shape = old().Type(op.outputs[0]).shape;
    if (!linear) attrs["shape"] = shape;
    const OpDef& of_codes = FindProductOp({plain->kind.form, Product::Format::kFp8});
    const Var product = builder.Emit(of_codes.type, inputs, attrs);

    std::vector<int64_t> sizes = {shape.back()};
    const int64_t padding = builder.Type(product).shape.back() - shape.back();
    if (padding > 0) sizes.push_back(padding);
    Bind(op.outputs[0], Split(builder, product, sizes, std::ssize(shape) - 1).front());
    return true;
  }

  // The parts of one cast, joined again; or weights that were cut by rows, columns or both.
  std::optional<Operand> FindOperand(Var var, Builder& builder, int cuts_left = 2) const {
    if (const Op* split = ProducedBy(var, "split"); split != nullptr && cuts_left > 0) {
      const std::optional<Operand> whole = FindOperand(split->inputs[0], builder, cuts_left - 1);
      if (!whole) return std::nullopt;
      const Vars parts = builder.EmitAll("split", {whole->unrounded}, split->attrs);
      const auto position = std::ranges::find(split->outputs, var) - split->outputs.begin();
      return Operand{{builder, parts[position]}, whole->cast};
    }
    const Vars parts = old().Type(var).shape.size() == 1 ? Parts(var) : Vars{var};
    const Op* first = CastOf(parts.front());
    Vars unrounded;
    for (const Var part : parts) {
      const Op* cast = CastOf(part);
      if (cast == nullptr || cast->inputs[1] != first->inputs[1] || cast->attrs != first->attrs)
        return std::nullopt;
      unrounded.push_back(builder.Import(Map(cast->inputs[0])));
    }
    return Operand{{builder, Concat(builder, unrounded)}, first};
  }

  // That of a static input has left the loop.
  const Op* CastOf(Var var) const {
    while (static_outers_.contains(var)) var = static_outers_.at(var);
    return ProducedBy(var, "fp8_cast");
  }

  static bool UnitsTake(const Operand& x, const Operand& y) {
    return (x.format() == "e4m3" || y.format() == "e4m3") && x.unrounded.type().width() > 0 &&
           y.unrounded.type().width() > 0;
  }

  // With a row for each output, and rows of zeros that keep every row of the result aligned.
  static Expr PaddedWeights(Expr weights, bool transposed) {
    if (!transposed) weights = weights.Apply("transpose", {}, {{"axes", Shape{1, 0}}});
    Shape padding = weights.type().shape;
    padding[0] = RoundUp(padding[0], kernels::kFp8Run) - padding[0];
    if (padding[0] == 0) return weights;
    return weights.Apply("concat", {weights.Constant(0, padding)}, {{"axis", int64_t{0}}});
  }

  std::map<Var, Var> static_outers_;
};

}  // namespace

void SplitFp8Casts(Graph& graph) { graph = CastSplitter(graph).Run(); }

void MultiplyFp8Codes(Graph& graph) { graph = CodeMultiplier(graph).Run(); }

}  // namespace lodrt
