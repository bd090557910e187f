// Every operator stays as it is, and runs on a little more than the chunk:
//   - A window runs on the chunk joined to the entries that it still needs of earlier ones. Of its
//     outputs, those are kept that are new, and that no later entry can change.
//   - A loop starts from the memories that it ended with.
//   - A window that looks ahead falls behind its input. Where such values meet others, those wait.
// So each row comes from the same kernel and the same operands as in the whole sequence.

#include "framework/files/stream_rewrite.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "framework/files/servable.h"
#include "framework/files/stream_builder.h"
#include "framework/files/stream_clock.h"
#include "framework/ir/op_names.h"
#include "framework/ir/op_registry.h"
#include "framework/ir/prune.h"
#include "framework/ir/rewriter.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

using Kind = TimeDependence::Kind;

[[noreturn]] void Refuse(const Op& op, std::string_view reason) {
  Fail(ErrorKind::kValue, "The model cannot stream: the operator {}{} {}.", UsersName(op),
       BuiltAt(op.origin), reason);
}

class StreamRewriter final : public Rewriter {
 public:
  explicit StreamRewriter(const Graph& graph) : Rewriter(graph), facts_(old().vars.size()) {}

  const std::vector<StreamBuilder::State>& states() const { return stream_->states(); }
  StreamTiming TimingOf(Var var) const { return facts_[var].clock.Timing(); }

 private:
  // What an old variable of the root block is in the run of one chunk.
  struct Fact {
    bool is_chunk = false;  // Its sequences are the next pieces of those of the whole.
    StreamClock clock;

    // Or the operator by which it sums up all chunks so far, so that only the last one is right.
    const Op* summary = nullptr;

    // The passes order a sum's terms by which are products, and by the ids that they depend on. To
    // keep the bits, such a term never waits itself, but is computed late, from values that did.
    bool is_late = false;
    bool is_by_id = false;
    bool has_waited = false;  // Whether it is late, and some of those values had to wait.
  };

  void Copy(const Ops& ops, Builder& builder) override {
    if (!builder.is_root()) return Rewriter::Copy(ops, builder);
    Vars chunks;
    for (const InputSpec& input : old().inputs) {
      facts_[input.var].is_chunk = input.type.depth > 0;
      if (input.type.depth > 0) chunks.push_back(Map(input.var));
    }
    LODRT_REQUIRE(!chunks.empty(),
                  "The model cannot stream: none of its inputs is a sequence. Declare one with "
                  "lod_level=1.");
    stream_.emplace(builder, chunks);
    for (const auto& op : ops) {
      builder.origin() = op->origin;
      Rewrite(*op, builder);
    }
  }

  void Rewrite(const Op& op, Builder& builder) {
    // Fills and constants count the samples this way, which no cut changes.
    if (op.Is("broadcast_rows") && old().Type(op.inputs[1]).depth == 0)
      return Bind(op.outputs[0], builder.Emit(op.type(), {Map(op.inputs[0]), stream_->samples()}));

    Fact fact;
    Vars chunks;
    std::vector<StreamClock> clocks;
    for (const Var var : op.inputs) {
      if (facts_[var].is_chunk && std::ranges::count(chunks, var) == 0) chunks.push_back(var);
      if (facts_[var].is_chunk || facts_[var].summary) clocks.push_back(facts_[var].clock);
      if (fact.summary == nullptr) fact.summary = facts_[var].summary;
    }
    if (!clocks.empty()) fact.clock = clocks_.Slowest(clocks);
    if (chunks.empty()) {
      CopyOp(op, builder);
      for (const Var var : op.outputs) facts_[var] = fact;
      return;
    }

    const TimeDependence dependence = DependenceOnTime(old(), op);
    Check(op, dependence, fact.summary);
    const std::map<Var, Var> replaced = Align(chunks, fact.clock, builder);
    fact.has_waited = !replaced.empty();
    builder.origin() = op.origin;
    if (const auto reach = Emit(op, dependence, builder))
      fact.clock = clocks_.After(fact.clock, *reach);
    for (const auto& [old_var, new_var] : replaced) Bind(old_var, new_var);
    Note(op, chunks, fact);
  }

