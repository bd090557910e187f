// Fluid's recurrent operators, as ordinary cells of our engine.

#include <array>

#include "fluid/layout.h"
#include "framework/ir/loop_builder.h"

namespace lodrt::fluid {
namespace {

// Fluid's sequence operators cut a sigmoid's argument off here. A gate then stays below 1 by 2e-6,
// which a long sequence adds up.
constexpr double kSigmoidLimit = 13;

class Activation {
 public:
  // As the sequence operators name it.
  Activation(const OpDesc& op, std::string_view attribute, std::string_view absent)
      : name_(op.String(attribute, absent)), limited_(true) {
    LODRT_REQUIRE(is_identity() || name_ == "sigmoid" || name_ == "tanh" || name_ == "relu",
                  "there is no activation {}.", name_);
  }

  // As gru_unit numbers it.
  explicit Activation(int64_t number) {
    constexpr std::array kNames = {"identity", "sigmoid", "tanh", "relu"};
    LODRT_REQUIRE(number >= 0 && number < std::ssize(kNames), "there is no activation {}.", number);
    name_ = kNames[number];
  }

  bool is_identity() const { return name_.empty() || name_ == "identity"; }

  Expr operator()(const Expr& x) const {
    if (is_identity()) return x;
    const bool cuts = limited_ && name_ == "sigmoid";
    return (cuts ? x.Apply("minimum", {x.Constant(kSigmoidLimit)}) : x).Apply(name_);
  }

 private:
  std::string name_;
  bool limited_ = false;
};

Expr Times(const Expr& x, Var weights) {
  return x.Apply("linear", {weights}, {{"transpose", int64_t{0}}});
}

std::vector<Expr> Split(Builder& builder, Var x, const Shape& sizes) {
  std::vector<Expr> parts;
  for (const Var part : builder.EmitAll("split", {x}, {{"axis", int64_t{0}}, {"sizes", sizes}}))
    parts.emplace_back(builder, part);
  return parts;
}

// The width D of a cell whose input holds `gates` times D numbers in a row.
int64_t Width(const Tensor& x, int64_t gates) {
  LODRT_REQUIRE(x.lead() == 1 && x.type.width() > 0 && x.type.width() % gates == 0,
                "its input has the dims {}, but needs rows of {} gates.", FormatShape(x.dims()),
                gates);
  return x.type.width() / gates;
}

// One row for each sequence of x: those of the slot, or zeros.
Expr FirstState(Translator& t, std::string_view slot, const Tensor& x, int64_t width) {
  if (!t.op().Has(slot)) return t(x).Constant(0, {width});
  return t(Pair(t, t.In(slot), Lengths(t, x)));
}

class Gru {
 public:
  struct Step {
    Expr hidden, gates, reset_hidden, candidate;
  };

  // Weight claims to be [D, 3D], but holds a [D, 2D] matrix and then a [D, D] one.
  Gru(Translator& t, int64_t width, Activation gate, Activation candidate)
      : width_(width),
        gate_(std::move(gate)),
        candidate_(std::move(candidate)),
        origin_mode_(t.op().Flag("origin_mode")) {
    CheckShape({width, 3 * width});
    const auto parts =
        Split(t.builder(), Weight(t, "Weight", {-1}), {2 * width * width, width * width});
    gate_weights_ = Shaped(parts[0], {width, 2 * width});
    candidate_weights_ = Shaped(parts[1], {width, width});
    if (t.op().Has("Bias")) bias_ = Weight(t, "Bias", {3 * width});
  }

  Step operator()(Builder& builder, Expr x, const Expr& h) const {
    x = Shaped(x, {3 * width_});
    if (bias_ != kNoVar) x = x + Expr(builder, bias_);
    const auto inputs = Split(builder, x, {2 * width_, width_});
    const Expr gates = gate_(inputs[0] + Times(h, gate_weights_));
    const auto update_and_reset = Split(builder, gates, {width_, width_});
    const Expr& u = update_and_reset[0];
    const Expr reset = update_and_reset[1] * h;
    const Expr c = candidate_(inputs[1] + Times(reset, candidate_weights_));
    return {origin_mode_ ? c + u * (h - c) : h + u * (c - h), gates, reset, c};
  }

