// `recurrent`, which Fluid's StaticRNN writes. Its inputs and outputs are time-major, and inside
// its block their names stand for one step.
//
// It becomes a dynamic_rnn over sequences of equal length. A step that mixes its samples, or that
// treats the batch as a whole, cannot be one. The translation then starts again, and unrolls it.

#include "fluid/rules/loops.h"
#include "framework/ir/loop_builder.h"

namespace lodrt::fluid {
namespace {

constexpr int64_t kMaxUnrolledSteps = 1024;

using Tensors = std::vector<Tensor>;

Shape WithFirst(int64_t dim, Shape shape) {
  shape.insert(shape.begin(), dim);
  return shape;
}

class StaticRnn {
 public:
  explicit StaticRnn(Translator& t)
      : t_(t),
        op_(t.op()),
        inputs_(op_.Inputs("inputs")),
        outputs_(op_.Outputs("outputs")),
        memories_(op_.Strings("ex_states")),
        updates_(op_.Strings("states")) {
    LODRT_REQUIRE(!inputs_.empty(), "it has no step input.");
    LODRT_REQUIRE(memories_.size() == updates_.size() &&
                      memories_.size() == op_.Inputs("initial_states").size(),
                  "each of its memories needs one first value and one update.");
    for (const std::string& name : inputs_) {
      const bool is_lazy = MadeAs(t.Peek(name), Recipe::Kind::kTimeMajor);
      const Tensor& x = time_major_.emplace_back(is_lazy ? t.Peek(name) : t.Get(name));
      LODRT_REQUIRE(x.type.is_tensor() && x.rank() > 0, "a step input is {}, not a tensor.",
                    x.type.ToString());
      if (steps_ == kUnknown) steps_ = x.has_rows() ? x.rows : x.dims()[0];
    }
  }

  void Run() {
    const Tensors stacked = t_.source().empty() ? TypesOnly() : Loop();
    for (size_t i = 0; i < inputs_.size(); ++i) t_.Set(inputs_[i], time_major_[i]);
    for (size_t i = 0; i < outputs_.size(); ++i) t_.Set(outputs_[i], stacked[i]);
  }

 private:
  Tensors Loop() {
    const int64_t block = op_.Int(kSubBlock);
    if (t_.assumptions().plain_loops.contains(block)) return Unrolled();
    try {
      return OnEngine();
    } catch (const Error& error) {
      if (steps_ == kUnknown || steps_ > kMaxUnrolledSteps) {
        throw RuleError(error.kind(),
                        fmt::format("recurrent: its step cannot run as a cell, and can be unrolled "
                                    "only if dim 0 is known and at most {}. {}",
                                    kMaxUnrolledSteps, error.what()));
      }
      GiveUp(t_, block);
    }
  }

  void Step() {
    for (const OpDesc& op : t_.source()[op_.Int(kSubBlock)].ops) t_.Apply(op);
  }

  // A time-major x as a sequence for each sample.
  Tensor Sequences(const Tensor& x) {
    Tensor by_sample = t_.Force(Swapped(t_, x));
    if (!by_sample.padded) by_sample = Rows(t_, by_sample);
    const Tensor padded = Padded(t_, by_sample);
    Tensor out = t_.Like(padded, Ungrouped(t_(padded), padded.hidden()));
    out.rows = by_sample.rows;
    return out;
  }

  // The inverse.
  Tensor TimeMajor(Tensor sequences) {
    const int64_t samples = sequences.rows;
    if (steps_ != kUnknown)
      sequences = Reshape(t_, sequences, WithFirst(kSame, WithFirst(steps_, sequences.type.shape)));
    sequences.rows = samples;
    return Swapped(t_, sequences);
  }

  Var FirstValue(const std::string& name) {
    const Tensor x = t_.Peek(name);
    if (MadeAs(x, Recipe::Kind::kFill) && !x.padded) return x.recipe->of[0].var;
    const Tensor rows = Rows(t_, t_.Force(x));
    return Ungrouped(t_(rows), rows.type.depth);
  }