  void Check(const Op& op, const TimeDependence& dependence, const Op* summary) const {
    if (dependence.kind == Kind::kBackwards)
      Refuse(op, "runs in reverse, so it needs the end of the sequence. Use a forward layer");
    if (dependence.kind == Kind::kWhole || dependence.kind == Kind::kUnknown) {
      Refuse(op,
             "may need the whole sequence for any of its rows. Use one that looks a bounded "
             "number of rows back and ahead, or a forward loop");
    }
    if (summary != nullptr) {
      Refuse(*summary, fmt::format("needs the whole sequence, and {}{} gives its result to each "
                                   "row. Compute a running value in a forward loop instead",
                                   UsersName(op), BuiltAt(op.origin)));
    }
    const std::set<Var> whole = SeenWhole(op, dependence);
    const std::set<Var> stepped = Stepped(op, whole);
    for (const Var var : op.inputs) {
      if (facts_[var].is_chunk && whole.contains(var)) {
        Refuse(op, fmt::format("reads all of {} for each row, as attention with no bound on its "
                               "window does. Read a bounded window of it instead",
                               Quote(old().Name(var))));
      }
      if (!facts_[var].is_chunk && old().Type(var).depth > 0 && stepped.contains(var)) {
        Refuse(op, fmt::format("pairs the rows of an input with those of {}, which does not come "
                               "in chunks. Make that an input too",
                               Quote(old().Name(var))));
      }
    }
  }

  // The inputs that each entry of the result reads whole.
  std::set<Var> SeenWhole(const Op& op, const TimeDependence& dependence) const {
    std::set<Var> whole;
    if (op.loop && old().Type(op.loop->table).depth == 0) {
      for (const Loop::Binding& input : op.loop->static_inputs) whole.insert(input.outer);
    } else if (dependence.kind == Kind::kWindow) {
      whole.insert(op.inputs.begin() + dependence.windowed_inputs, op.inputs.end());
    }
    return whole;
  }

  // The inputs whose entries pair up with those of the result.
  static std::set<Var> Stepped(const Op& op, const std::set<Var>& whole) {
    std::set<Var> stepped;
    std::ranges::copy_if(op.inputs, std::inserter(stepped, stepped.end()),
                         [&](Var var) { return !whole.contains(var); });
    for (size_t i = 0; op.loop && i < op.loop->step_inputs.size(); ++i)
      stepped.insert(op.loop->step_inputs[i].outer);
    return stepped;
  }

  // The values that `chunks` are, or are computed late from, each with whether it holds ids.
  std::map<Var, bool> Sources(const Vars& chunks) const {
    std::map<Var, bool> sources;
    for (Vars pending = chunks; !pending.empty();) {
      const Var var = pending.back();
      pending.pop_back();
      if (!facts_[var].is_chunk || !sources.emplace(var, false).second || !facts_[var].is_late)
        continue;
      const Vars& inputs = old().vars[var].producer->inputs;
      pending.insert(pending.end(), inputs.begin(), inputs.end());
    }
    for (const auto& [var, unused] : sources) {
      const Op* op = old().vars[var].producer;
      if (facts_[var].is_late && op->Is("embedding")) sources.at(op->inputs[1]) = true;
    }
    return sources;
  }

  // Binds `chunks` to values that keep the time of `clock`. Returns the bindings that it replaced.
  std::map<Var, Var> Align(const Vars& chunks, const StreamClock& clock, Builder& builder) {
    const auto is_ahead = [&](Var var) { return facts_[var].clock != clock; };
    const auto waits = [&](Var var) { return is_ahead(var) || facts_[var].has_waited; };
    if (chunks.size() == 1 || std::ranges::none_of(chunks, waits)) return {};

    const std::map<Var, bool> sources = Sources(chunks);
    // Ids wait together, so that they stay in their order.
    const bool ids_wait = std::ranges::any_of(
        sources, [&](const auto& source) { return source.second && is_ahead(source.first); });
    std::map<Var, Var> replaced;
    Vars early;
    Var pace = kNoVar;
    for (const auto& [var, holds_ids] : sources) {
      if (facts_[var].is_late) continue;
      if (is_ahead(var) || (holds_ids && ids_wait)) {
        early.push_back(var);
        replaced[var] = Map(var);
      } else {
        pace = Map(var);
      }
    }
    Bind(early, stream_->HoldBack(Map(early), pace));

    // Variables are numbered in the order of their operators.
    std::set<const Op*> copied;
    for (const auto& [var, unused] : sources) {
      const Op* op = old().vars[var].producer;
      if (!facts_[var].is_late || !copied.insert(op).second) continue;
      for (const Var output : op->outputs) replaced[output] = Map(output);
      builder.origin() = op->origin;
      Bind(op->outputs, builder.EmitAll(op->type(), Map(op->inputs), op->attrs));
    }
    return replaced;
  }

