#include "framework/files/streamable.h"

#include <algorithm>
#include <set>

#include "framework/ir/op_names.h"
#include "framework/ir/op_registry.h"
#include "framework/ir/time_dependence.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

using Kind = TimeDependence::Kind;

// Each completes "the operator X ...", and ends with the mend.
constexpr const char* kReadsLater =
    "reads later rows, which a chunk lacks. Use only operators that look back, or run whole "
    "sequences";
constexpr const char* kReadsEarlier =
    "reads earlier rows, and no state holds those of the chunk before. Keep them in a state, and "
    "pass it as fill or join it to the chunk with sequence_concat. Or save with stream=True "
    "instead";
constexpr const char* kRunsBackwards =
    "runs in reverse, so it needs the end of the sequence. Use a forward layer, or run whole "
    "sequences";
constexpr const char* kStartsAfresh =
    "has a memory that no state carries from chunk to chunk. Start it from an input, and pair that "
    "input with its final value in state=";
constexpr const char* kSeesOneChunk =
    "takes each chunk for a whole sequence. Combine its result with a state, or run whole "
    "sequences";
constexpr const char* kSpreadsSummary =
    "gives each row a value that depends on where the chunk ends. Compute a running value in a "
    "loop with a state, or run whole sequences";

struct Flaw {
  const Op* op = nullptr;
  const char* cause = nullptr;
};

// How a variable in the run of one chunk relates to itself in the run of the whole.
struct Fact {
  bool is_chunk = false;  // Its outermost sequences are pieces of the whole's.
  bool has_past = false;  // A state's rows have been joined to them.
  bool is_final = false;  // It sums up all chunks so far, so it is right only after the last.
  std::set<Var> starts;   // The states that it is made of, as they were before this chunk.

  // An operator that took the chunk for the whole, such as a pool. A state may still make up for
  // that, as in `total + sequence_pool(x, "sum")`.
  const Op* local = nullptr;

  Flaw flaw;  // Nothing makes up for this.

  void Spoil(const Op* op, const char* cause) {
    if (flaw.op == nullptr) flaw = {op, cause};
  }

  void Join(const Fact& other) {
    is_chunk |= other.is_chunk;
    has_past |= other.has_past;
    is_final |= other.is_final;
    starts.insert(other.starts.begin(), other.starts.end());
    if (local == nullptr) local = other.local;
    Spoil(other.flaw.op, other.flaw.cause);
  }
};

// Follows each variable from the inputs on, and notes its Fact.
class ChunkAnalysis {
 public:
  ChunkAnalysis(const Program& program, const NamedOutputs& outputs)
      : program_(program), facts_(program.vars.size()) {
    for (const NamedOutput& output : outputs) {
      if (!output.is_state) continue;
      const Var state = std::ranges::find(program.inputs, output.name, &InputSpec::source)->var;
      next_[state] = output.var;
      facts_[state].starts = {state};
    }
    Visit(program.ops);  // With no chunks yet, this only finds what is made of states.
    const std::set<Var> cut = FindCutValues(outputs);
    for (const InputSpec& input : program.inputs)
      facts_[input.var].is_chunk = cut.contains(input.var) && !next_.contains(input.var);
    Visit(program.ops);
  }

  Flaw FlawOf(const NamedOutput& output) const {
    const Fact& fact = facts_[output.var];
    if (fact.flaw.op != nullptr || fact.local == nullptr || output.is_state) return fact.flaw;
    // A chunk's own sum or length is of use as it is, since those of all chunks add up.
    const Op& op = *fact.local;
    const bool adds_up =
        op.Is("sequence_lengths") || (op.Is("sequence_pool") && op.String("kind") == "sum");
    return adds_up && op.outputs[0] == output.var ? Flaw{} : Flaw{&op, kSeesOneChunk};
  }

 private:
  bool HasSequences(Var var) const { return program_.Type(var).depth > 0; }
  bool IsCarried(Var var) const { return !facts_[var].starts.empty(); }

