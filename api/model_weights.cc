#include "api/model_weights.h"

#include <map>

#include "engine/product/packed_linear.h"
#include "framework/runtime/narrow_stream.h"
#include "platform/error.h"

namespace lodrt {
namespace {

std::vector<const Op*> OpsOf(const CompiledBlock& block) {
  std::vector<const Op*> ops;
  for (const auto& group : block.Groups()) ops.insert(ops.end(), group.begin(), group.end());
  return ops;
}

// The variables that every run of `plan` needs, and that no feed decides.
std::set<Var> ConstantsOf(const Plan& plan) {
  std::set<Var> read(plan.results().begin(), plan.results().end());
  for (const Op* op : OpsOf(plan.main())) read.insert(op->inputs.begin(), op->inputs.end());
  std::set<Var> constants(plan.derived_vars().begin(), plan.derived_vars().end());
  for (const StateSpec& state : plan.program().states) {
    if (read.contains(state.var) || plan.settings().check_nan_inf) constants.insert(state.var);
  }
  return constants;
}

}  // namespace

int64_t ModelWeights::StoredBytes() const {
  const std::lock_guard lock(mutex_);
  int64_t bytes = 0;
  for (const auto& [name, stream] : stored_) bytes += stream.bytes();
  return bytes;
}

void ModelWeights::Round(NarrowWeights& narrow) {
  if (narrow.axes.empty()) return;
  const auto rounded = NarrowAll(Streams(), narrow);
  const std::lock_guard lock(mutex_);
  for (const auto& [name, weight] : rounded) {
    held_.erase(name);
    stored_[name] = Widen(weight);
  }
}

void ModelWeights::HoldAll() {
  const auto device_lock = device_.BeginRun();
  const std::lock_guard lock(mutex_);
  HoldAllBut({});
}

ModelWeights::Constants ModelWeights::Provide(const PlanRun& run) {
  const Program& program = run.plan().program();
  const std::set<Var> needed = ConstantsOf(run.plan());
  Frame frame(program.vars.size());
  const std::lock_guard lock(mutex_);
  try {
    // Deriving comes first, so that its temporaries are gone before the other weights come in.
    std::set<std::string> stay_stored = Derive(run, needed, frame);
    for (const StateSpec& state : program.states) {
      if (needed.contains(state.var)) stay_stored.erase(state.name);
    }
    HoldAllBut(stay_stored);
  } catch (const Error& error) {
    if (!is_checked_ || stored_.empty() || error.kind() == ErrorKind::kMemory) throw;
    Fail(error.kind(),
         "{} New flags need weights from that file, which may have been overwritten since. Load "
         "the model again.",
         error.what());
  }
  is_checked_ = true;

  for (const StateSpec& state : program.states) {
    if (needed.contains(state.var)) frame.Set(state.var, held_.at(state.name));
  }
  Constants constants;
  for (const Var var : needed) constants.emplace_back(var, frame.Get(var));
  return constants;
}

TensorStreams ModelWeights::Streams() const {
  const std::lock_guard lock(mutex_);
  TensorStreams streams = stored_;
  for (const auto& [name, tensor] : held_) streams[name] = StreamOf(device_, tensor);
  return streams;
}

// One operator at a time, so that a stored weight is in memory only from its first reader to its
// last.
std::set<std::string> ModelWeights::Derive(const PlanRun& run, const std::set<Var>& kept,
                                           Frame& frame) const {
  const Plan& plan = run.plan();
  const Program& program = plan.program();
  const std::vector<const Op*> ops = OpsOf(plan.derived());
  std::map<Var, const Op*> last_use;
  for (const Op* op : ops) {
    for (const Var var : op->inputs) last_use[var] = op;
    for (const Var var : op->outputs) last_use[var] = op;
  }
  std::set<Var> absent = plan.derived_from();
  const auto bring = [&](Var var) {
    const std::string& name = program.Name(var);
    frame.Set(var,
              held_.contains(name) ? held_.at(name) : Collect(device_, name, stored_.at(name)));
  };

  for (const Op* op : ops) {
    const KernelSpec spec{program, *op, device_, plan.settings()};
    if (PacksStream(*op) && absent.contains(op->inputs[0]) &&
        stored_.contains(program.Name(op->inputs[0]))) {
      const std::string& name = program.Name(op->inputs[0]);
      try {
        frame.Set(op->outputs[0], PackStream(spec, stored_.at(name)));
      } catch (const Error& error) {
        FailToHold(name, error);
      }
    } else {
      for (const Var var : op->inputs) {
        if (absent.erase(var) > 0) bring(var);
      }
      CompiledOp(spec).Run(run.context(), frame);
    }
    for (const Vars* vars : {&op->inputs, &op->outputs}) {
      for (const Var var : *vars) {
        if (last_use.at(var) == op && !kept.contains(var)) frame.Release(var);
      }
    }
    // No run will ask for blocks of those sizes, so the pool would keep them resident for nothing.
    if (!stored_.empty()) device_.pool().Trim();
  }
  if (!ops.empty()) RaiseDeviceFault(device_);

  std::set<std::string> read;
  for (const Var var : plan.derived_from()) read.insert(program.Name(var));
  return read;
}

void ModelWeights::HoldAllBut(const std::set<std::string>& names) {
  for (auto at = stored_.begin(); at != stored_.end();) {
    const auto& [name, stream] = *at;
    if (names.contains(name)) {
      ++at;
    } else {
      held_.emplace(name, Collect(device_, name, stream));
      at = stored_.erase(at);
    }
  }
}

}  // namespace lodrt
