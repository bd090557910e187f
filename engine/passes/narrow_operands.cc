// Packs the model's narrow weights in int8 or bf16. Their readers stay as they are, and take their
// precision from what they read.
//   packed_linear(x, pack_weights(W))  ->  packed_linear(x, pack_narrow_weights(W))
//   embedding(table, ids)              ->  narrow_embedding(pack_narrow_table(table), ids)

#include "engine/product/narrow_operands.h"
#include "engine/passes/passes.h"
#include "framework/ir/narrow_weights.h"
#include "framework/ir/rewriter.h"

namespace lodrt {
namespace {

class OperandNarrower final : public Rewriter {
 public:
  OperandNarrower(const Graph& graph, const NarrowWeights& narrow)
      : Rewriter(graph), narrow_(narrow), precision_(PrecisionName(narrow.precision)) {}

 private:
  // Work on weights alone, such as a table of products, is done once, and so stays in float32.
  bool Visit(const Op& op, Builder& builder) override {
    if (!old().Type(op.outputs[0]).has_rows()) return false;
    return op.Is("embedding") ? NarrowLookup(op, builder) : NarrowProduct(op, builder);
  }

  bool NarrowProduct(const Op& op, Builder& builder) {
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      const Op* pack = old().vars[op.inputs[i]].producer;
      if (pack == nullptr || !CouldNarrow(old(), *pack) ||
          !IsMadeOf(narrow_, old(), pack->inputs[0]))
        continue;
      Attrs attrs = pack->attrs;
      attrs["precision"] = precision_;
      Vars inputs = Map(op.inputs);
      inputs[i] =
          builder.Emit(pack->Is("pack_weights") ? "pack_narrow_weights" : "pack_narrow_filters",
                       Map(pack->inputs), attrs);
      Bind(op.outputs, builder.EmitAll(op.type(), inputs, op.attrs));
      return true;
    }
    return false;
  }

  // Only if the table was rounded row by row, so that it loses nothing more.
  bool NarrowLookup(const Op& op, Builder& builder) {
    const Var table = op.inputs[0];
    const auto found = narrow_.axes.find(old().Name(table));
    if (old().vars[table].producer != nullptr || found == narrow_.axes.end() ||
        (narrow_.precision == Precision::kInt8 && found->second != 0))
      return false;
    const Var packed = builder.Emit("pack_narrow_table", {Map(table)}, {{"precision", precision_}});
    builder.origin().type = op.type();
    Bind(op.outputs[0], builder.Emit("narrow_embedding", {packed, Map(op.inputs[1])},
                                     {{"shape", old().Type(op.outputs[0]).shape},
                                      {"width", AxisView(old().Type(table).shape, 0).inner}}));
    return true;
  }

  const NarrowWeights& narrow_;
  const std::string precision_;
};

}  // namespace

void NarrowOperands(Graph& graph, const NarrowWeights& narrow) {
  graph = OperandNarrower(graph, narrow).Run();
}

}  // namespace lodrt