  // Returns how the result falls behind the inputs, if it does.
  std::optional<Reach> Emit(const Op& op, const TimeDependence& dependence, Builder& builder) {
    const Var result = op.outputs[0];
    if (dependence.kind == Kind::kWindow) return EmitWindow(op, dependence, builder);
    if (dependence.kind == Kind::kRecut) return EmitRecut(op, builder);
    if (dependence.kind == Kind::kRecurrent) {
      EmitLoop(op, builder);
    } else if (dependence.kind == Kind::kPosition) {
      Bind(result, stream_->Positions(Map(op.inputs[0])));
    } else if (dependence.kind == Kind::kLength) {
      Bind(result, stream_->Length(Map(op.inputs[0])));
    } else if (dependence.kind == Kind::kPool) {
      Bind(result, stream_->Pool(Map(op.inputs), op.attrs));
    } else {
      CopyOp(op, builder);
    }
    return std::nullopt;
  }

  Reach EmitWindow(const Op& op, const TimeDependence& dependence, Builder& builder) {
    using Skipping = TimeDependence::Skipping;
    Vars inputs = Map(op.inputs);
    // The entries of its inputs were paired from the front, so they must also end together.
    for (int i = 1; i < dependence.windowed_inputs; ++i)
      inputs[i] =
          builder.Emit("lod_reset", {inputs[i], inputs[0]}, {{"across_samples", int64_t{0}}});

    // If nothing is held back, the entries of the first input that have new outputs are its chunk.
    const bool by_first_input = dependence.skipping == Skipping::kByFirstInput;
    const bool takes_chunk = by_first_input && dependence.reach.last == 0;
    const auto first = inputs.begin() + (takes_chunk ? 1 : 0);
    auto [entries, start, stop] =
        stream_->Buffer({first, inputs.begin() + dependence.windowed_inputs}, dependence.reach);
    std::ranges::copy(entries, first);
    // Its bounds come after its fill, which so cannot be left out.
    if (op.Is("sequence_window") && inputs.size() == 1)
      inputs.push_back(ZerosAround(inputs[0], dependence.reach, builder));
    if (dependence.skipping == Skipping::kByBounds) inputs.insert(inputs.end(), {start, stop});
    if (by_first_input && !takes_chunk) {
      inputs[0] = stream_->Slice(inputs[0], start, kNoVar);
      stop = builder.Emit("sub", {stop, std::exchange(start, kNoVar)});
    }

    Vars outputs = builder.EmitAll(op.type(), inputs, op.attrs);
    for (Var& output : outputs) {
      if (dependence.skipping != Skipping::kByBounds && !takes_chunk)
        output = stream_->Slice(output, start, stop);
    }
    Bind(op.outputs, outputs);
    return dependence.reach;
  }

  // For each sample, a row of zeros for each place that a window can reach outside `entries`.
  Var ZerosAround(Var entries, const Reach& reach, Builder& builder) const {
    VarType type = builder.Type(entries);
    type.shape.insert(type.shape.begin(), reach.last - reach.first);
    const Var zeros =
        builder.Emit("broadcast_to", {builder.Constant(type.dtype, 0)}, {{"shape", type.shape}});
    return builder.Emit("broadcast_rows", {zeros, stream_->samples()});
  }

  // In two steps, through the widest rows that divide both those of the input and of the result.
  Reach EmitRecut(const Op& op, Builder& builder) {
    const int64_t from = old().Type(op.inputs[0]).width();
    const int64_t to = old().Type(op.outputs[0]).width();
    const int64_t common = std::gcd(from, to);
    Var parts = builder.Emit(op.type(), Map(op.inputs), {{"shape", Shape{common}}});
    if (to > common) parts = stream_->HoldBack({parts}, kNoVar, to / common)[0];
    Bind(op.outputs[0], builder.Emit(op.type(), {parts}, op.attrs));
    return {.stride = to / common, .upsampling = from / common, .last = to / common - 1};
  }

  void EmitLoop(const Op& op, Builder& builder) {
    std::vector<size_t> states;
    for (const Loop::Memory& memory : op.loop->memories) {
      resumed_[memory.inner] =
          stream_->Resume(old().Type(memory.final), Map(memory.initial), states.emplace_back());
    }
    CopyOp(op, builder);
    for (size_t i = 0; i < states.size(); ++i)
      stream_->Carry(states[i], Map(op.loop->memories[i].final));
  }

