#include "engine/executor/plan.h"

#include <glog/logging.h>

#include <algorithm>
#include <set>

#include "engine/pipeline.h"
#include "framework/ir/op_registry.h"
#include "platform/error.h"

namespace lodrt {

Settings PlanningSettings() {
  Settings settings = CurrentSettings();
  if (settings.check_nan_inf) settings.optimize = false;  // The passes hide the user's operators.
  return settings;
}

PlanVariant VariantOf(const Settings& settings) {
  return {settings.optimize, settings.allow_tf32, settings.cuda_jit, settings.simd,
          settings.check_nan_inf};
}

Plan::Plan(const Program& source, const Vars& fetches, bool training, const Device& device,
           const Settings& settings, const std::function<void(Graph&)>& rewrite,
           NarrowWeights narrow)
    : device_(device),
      settings_(settings),
      narrow_(std::move(narrow)),
      graph_(RunPipeline(source, fetches,
                         {.training = training,
                          .optimize = settings.optimize,
                          .device = device.kind(),
                          .has_fp8_units = device.has_fp8_units(),
                          .rewrite = rewrite,
                          .narrow = narrow_})) {
  VLOG(1) << "Planned:\n" << program().ToString();

  std::set<Var> from_feeds;
  for (const InputSpec& input : program().inputs) from_feeds.insert(input.var);
  std::vector<const Op*> derived;
  std::vector<const Op*> main;
  Vars update_operands;
  for (const auto& op : program().ops) {
    if (op->def->op_class == OpClass::kUpdate) {
      updates_.emplace_back(KernelSpec{program(), *op, device, settings_});
      update_operands.insert(update_operands.end(), op->inputs.begin(), op->inputs.end());
    } else if (std::ranges::any_of(op->inputs, [&](Var var) { return from_feeds.contains(var); })) {
      from_feeds.insert(op->outputs.begin(), op->outputs.end());
      main.push_back(op.get());
    } else {
      derived.push_back(op.get());
    }
  }

  for (const Var var : update_operands) {
    if (program().vars[var].producer != nullptr) continue;
    LODRT_REQUIRE(updated_state_.insert(var).second,
                  "Two of the fetched updates change \"{}\". Fetch them in separate runs.",
                  program().Name(var));
  }
  for (const Var var : graph_.results) {
    if (std::ranges::count(update_operands, var) == 0) dead_after_fetch_.push_back(var);
  }

  Vars kept = update_operands;
  kept.insert(kept.end(), graph_.results.begin(), graph_.results.end());
  std::set<Var> read_later(kept.begin(), kept.end());
  for (const Op* op : main) read_later.insert(op->inputs.begin(), op->inputs.end());
  for (const Op* op : derived) {
    std::ranges::copy_if(op->outputs, std::back_inserter(derived_vars_),
                         [&](Var var) { return read_later.contains(var); });
    for (const Var var : op->inputs) {
      if (program().vars[var].producer == nullptr) derived_from_.insert(var);
    }
  }
  derived_ = {program(), derived, derived_vars_, device, settings_};
  main_ = {program(), main, kept, device, settings_};
}

std::vector<Value> Plan::RunMain(const RunContext& context, Frame& frame) const {
  main_.Run(context, frame);
  std::vector<Value> results;
  results.reserve(graph_.results.size());
  for (const Var var : graph_.results) {
    results.push_back(program().Type(var).kind == VarKind::kUpdate ? Value() : frame.Get(var));
  }
  for (const Var var : dead_after_fetch_) frame.Release(var);
  return results;
}

void Plan::RunUpdates(const RunContext& context, Frame& frame) const {
  for (const CompiledOp& update : updates_) update.Run(context, frame);
}

}  // namespace lodrt