  // A sequence input may be cut into chunks, or fed whole each time, as the source of a translation
  // is. It is cut if its rows line up with those of an output, or with the steps of a loop that has
  // a state. With no such input, all are cut, unless a state attends to some.
  std::set<Var> FindCutValues(const NamedOutputs& outputs) const {
    Vars pending;
    for (const NamedOutput& output : outputs) pending.push_back(output.var);
    bool attends = false;
    for (const auto& op : program_.ops) {
      attends |= op->Is("sequence_expand") && IsCarried(op->inputs[0]);
      if (!op->loop) continue;
      const auto is_carried = [&](const Loop::Memory& memory) { return IsCarried(memory.initial); };
      if (std::ranges::none_of(op->loop->memories, is_carried)) continue;
      for (const Loop::Binding& input : op->loop->step_inputs) pending.push_back(input.outer);
    }
    std::set<Var> cut;
    while (!pending.empty()) {
      const Var var = pending.back();
      pending.pop_back();
      if (!HasSequences(var) || !cut.insert(var).second) continue;
      const Op* op = program_.vars[var].producer;
      if (op != nullptr && op->loop) {
        for (const Loop::Binding& input : op->loop->step_inputs) pending.push_back(input.outer);
      } else if (op != nullptr) {
        pending.insert(pending.end(), op->inputs.begin(), op->inputs.end());
      }
    }
    if (!cut.empty() || attends) return cut;
    for (const InputSpec& input : program_.inputs) {
      if (HasSequences(input.var)) cut.insert(input.var);
    }
    return cut;
  }

  Fact Joined(const Vars& vars) const {
    Fact fact;
    for (const Var var : vars) fact.Join(facts_[var]);
    return fact;
  }

  void Set(Var var, Fact fact) {
    if (fact.is_chunk && !HasSequences(var)) {
      fact.is_final = true;
      fact.is_chunk = fact.has_past = false;
    }
    facts_[var] = std::move(fact);
  }

  void Visit(const Ops& ops) {
    for (const auto& op : ops) {
      if (op->control) {
        VisitControl(*op);
        continue;
      }
      const Fact fact = op->loop ? AfterLoop(*op) : After(*op);
      for (const Var var : op->outputs) Set(var, fact);
    }
  }

  // A `while` is followed for one turn.
  void VisitControl(const Op& op) {
    for (const Control::Block& block : op.control->blocks) {
      for (size_t i = 0; i < block.arguments.size(); ++i)
        facts_[block.arguments[i]] = facts_[op.control->initial[i]];
      Visit(block.ops);
      for (size_t i = 0; i < block.arguments.size(); ++i)
        facts_[block.arguments[i]].Join(facts_[block.results[i]]);
    }
    const std::map<Var, ControlSources> sources = Sources(op);
    for (const Var var : op.outputs) Set(var, Joined(sources.at(var).values));
  }

  Fact After(const Op& op) const {
    // Fills and constants count the samples this way, which no cut changes.
    if (op.Is("broadcast_rows") && !HasSequences(op.inputs[1])) return facts_[op.inputs[0]];
    Fact fact = Joined(op.inputs);
    const auto is_start = [&](Var var) { return IsCarried(var) && facts_[var].local == nullptr; };
    if (std::ranges::any_of(op.inputs, is_start)) fact.local = nullptr;
    // A loop over a rank table or an array is judged where it runs, if at all.
    if (!fact.is_chunk || op.Is("lod_rank_table")) return fact;

    if (fact.has_past) {
      // The slice is taken to drop the past again, so what follows needs a state of its own.
      if (!op.Is("sequence_slice")) return fact;
      return {.is_chunk = true, .starts = {}, .flaw = fact.flaw};
    }
    if (op.Is("sequence_expand") || (op.Is("sequence_repeat") && op.Int("level") == 0)) {
      const Fact& spread = facts_[op.inputs[0]];
      if (spread.is_final || (spread.is_chunk && op.Is("sequence_repeat")))
        fact.Spoil(spread.local != nullptr ? spread.local : &op, kSpreadsSummary);
      return fact;
    }
    const TimeDependence dependence = DependenceOnTime(program_, op);
    const Kind kind = dependence.kind;
    if (kind != Kind::kNone && kind != Kind::kRecut && kind != Kind::kUnknown)
      JudgeAlongTime(op, dependence, fact);
    return fact;
  }

  // How many entries of the past a state can stand for, as the fill of `op`.
  int64_t EntriesInFill(const Op& op) const {
    if (op.inputs.size() < 2 || !IsCarried(op.inputs[1])) return 0;
    if (!op.Is("sequence_window")) return op.Is("sequence_shift") ? 1 : 0;
    // A window's fill may be one row that is repeated.
    const Shape& shape = program_.Type(op.inputs[1]).shape;
    const Op* source = program_.vars[op.inputs[1]].producer;
    if (source == nullptr || !source->Is("broadcast_to")) return shape[0];
    const Shape& given = program_.Type(source->inputs[0]).shape;
    return given.size() == shape.size() ? given[0] : 1;
  }