  Var InitialOf(const Loop::Memory& memory) const override {
    const auto found = resumed_.find(memory.inner);
    return found != resumed_.end() ? found->second : Rewriter::InitialOf(memory);
  }

  void Note(const Op& op, const Vars& chunks, Fact fact) {
    const auto is = [&](bool Fact::*flag) {
      return [&, flag](Var var) { return facts_[var].*flag; };
    };
    const bool row_wise = op.def->op_class == OpClass::kRowWise;
    fact.is_by_id =
        op.Is("embedding") || (row_wise && std::ranges::all_of(chunks, is(&Fact::is_by_id)));
    const bool has_products =
        op.def->product || (op.Is("add") && std::ranges::any_of(chunks, is(&Fact::is_late)));
    const Op* reader = usage().SoleReader(op.outputs[0]);
    const bool is_table = old().Type(op.outputs[0]).kind == VarKind::kRankTable;
    fact.is_late =
        is_table || fact.is_by_id || (has_products && reader != nullptr && reader->Is("add"));
    fact.has_waited =
        fact.is_late && (fact.has_waited || std::ranges::any_of(chunks, is(&Fact::has_waited)));
    for (const Var var : op.outputs) {
      fact.is_chunk = old().Type(var).depth > 0 || is_table;
      fact.summary = fact.is_chunk ? nullptr : &op;
      facts_[var] = fact;
    }
  }

  std::vector<Fact> facts_;
  StreamClocks clocks_;
  std::optional<StreamBuilder> stream_;
  std::map<Var, Var> resumed_;  // By each old memory.
};

// Adds to `outputs` the next values of the states that they need, and of the phase, which is first.
void AddStates(const Program& program, const std::vector<StreamBuilder::State>& states,
               NamedOutputs& outputs) {
  std::map<Var, Var> next_values;
  for (const auto& [input, next] : states) next_values[input] = next;
  std::set<Var> needed;
  Vars pending = {states.front().input};
  for (const NamedOutput& output : outputs) pending.push_back(output.var);
  while (!pending.empty()) {
    const Var var = pending.back();
    pending.pop_back();
    if (!needed.insert(var).second) continue;
    if (next_values.contains(var)) pending.push_back(next_values[var]);
    if (const Op* op = program.vars[var].producer)
      pending.insert(pending.end(), op->inputs.begin(), op->inputs.end());
  }
  for (const auto& [input, next] : states) {
    if (needed.contains(input)) outputs.push_back({program.Name(input), next, /*is_state=*/true});
  }
}

Vars VarsOf(const NamedOutputs& outputs) {
  Vars vars;
  for (const NamedOutput& output : outputs) vars.push_back(output.var);
  return vars;
}

void Renumber(NamedOutputs& outputs, const Vars& vars) {
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].var = vars[i];
}

void CheckPorts(const Program& program, const NamedOutputs& outputs) {
  for (const NamedOutput& output : outputs) {
    LODRT_REQUIRE(!output.is_state,
                  "The model has the state {}, but a stream derives its own. Save a model of whole "
                  "sequences, with no state=.",
                  Quote(output.name));
    LODRT_REQUIRE(program.Type(output.var).is_tensor(),
                  "The model cannot stream: the output {} is a rank table, which needs whole "
                  "sequences. Leave it out.",
                  Quote(output.name));
  }
  for (const InputSpec& input : program.inputs) {
    for (const std::string& name : {input.name, input.source}) {
      LODRT_REQUIRE(name != kStreamEndKey && !name.starts_with("stream."),
                    "A stream keeps the name {} for an input of its own. Rename yours.",
                    Quote(name));
    }
  }
}

}  // namespace

ParsedProgram RewriteAsStream(const Program& program, const NamedOutputs& outputs) {
  NamedOutputs named = outputs;
  Graph whole = Prune(program, VarsOf(named), /*training=*/false);
  // The passes will see equal operators as one, so the rewrite must too.
  whole = Rewriter(whole).Run();
  Renumber(named, whole.results);
  CheckServable(whole.program, named);
  CheckPorts(whole.program, named);

  StreamRewriter rewriter(whole);
  const Graph chunked = rewriter.Run();
  for (NamedOutput& output : named) output.timing = rewriter.TimingOf(output.var);
  Renumber(named, chunked.results);
  AddStates(chunked.program, rewriter.states(), named);
  Graph pruned = Prune(chunked.program, VarsOf(named), /*training=*/false);
  Renumber(named, pruned.results);
  return {std::move(pruned.program), std::move(named)};
}

}  // namespace lodrt
