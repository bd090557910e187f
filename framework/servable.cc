#include "framework/servable.h"

#include <set>

#include "framework/op_registry.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

std::string Describe(const Op& op) {
  const std::string& location = op.origin.location;
  return location.empty() ? op.type() : fmt::format("{} (at {})", op.type(), location);
}

// Walks back from the outputs, to find an operator that mixes samples. Behind an operator that
// restores the samples' order, the batch may have arranged the rows, and may have decided how long
// a `while` ran.
class MixingSearch {
 public:
  explicit MixingSearch(const Program& program) : program_(program) {
    ForEachOp(program.ops, [&](const Op& op) {
      if (op.control) sources_.merge(Sources(op));
    });
  }

  // Or null.
  const Op* Find(Var output) {
    for (pending_ = {{output, false}}; !pending_.empty();) {
      const auto [var, restored] = pending_.back();
      pending_.pop_back();
      if (seen_.emplace(var, restored).second && !Follow(var, restored))
        return program_.vars[var].producer;
    }
    return nullptr;
  }

 private:
  // Returns false if the producer of `var` mixes samples.
  bool Follow(Var var, bool restored) {
    const Op* op = program_.vars[var].producer;
    if (const auto found = sources_.find(var); found != sources_.end()) {
      for (const Var value : found->second.values) pending_.emplace_back(value, restored);
      if (op == nullptr) return true;
      const bool per_sample = program_.Type(op->control->predicate).has_rows();
      if (restored && op->control->is_while() && !per_sample) return true;
      for (const Var predicate : found->second.predicates)
        pending_.emplace_back(predicate, restored);
      return !per_sample || program_.Type(var).has_rows();
    }
    if (op == nullptr) return true;
    if (var != op->outputs.front()) {
      pending_.emplace_back(op->outputs.front(), restored);
      return true;
    }
    const BatchRole role = op->def->batch_role;
    for (size_t i = 0; i < op->inputs.size(); ++i)
      pending_.emplace_back(op->inputs[i], restored || (role == BatchRole::kRestores && i == 0));
    return role == BatchRole::kArranges ? restored : !MixesSamples(program_, *op);
  }

  const Program& program_;
  std::map<Var, ControlSources> sources_;
  std::vector<std::pair<Var, bool>> pending_;
  std::set<std::pair<Var, bool>> seen_;
};

}  // namespace

void CheckServable(const Program& program, const NamedOutputs& outputs) {
  LODRT_REQUIRE(!outputs.empty(), "A model needs at least one output.");
  MixingSearch search(program);
  for (const auto& [name, var, is_state] : outputs) {
    const VarKind kind = program.Type(var).kind;
    LODRT_REQUIRE(kind != VarKind::kArray,
                  "The output {} is a tensor array. Join it with array_to_lod_tensor.",
                  Quote(name));
    LODRT_REQUIRE(
        kind == VarKind::kTensor || kind == VarKind::kRankTable,
        "The output {} is {}, made by the operator {}. A model only predicts, so leave it out.",
        Quote(name), kind == VarKind::kUpdate ? "an update" : "a sparse gradient",
        Describe(*program.vars[var].producer));
    const Op* op = search.Find(var);
    if (op == nullptr) continue;
    LODRT_REQUIRE(
        op->def->batch_role != BatchRole::kArranges,
        "The output {} mixes samples: the operator {} leaves them in rank order. Put them "
        "back with array_to_lod_tensor or restore_order.",
        Quote(name), Describe(*op));
    Fail(ErrorKind::kValue,
         "The output {} mixes samples: the operator {} reduces over the whole batch, so a result "
         "would depend on its neighbours. Save the values before that reduction, or reduce within "
         "a sample with an axis or sequence_pool.",
         Quote(name), Describe(*op));
  }
}

}  // namespace lodrt