  Var OneRowEach(const std::string& name) {
    const Tensor x = t_.Get(name);
    LODRT_REQUIRE(x.lead() == 1 && x.type.depth == 0,
                  "its step gives a tensor of dims {}, which has no row for each sample.",
                  FormatShape(x.dims()));
    return x.var;
  }

  Tensors OnEngine() {
    Tensors sequences;
    for (const Tensor& x : time_major_) sequences.push_back(Sequences(x));
    Vars states;
    for (const std::string& name : op_.Inputs("initial_states")) states.push_back(FirstValue(name));
    const Tensor in_step{.type = {}, .rows = sequences[0].rows};

    LoopBuilder loop(t_.builder(), 0, op_.Flag("reverse"));
    Vars outputs;
    {
      const Translator::Scope scope(t_, loop, op_);
      for (size_t i = 0; i < inputs_.size(); ++i)
        t_.Set(inputs_[i], t_.Like(in_step, loop.StepInput(sequences[i].var)));
      for (size_t i = 0; i < states.size(); ++i) {
        states[i] = loop.Memory(states[i]);
        t_.Set(memories_[i], t_.Like(in_step, states[i]));
      }
      Step();
      for (size_t i = 0; i < states.size(); ++i)
        loop.UpdateMemory(states[i], OneRowEach(updates_[i]));
      for (const std::string& name : outputs_) outputs.push_back(loop.Stack(OneRowEach(name)));
      loop.Finish();
    }
    Tensors stacked;
    for (const Var output : outputs) stacked.push_back(TimeMajor(t_.Like(sequences[0], output)));
    return stacked;
  }

  // Gives the variable `name` step `at` of x.
  void SetStep(const std::string& name, const Tensor& x, int64_t at) {
    const Shape first = {0};
    t_.Set(name, x);
    t_.Apply({"slice",
              {{"Input", {name}}},
              {{"Out", {name}}},
              {{"axes", first},
               {"starts", Shape{at}},
               {"ends", Shape{at + 1}},
               {"decrease_axis", first}},
              op_.location});
  }

  Tensors Unrolled() {
    LODRT_REQUIRE(steps_ > 0, "it has no steps.");
    Tensors states;
    for (const std::string& name : op_.Inputs("initial_states")) states.push_back(t_.Get(name));
    std::vector<Tensors> columns(outputs_.size(), Tensors(steps_));
    for (int64_t taken = 0; taken < steps_; ++taken) {
      const int64_t at = op_.Flag("reverse") ? steps_ - 1 - taken : taken;
      for (size_t i = 0; i < inputs_.size(); ++i) SetStep(inputs_[i], time_major_[i], at);
      for (size_t i = 0; i < states.size(); ++i) t_.Set(memories_[i], states[i]);
      Step();
      for (size_t i = 0; i < states.size(); ++i) states[i] = t_.Get(updates_[i]);
      for (size_t i = 0; i < outputs_.size(); ++i) {
        const Tensor y = Rows(t_, t_.Get(outputs_[i]));
        columns[i][at] = t_.Like(y, Shaped(t_(y), WithFirst(1, y.type.shape)));
      }
    }
    Tensors stacked;
    for (Tensors& parts : columns) {
      const Tensor model = Unify(t_, parts);
      Vars vars;
      for (const Tensor& part : parts) vars.push_back(part.var);
      stacked.push_back(Swapped(t_, t_.Like(model, t_.builder().Emit("concat", vars, On(0)))));
    }
    return stacked;
  }

  // While a script builds, there is no block, and each output holds the value of its first step.
  Tensors TypesOnly() {
    Tensors stacked;
    for (const std::string& name : outputs_) {
      const Tensor y = Rows(t_, t_.Get(name));
      const Tensor sequences{.type = y.type.WithDepth(1), .padded = true, .rows = y.rows};
      stacked.push_back(TimeMajor(Placeholder(t_, sequences)));
    }
    return stacked;
  }

  Translator& t_;
  const OpDesc& op_;
  const Names inputs_, outputs_, memories_, updates_;
  Tensors time_major_;  // The inputs.
  int64_t steps_ = kUnknown;
};

const bool kDefined = DefineRules({{"recurrent", [](Translator& t) { StaticRnn(t).Run(); }}});

}  // namespace
}  // namespace lodrt::fluid
