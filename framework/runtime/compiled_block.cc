#include "framework/runtime/compiled_block.h"

#include <algorithm>
#include <list>
#include <set>

#include "framework/runtime/watcher.h"

namespace lodrt {
namespace {

using OpList = std::vector<const Op*>;

// The operators among which a loop looks for others. Many loops would otherwise take square time.
constexpr int kLookAhead = 512;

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
    int left = group[0]->loop ? kLookAhead : 0;
    for (auto next = waiting.begin(); left > 0 && next != waiting.end(); --left) {
      const Op* op = *next;
      const bool is_blocked =
          std::ranges::any_of(op->inputs, [&](Var var) { return blocked.contains(var); });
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

// Whether all but the largest of these loops have enough work to hand to other threads.
bool WorthThreads(const std::vector<CompiledOp>& loops, const RunContext& context,
                  const Frame& frame) {
  if (context.threads == 1) return false;
  double total = 0;
  double largest = 0;
  for (const CompiledOp& compiled : loops) {
    const Loop& loop = *compiled.op().loop;
    int64_t rows = std::get<RankTablePtr>(frame.Get(loop.table))->offsets().back();
    for (const auto& input : loop.step_inputs) {
      if (loop.schedule.replayed) break;  // Some of its inputs are not in the frame.
      rows = std::max(rows, frame.Tensor(input.outer).rows());
    }
    const double cost = static_cast<double>(rows) * static_cast<double>(compiled.row_cost());
    total += cost;
    largest = std::max(largest, cost);
  }
  return total - largest >= RunContext::kCostPerThread;
}

}  // namespace

CompiledBlock::CompiledBlock(const Program& program, const OpList& ops, const Vars& kept,
                             const Device& device, const Settings& settings) {
  for (const OpList& group : GroupLoops(ops)) {
    Step& step = steps_.emplace_back();
    for (const Op* op : group) step.ops.emplace_back(KernelSpec{program, *op, device, settings});
  }
  std::set<Var> needed_later(kept.begin(), kept.end());
  for (size_t i = steps_.size(); i-- > 0;) {
    Step& step = steps_[i];
    for (const CompiledOp& compiled : step.ops) {
      for (const Vars* vars : {&compiled.op().inputs, &compiled.op().outputs}) {
        std::ranges::copy_if(*vars, std::back_inserter(step.dead),
                             [&](Var var) { return needed_later.insert(var).second; });
      }
    }
  }
}

std::vector<OpList> CompiledBlock::Groups() const {
  std::vector<OpList> groups;
  for (const Step& step : steps_) {
    OpList& group = groups.emplace_back();
    for (const CompiledOp& compiled : step.ops) group.push_back(&compiled.op());
  }
  return groups;
}

void CompiledBlock::Run(const RunContext& context, Frame& frame,
                        const std::vector<bool>* chosen) const {
  for (const Step& step : steps_) {
    if (chosen != nullptr && !(*chosen)[&step - steps_.data()]) continue;
    const int count = static_cast<int>(step.ops.size());
    if (count == 1) {
      step.ops[0].Run(context, frame);
    } else if (WorthThreads(step.ops, context, frame)) {
      const RunContext share = context.Share(count);
      const auto task = [&](int i) { step.ops[i].Run(share, frame); };
      RunTasks(count, context.run_threads, std::cref(task));
    } else {
      const auto task = [&](int i) { step.ops[i].Run(context, frame); };
      context.device.Overlap(count, std::cref(task));
    }
    if (context.watcher != nullptr) [[unlikely]]
      context.watcher->Retire(frame, step.dead);
    for (const Var var : step.dead) frame.Release(var);
  }
}

}  // namespace lodrt
