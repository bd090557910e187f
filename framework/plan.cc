#include "framework/plan.h"

#include <glog/logging.h>

#include <algorithm>
#include <list>
#include <set>

#include "framework/op_registry.h"
#include "framework/passes/pass.h"
#include "framework/passes/prune.h"
#include "platform/error.h"

namespace lodrt {
namespace {

using OpList = std::vector<const Op*>;

bool ReadsAny(const Op& op, const std::set<Var>& vars) {
  return std::ranges::any_of(op.inputs, [&](Var var) { return vars.contains(var); });
}

// Keeps the order, except that independent loops, such as the two directions of a layer, come
// together in one group, after whatever the later ones were waiting for.
std::vector<OpList> GroupLoops(const OpList& ops) {
  std::vector<OpList> groups;
  std::list<const Op*> waiting(ops.begin(), ops.end());
  while (!waiting.empty()) {
    OpList group = {waiting.front()};
    waiting.pop_front();
    std::set<Var> blocked(group[0]->outputs.begin(), group[0]->outputs.end());
    std::vector<std::list<const Op*>::iterator> free_ops;
    for (auto next = waiting.begin(); group[0]->loop && next != waiting.end();) {
      const Op* op = *next;
      const bool is_blocked = ReadsAny(*op, blocked);
      if (is_blocked || op->loop) blocked.insert(op->outputs.begin(), op->outputs.end());
      if (is_blocked || !op->loop) {
        if (!is_blocked) free_ops.push_back(next);
        ++next;
        continue;
      }
      for (const auto& earlier : free_ops) {
        groups.push_back({*earlier});
        waiting.erase(earlier);
      }
      free_ops.clear();
      group.push_back(op);
      next = waiting.erase(next);
    }
    groups.push_back(std::move(group));
  }
  return groups;
}

}  // namespace

Plan::Plan(const Program& source, const Vars& fetches, bool training, const Device& device,
           const Settings& settings)
    : settings_(settings), graph_(RunPasses(Prune(source, fetches, training), device, settings)) {
  VLOG(1) << "Planned:\n" << program().ToString();

  std::set<Var> from_feeds;
  for (const InputSpec& input : program().inputs) from_feeds.insert(input.var);
  OpList derived;
  OpList main;
  Vars update_operands;
  for (const auto& op : program().ops) {
    if (op->def->op_class == OpClass::kUpdate) {
      updates_.emplace_back(KernelSpec{program(), *op, device, settings_});
      update_operands.insert(update_operands.end(), op->inputs.begin(), op->inputs.end());
    } else if (ReadsAny(*op, from_feeds)) {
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
  }
  derived_ = Compile(derived, derived_vars_, device);
  main_ = Compile(main, kept, device);
}

std::vector<Plan::Step> Plan::Compile(const OpList& ops, const Vars& kept,
                                      const Device& device) const {
  std::vector<Step> steps;
  for (const OpList& group : GroupLoops(ops)) {
    Step& step = steps.emplace_back();
    for (const Op* op : group) step.ops.emplace_back(KernelSpec{program(), *op, device, settings_});
  }
  std::set<Var> needed_later(kept.begin(), kept.end());
  for (size_t i = steps.size(); i-- > 0;) {
    Step& step = steps[i];
    for (const CompiledOp& compiled : step.ops) {
      for (const Vars* vars : {&compiled.op().inputs, &compiled.op().outputs}) {
        std::ranges::copy_if(*vars, std::back_inserter(step.dead),
                             [&](Var var) { return needed_later.insert(var).second; });
      }
    }
  }
  return steps;
}

void Plan::Run(const std::vector<Step>& steps, const RunContext& context, Frame& frame) {
  for (const Step& step : steps) {
    const int count = static_cast<int>(step.ops.size());
    const RunContext share = context.Share(count);
    const auto task = [&](int i) { step.ops[i].Run(share, frame); };
    RunTasks(count, context.run_threads, std::cref(task));
    for (const Var var : step.dead) frame.Release(var);
  }
}

void Plan::RunDerived(const RunContext& context, Frame& frame) const {
  Run(derived_, context, frame);
}

std::vector<Value> Plan::RunMain(const RunContext& context, Frame& frame) const {
  Run(main_, context, frame);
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