 private:
  int64_t width_;
  Activation gate_;
  Activation candidate_;
  bool origin_mode_;
  Var gate_weights_;
  Var candidate_weights_;
  Var bias_ = kNoVar;
};

void GruSequences(Translator& t) {
  const Tensor x = t.In("Input");
  const int level = RequireLevels(t, x);
  const int64_t width = Width(x, 3);
  const Gru cell(t, width, {t.op(), "gate_activation", "sigmoid"}, {t.op(), "activation", "tanh"});
  const Var first = FirstState(t, "H0", x, width);

  LoopBuilder loop(t.builder(), level, t.op().Flag("is_reverse"));
  const Expr step(loop, loop.StepInput(x.var));
  const Expr h(loop, loop.Memory(first));
  const Expr next = cell(loop, step, h).hidden;
  loop.UpdateMemory(h, next);
  const Var hidden = loop.Stack(next);
  loop.Finish();
  t.Out("Hidden", t.Like(x, hidden));
}

void GruUnit(Translator& t) {
  std::vector<Tensor> both = {Rows(t, t.In("Input")), t.In("HiddenPrev")};
  Tensor model = Unify(t, both);
  model.levels = 0;
  const Gru cell(t, Width(both[0], 3), Activation(t.op().Int("gate_activation", 1)),
                 Activation(t.op().Int("activation", 2)));
  const Gru::Step step = cell(t.builder(), t(both[0]), t(both[1]));
  t.Out("Hidden", t.Like(model, step.hidden));
  t.Out("ResetHiddenPrev", t.Like(model, step.reset_hidden));
  t.Out("Gate",
        t.Like(model, step.gates.Apply("concat", {step.candidate}, {{"axis", int64_t{0}}})));
}

Expr Clipped(const Expr& x, double limit) {
  if (limit <= 0) return x;
  return x.Apply("maximum", {x.Constant(-limit)}).Apply("minimum", {x.Constant(limit)});
}

// Both lstm and lstmp. The gates lie in the order candidate, input, forget, output.
void LstmSequences(Translator& t) {
  const OpDesc& op = t.op();
  const Tensor x = t.In("Input");
  const int level = RequireLevels(t, x);
  const int64_t width = Width(x, 4);
  const Activation gate(op, "gate_activation", "sigmoid");
  const Activation on_cell(op, "cell_activation", "tanh");
  const Activation candidate(op, "candidate_activation", "tanh");
  const bool peeps = op.Flag("use_peepholes", true);
  const auto bias = Split(t.builder(), Weight(t, "Bias", {-1}),
                          peeps ? Shape{4 * width, width, width, width} : Shape{4 * width});
  const Expr weights = Weight(t, "Weight", {-1, 4 * width});

  const bool projects = op.type == "lstmp";
  const Var projection = projects ? Var{Weight(t, "ProjWeight", {width, -1})} : kNoVar;
  const auto project = [&](const Expr& h) {
    // Fluid applies the cell's activation, whichever one is asked for.
    const Expr product = Times(h, projection);
    return Activation(op, "proj_activation", "tanh").is_identity() ? product : on_cell(product);
  };
  Expr first_h = FirstState(t, "H0", x, weights.type().shape[0]);
  if (projects && op.Has("H0") && !op.Outputs("OrderedP0").empty()) first_h = project(first_h);
  const Var first_c = FirstState(t, "C0", x, width);

  LoopBuilder loop(t.builder(), level, op.Flag("is_reverse"));
  const Expr step = Shaped({loop, loop.StepInput(x.var)}, {4 * width});
  const Expr h(loop, loop.Memory(first_h));
  const Expr c(loop, loop.Memory(first_c));
  const auto sums = Split(loop, step + bias[0] + Times(h, weights), Shape(4, width));
  const auto gate_at = [&](int i, const Expr& seen) {
    return gate(peeps ? sums[i] + seen * bias[i] : sums[i]);
  };
  const Expr kept = gate_at(2, c) * c;
  const Expr next_c = Clipped(kept + gate_at(1, c) * candidate(sums[0]), op.Float("cell_clip", 0));
  const Expr shown = gate_at(3, next_c);
  Expr next_h = shown * on_cell(next_c);
  if (projects) next_h = Clipped(project(next_h), op.Float("proj_clip", 0));
  loop.UpdateMemory(h, next_h);
  loop.UpdateMemory(c, next_c);
  const Var all_h = loop.Stack(next_h);
  const Var all_c = loop.Stack(next_c);
  loop.Finish();
  t.Out(projects ? "Projection" : "Hidden", t.Like(x, all_h));
  t.Out("Cell", t.Like(x, all_c));
}

// Here the order is input, forget, output, candidate.
void LstmUnit(Translator& t) {
  std::vector<Tensor> both = {Rows(t, t.In("X")), t.In("C_prev")};
  Tensor model = Unify(t, both);
  model.levels = 0;
  const auto sums = Split(t.builder(), both[0].var, Shape(4, Width(both[0], 4)));
  const double forget_bias = t.op().Float("forget_bias", 0);
  const Expr forget = forget_bias == 0 ? sums[1] : sums[1] + sums[1].Constant(forget_bias);
  const Expr kept = forget.Apply("sigmoid") * t(both[1]);
  const Expr c = kept + sums[0].Apply("sigmoid") * sums[3].Apply("tanh");
  t.Out("C", t.Like(model, c));
  t.Out("H", t.Like(model, sums[2].Apply("sigmoid") * c.Apply("tanh")));
}

const bool kDefined = DefineRules({
    {"gru", GruSequences},
    {"gru_unit", GruUnit},
    {"lstm", LstmSequences},
    {"lstmp", LstmSequences},
    {"lstm_unit", LstmUnit},
});

}  // namespace
}  // namespace lodrt::fluid
