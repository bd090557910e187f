#include "api/function.h"

#include <algorithm>
#include <set>

#include "engine/executor/plan_run.h"
#include "framework/autodiff/autodiff.h"
#include "framework/ir/op_registry.h"
#include "framework/ir/prune.h"

namespace lodrt {
namespace {

using OpList = std::vector<const Op*>;

// Its outputs are its inputs, until the caller puts their gradients there. All gradient work then
// depends on all outputs, so no pass can merge the two directions.
const auto kPause = DefineOp("pause")
                        .Internal()
                        .Input("outputs", kRepeated)
                        .Infer([](InferContext& ctx) {
                          for (size_t i = 0; i < ctx.num_inputs(); ++i) ctx.Output(ctx.In(i));
                        })
                        .Kernel([](const KernelArgs& args) {
                          for (size_t i = 0; i < args.op.inputs.size(); ++i)
                            args.Set(args.Get(i), i);
                        });

OpList OpsOf(const CompiledBlock& block) {
  OpList ops;
  for (const OpList& group : block.Groups()) ops.insert(ops.end(), group.begin(), group.end());
  return ops;
}

// What `ops` read, or leave for `results`, and do not make themselves.
std::set<Var> Needs(const OpList& ops, const Vars& results) {
  std::set<Var> needs(results.begin(), results.end());
  for (const Op* op : ops) needs.insert(op->inputs.begin(), op->inputs.end());
  for (const Op* op : ops) {
    for (const Var var : op->outputs) needs.erase(var);
  }
  return needs;
}

// The operators that `last` depends on, with it, and all the others.
std::pair<OpList, OpList> CutAfter(const OpList& ops, const Op* last) {
  std::set<const Op*> early = {last};
  std::set<Var> needed(last->inputs.begin(), last->inputs.end());
  for (auto op = ops.rbegin(); op != ops.rend(); ++op) {
    if (std::ranges::none_of((*op)->outputs, [&](Var var) { return needed.contains(var); }))
      continue;
    early.insert(*op);
    needed.insert((*op)->inputs.begin(), (*op)->inputs.end());
  }
  std::pair<OpList, OpList> halves;
  for (const Op* op : ops) (early.contains(op) ? halves.first : halves.second).push_back(op);
  return halves;
}

void CheckType(const Program& program, Var var, const LoDTensor& tensor) {
  const VarType type{tensor.dtype(), tensor.shape(), tensor.depth()};
  LODRT_REQUIRE(type == program.Type(var), "\"{}\" is {}, but must be {}.", program.Name(var),
                type.ToString(), program.Type(var).ToString());
}

// Lengths that are merely equal do not count, or the form of a result would depend on the data.
bool ComesFrom(const LoD& lod, const std::shared_ptr<const Layout>& layout) {
  return layout && lod.depth() == 1 && &lod[0] == &layout->lod()[0];
}

LoDTensor Import(const RunContext& context, const Function::Tensor& tensor) {
  return tensor.layout ? tensor.layout->Gather(context, tensor.rows) : tensor.rows;
}

// Takes the values of `vars` out of the frame, into their layouts and memory of their own.
void Export(const RunContext& context, Frame& frame, const Vars& vars,
            std::vector<Function::Tensor>& tensors) {
  for (size_t i = 0; i < vars.size(); ++i) tensors[i].rows = frame.Tensor(vars[i]);
  for (const Var var : vars) frame.Release(var);
  for (auto& [rows, layout] : tensors) {
    if (layout) rows = layout->Scatter(context, rows);
    rows = context.device.Own(std::move(rows));
  }
  RaiseDeviceFault(context.device);
}

}  // namespace

Function::Joined Function::Join(const Program& source, const Vars& outputs, const Vars& wanted,
                                const std::vector<size_t>& seeded, bool training) {
  Vars ends = outputs;
  ends.insert(ends.end(), wanted.begin(), wanted.end());
  Joined joined{Prune(source, ends, training), {}, seeded};
  Graph& graph = joined.graph;
  const auto first_wanted = graph.results.begin() + std::ssize(outputs);
  const Vars made(graph.results.begin(), first_wanted);
  const Vars xs(first_wanted, graph.results.end());

  Builder builder(graph.program, Builder::Mode::kRuntime);
  graph.results = builder.EmitAll("pause", made);
  Vars ys;
  Vars given;
  for (const size_t i : seeded) {
    ys.push_back(made.at(i));
    given.push_back(graph.results[i]);
  }
  const Vars gradients = Gradients(builder, ys, given, xs, {.fill_zeros = false});
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (gradients[i] == kNoVar) continue;
    joined.differentiated.push_back(wanted[i]);
    graph.results.push_back(gradients[i]);
  }
  return joined;
}

Function::Function(const Program& source, const Vars& arguments, const Vars& outputs,
                   const Vars& wanted, const std::vector<size_t>& seeded, bool training,
                   const Device& device)
    : Function(source, arguments, Join(source, outputs, wanted, seeded, training), device) {}