  void JudgeAlongTime(const Op& op, const TimeDependence& dependence, Fact& fact) const {
    if (op.Is("sequence_concat") && !fact.starts.empty()) {
      fact.has_past = true;
      return;
    }
    fact.starts.clear();
    // A slice of a chunk may be on its way into a state, so it is judged by its use.
    if (dependence.kind == Kind::kWindow && !op.Is("sequence_slice")) {
      const Reach& reach = dependence.reach;
      const bool grows = reach.last < 0 ||
                         (op.Is("sequence_shift") && op.Int("grow") != 0 && op.Int("shift") != 0);
      if (reach.last > 0) fact.Spoil(&op, kReadsLater);
      if (-reach.first / reach.upsampling > EntriesInFill(op)) fact.Spoil(&op, kReadsEarlier);
      if (grows || reach.stride > 1) fact.Spoil(&op, kSeesOneChunk);
    } else if (op.Is("sequence_reverse") || op.Is("sequence_softmax") || op.Is("crf_decode")) {
      fact.Spoil(&op, kReadsLater);
    } else if (op.Is("sequence_pool") && op.String("kind") == "last") {
      // The last chunk's is the whole's, as a loop's final memory is.
    } else if (fact.local == nullptr) {
      fact.local = &op;
    }
  }

  Fact AfterLoop(const Op& op) {
    const Loop& loop = *op.loop;
    Fact fact = Joined(op.inputs);
    fact.starts.clear();
    if (!fact.is_chunk || fact.has_past || program_.Type(loop.table).depth > 0) return fact;

    Vars stepped;
    for (const Loop::Binding& input : loop.step_inputs) stepped.push_back(input.outer);
    const Fact steps = Joined(stepped);
    if (steps.local != nullptr) fact.Spoil(steps.local, kSeesOneChunk);
    for (const Loop::Binding& input : loop.static_inputs) {
      const Fact& seen = facts_[input.outer];
      if (seen.is_chunk) fact.Spoil(&op, kReadsLater);
      if (seen.is_final && steps.is_chunk) fact.Spoil(&op, kSpreadsSummary);
    }
    for (const Loop::Memory& memory : loop.memories) {
      if (!steps.is_chunk || memory.update == memory.inner) continue;
      const auto takes_final = [&](Var state) {
        return SourcesOfNext(state).contains(memory.final);
      };
      if (loop.reverse) fact.Spoil(&op, kRunsBackwards);
      if (std::ranges::none_of(facts_[memory.initial].starts, takes_final))
        fact.Spoil(&op, kStartsAfresh);
    }
    return fact;
  }

  // What the next value of `state` is made of, as far back as the outputs of loops.
  const std::set<Var>& SourcesOfNext(Var state) {
    const auto [entry, is_new] = sources_of_next_.try_emplace(state);
    for (Vars pending(is_new ? 1 : 0, next_.at(state)); !pending.empty();) {
      const Var var = pending.back();
      pending.pop_back();
      const Op* op = program_.vars[var].producer;
      if (!entry->second.insert(var).second || op == nullptr) continue;
      if (op->control) {
        const Vars values = Sources(*op).at(var).values;
        pending.insert(pending.end(), values.begin(), values.end());
      }
      if (!op->loop) {
        pending.insert(pending.end(), op->inputs.begin(), op->inputs.end());
        continue;
      }
      // The last output of a cell is often its memory too, so it stands for the finals.
      if (!HasSequences(var)) continue;
      for (const Loop::Memory& memory : op->loop->memories) entry->second.insert(memory.final);
    }
    return entry->second;
  }

  const Program& program_;
  std::vector<Fact> facts_;
  std::map<Var, Var> next_;  // By the input of each state.
  std::map<Var, std::set<Var>> sources_of_next_;
};

}  // namespace

std::optional<std::string> FindStreamingProblem(const Program& program,
                                                const NamedOutputs& outputs) {
  if (std::ranges::none_of(outputs, &NamedOutput::is_state)) return std::nullopt;
  const ChunkAnalysis analysis(program, outputs);
  for (const NamedOutput& output : outputs) {
    const Flaw flaw = analysis.FlawOf(output);
    if (flaw.op == nullptr) continue;
    return fmt::format(
        "In chunks, the output {} will differ from that of the whole sequence: the "
        "operator {}{} {}.",
        Quote(output.name), UsersName(*flaw.op), BuiltAt(flaw.op->origin), flaw.cause);
  }
  return std::nullopt;
}

}  // namespace lodrt
