// Joins a packed convolution and the row program that alone reads it, such as its activation, into
// one operator (engine/product/packed_conv.h).

#include <algorithm>

#include "engine/passes/fuser.h"
#include "engine/passes/passes.h"
#include "engine/product/packed_conv.h"
#include "engine/row_program/row_program.h"

namespace lodrt {
namespace {

class EpilogueFuser final : public Fuser {
  using Fuser::Fuser;

  void Partition(const Ops& ops, bool /*in_step*/) override {
    std::map<const Op*, const Op*> waiting;  // Each convolution, by its epilogue.
    for (const auto& op : ops) {
      if (const Op* epilogue = EpilogueOf(*op)) {
        waiting[epilogue] = op.get();
      } else if (const auto found = waiting.find(op.get()); found != waiting.end()) {
        FusionGroup group(usage());
        group.Add(*found->second);
        group.Add(*op);
        Close(group);
      } else {
        Keep(*op);
      }
    }
  }

  // Or null.
  const Op* EpilogueOf(const Op& op) const {
    const Var result = op.outputs[0];
    const Op* reader = IsPackedConvolution(op) ? usage().SoleReader(result) : nullptr;
    if (reader == nullptr || !reader->Is("row_program") || reader->stage != op.stage ||
        program().vars[reader->outputs[0]].block != program().vars[result].block)
      return nullptr;
    const auto fits = [&](Var var) { return var == result || program().IsShared(var); };
    return std::ranges::all_of(reader->inputs, fits) ? reader : nullptr;
  }

  std::optional<Editor::Fusion> Compile(const FusionGroup& group) override {
    const Op& conv = *group.ops().front();
    const Op& rows = *group.ops().back();
    auto body = std::make_unique<ConvProgram>();
    body->attrs = conv.attrs;
    body->shape = program().Type(conv.outputs[0]).shape;
    body->num_inputs = conv.inputs.size();
    body->place = std::ranges::find(rows.inputs, conv.outputs[0]) - rows.inputs.begin();
    body->epilogue.def = rows.def;
    body->epilogue.inputs = rows.inputs;
    body->epilogue.outputs = rows.outputs;
    body->epilogue.fused = std::make_unique<RowProgram>(RowProgramOf(rows));

    Vars inputs = conv.inputs;
    std::ranges::remove_copy(rows.inputs, std::back_inserter(inputs), conv.outputs[0]);
    return Editor::Fusion{
        group.ops(), &FindOp(conv.Is("packed_conv") ? "conv_program" : "sequence_conv_program"),
        inputs, rows.outputs, std::move(body)};
  }
};

}  // namespace

void FuseEpilogues(Graph& graph) { EpilogueFuser(graph).Run(); }

}  // namespace lodrt