Function::Function(const Program& source, const Vars& arguments, const Joined& joined,
                   const Device& device)
    : plan_(joined.graph.program, joined.graph.results, true, device, PlanningSettings()),
      seeded_(joined.seeded) {
  const Program& program = plan_.program();
  for (const Var var : arguments) {
    const auto found = program.declared.find(source.Name(var));
    arguments_.push_back(found == program.declared.end() ? kNoVar : found->second);
  }
  for (const Var var : joined.differentiated)
    differentiated_.push_back(std::ranges::find(arguments, var) - arguments.begin());
  for (const auto& [name, var] : program.declared) {
    LODRT_REQUIRE(std::ranges::count(arguments_, var) == 1,
                  "The function reads \"{}\", which is not one of its arguments.", name);
  }

  const OpList ops = OpsOf(plan_.main());
  const auto pause = std::ranges::find(ops, &FindOp("pause"), &Op::def);
  LODRT_REQUIRE(
      pause != ops.end(),
      "No result of the function depends on its arguments. Compute such values in the caller.");
  outputs_ = (*pause)->outputs;
  gradients_.assign(plan_.results().begin() + std::ssize(outputs_), plan_.results().end());

  const auto [forward, backward] = CutAfter(ops, *pause);
  std::set<Var> saved = Needs(backward, gradients_);
  for (const Var var : outputs_) saved.erase(var);
  saved_.assign(saved.begin(), saved.end());
  Vars kept = saved_;
  kept.insert(kept.end(), outputs_.begin(), outputs_.end());
  forward_ = {program, forward, kept, device, plan_.settings()};
  backward_ = {program, backward, gradients_, device, plan_.settings()};
}

template <typename Work>
auto Function::Call(const Host& host, const Work& work) const {
  return Guarded(plan_.device(), [&] {
    Settings settings = CurrentSettings();
    settings.threads = host.threads;
    const BorrowedThreads threads(host.start_team);
    const PlanRun run(plan_, settings);
    plan_.device().UseStream(host.gpu, host.stream);
    Frame frame(plan_.program().vars.size());
    auto results = work(run, frame);
    run.Finish();
    return results;
  });
}

// No snapshot is taken after a backward call, when an update is likely, or on a GPU, which packs
// nothing. Values that are kept come from the snapshot, as the caller's memory is only borrowed.
DerivedCache::Values Function::Derive(const PlanRun& run, Frame& frame) {
  const bool keeps = !expects_update_.exchange(false) && plan_.device().kind() == DeviceKind::kCpu;
  const auto snapshot = snapshots_.Match(frame, plan_.derived_from(), keeps);
  const auto find_state = [&](Var var) -> DerivedCache::State {
    if (!snapshot) return {frame.Get(var), std::nullopt};
    return {snapshot->copies.at(var), snapshot->version};
  };
  return derived_.Provide(lease_, run, find_state, frame);
}

Function::Results Function::Forward(const std::vector<Tensor>& arguments, const Host& host) {
  LODRT_REQUIRE(arguments.size() == arguments_.size(),
                "The function takes {} arguments, but has {}.", arguments_.size(),
                arguments.size());
  return Call(host, [&](const PlanRun& run, Frame& frame) {
    Results results;
    Saved& saved = results.saved;
    for (size_t i = 0; i < arguments.size(); ++i) {
      saved.layouts.push_back(arguments[i].layout);
      if (!Reads(i)) continue;
      frame.Set(arguments_[i], Import(run.context(), arguments[i]));
      CheckType(plan_.program(), arguments_[i], frame.Tensor(arguments_[i]));
    }
    if (plan_.settings().check_nan_inf) CheckGivenValues(plan_.device(), plan_.program(), frame);
    const DerivedCache::Values derived = Derive(run, frame);

    forward_.Run(run.context(), frame);
    for (const Var var : saved_) saved.values.emplace_back(var, frame.Get(var));
    for (const Var var : outputs_) {
      const LoDTensor& output = frame.Tensor(var);
      const auto like = std::ranges::find_if(
          saved.layouts, [&](const auto& layout) { return ComesFrom(output.lod(), layout); });
      saved.outputs.push_back(
          {output.WithBuffer({}), like == saved.layouts.end() ? nullptr : *like});
    }
    results.outputs = saved.outputs;
    Export(run.context(), frame, outputs_, results.outputs);
    return results;
  });
}

std::vector<std::optional<LoDTensor>> Function::Backward(const Saved& saved,
                                                         const std::vector<LoDTensor>& gradients,
                                                         const Host& host) {
  expects_update_ = true;
  return Call(host, [&](const PlanRun& run, Frame& frame) {
    for (const auto& [var, value] : saved.values) frame.Refer(var, value);
    auto next = gradients.begin();
    for (const size_t i : seeded_) {
      const auto& [output, layout] = saved.outputs[i];
      LODRT_REQUIRE(next != gradients.end(), "Output {} has no gradient.", i);
      const LoDTensor given = Import(run.context(), {*next++, layout});
      LODRT_REQUIRE(given.dtype() == output.dtype() && given.size() == output.size(),
                    "The gradient on output {} lacks the dtype or the size of that output.", i);
      frame.Set(outputs_[i], output.WithBuffer(given.buffer()));
    }
    backward_.Run(run.context(), frame);

    std::vector<Tensor> found;
    found.reserve(differentiated_.size());
    for (const size_t argument : differentiated_) found.push_back({{}, saved.layouts[argument]});
    Export(run.context(), frame, gradients_, found);
    std::vector<std::optional<LoDTensor>> results(arguments_.size());
    for (size_t i = 0; i < found.size(); ++i)
      results[differentiated_[i]] = std::move(found[i].rows);
    return results;
  });
}

}  // namespace lodrt
