// Activations, and Fluid's broadcasting arithmetic.

#include <algorithm>

#include "fluid/layout.h"

namespace lodrt::fluid {
namespace {

// The input of an activation, with the attributes of its operator as constants.
struct Operand : Expr {
  explicit Operand(Translator& translator) : Expr(translator(translator.In("X"))), t(translator) {}

  Expr Attr(std::string_view name, double absent) const { return K(t.op().Float(name, absent)); }
  Expr K(double value) const { return fluid::Constant(t, type().dtype, {value}, {}); }

  Translator& t;
};

Expr Clip(const Expr& x, const Expr& low, const Expr& high) {
  return x.Apply("maximum", {low}).Apply("minimum", {high});
}

Expr Where(const Expr& condition, const Expr& x, const Expr& y) {
  return condition.Apply("where", {x, y});
}

template <Expr (*kFormula)(const Operand&)>
void Map(Translator& t) {
  t.Out("Out", t.Like(t.Peek(t.op().Input("X")), kFormula(Operand(t))));
}

using X = const Operand&;

Expr OfSameName(X x) { return x.Apply(x.t.op().type); }
Expr Square(X x) { return x * x; }
Expr Reciprocal(X x) { return x.K(1) / x; }
Expr Ceil(X x) { return -(-x).Apply("floor"); }
Expr Softsign(X x) { return x / (x.K(1) + x.Apply("abs")); }
Expr LogSigmoid(X x) { return -(-x).Apply("softplus"); }
Expr TanhShrink(X x) { return x - x.Apply("tanh"); }
Expr Elu(X x) { return x.Apply("elu", {x.Attr("alpha", 1)}); }
Expr Relu6(X x) { return Clip(x, x.K(0), x.Attr("threshold", 6)); }
Expr BRelu(X x) { return Clip(x, x.Attr("t_min", 0), x.Attr("t_max", 24)); }
Expr Swish(X x) { return x * (x * x.Attr("beta", 1)).Apply("sigmoid"); }
Expr STanh(X x) { return x.Attr("scale_b", 1.7159) * (x * x.Attr("scale_a", 0.67)).Apply("tanh"); }
Expr CastTo(X x) { return Cast(x, DTypeOf(x.t.op().Int("out_dtype"))); }

// Halves go away from zero.
Expr Round(X x) {
  const Expr size = x.Apply("abs");
  const Expr whole = size.Apply("floor");
  return x.Apply("sign") * (whole + x.K(0.5).Apply("is_less_equal", {size - whole}));
}

// A slope above 1 tells the two forms apart. This is that of the 1.x releases.
Expr LeakyRelu(X x) {
  const Expr slope = x.Attr("alpha", 0.02);
  return x.t.op().Float("alpha", 0) > 1 ? x.Apply("maximum", {x * slope})
                                        : x.Apply("leaky_relu", {slope});
}

Expr SoftRelu(X x) {
  const Expr limit = x.Attr("threshold", 40);
  return Clip(x, -limit, limit).Apply("softplus");
}

Expr Softplus(X x) {
  const Expr beta = x.Attr("beta", 1);
  const Expr scaled = x * beta;
  return Where(scaled.Apply("greater", {x.Attr("threshold", 20)}), x,
               scaled.Apply("softplus") / beta);
}

Expr HardSigmoid(X x) {
  return Clip(x * x.Attr("slope", 0.2) + x.Attr("offset", 0.5), x.K(0), x.K(1));
}

Expr HardSwish(X x) {
  return x * Clip(x + x.Attr("offset", 3), x.K(0), x.Attr("threshold", 6)) / x.Attr("scale", 6);
}

Expr ThresholdedRelu(X x) { return Where(x.Apply("greater", {x.Attr("threshold", 1)}), x, x.K(0)); }

Expr Gelu(X x) {
  if (!x.t.op().Flag("approximate")) return x.Apply("gelu");
  const Expr inner = x.K(0.7978845608028654) * (x + x.K(0.044715) * x * x * x);
  return x.K(0.5) * x * (x.K(1) + inner.Apply("tanh"));
}

// A number that the operator may take from a tensor instead of an attribute.
Expr Setting(X x, std::string_view tensor, std::string_view attribute, double absent) {
  if (!x.t.op().Has(tensor)) return x.Attr(attribute, absent);
  return Cast(Shaped(x.t(Whole(x.t, x.t.In(tensor), 1)), {}), x.type().dtype);
}

Expr Pow(X x) { return x.Apply("pow", {Setting(x, "FactorTensor", "factor", 1)}); }
Expr ClipTo(X x) { return Clip(x, Setting(x, "Min", "min", 0), Setting(x, "Max", "max", 0)); }
Expr Increment(X x) { return x + x.Attr("step", 1); }

Expr Scale(X x) {
  const OpDesc& op = x.t.op();
  const bool shifts = op.Float("bias", 0) != 0;
  const bool shifts_last = op.Flag("bias_after_scale", true);
  Expr y = shifts && !shifts_last ? x + x.Attr("bias", 0) : Expr(x);
  if (op.Has("ScaleTensor") || op.Float("scale", 1) != 1)
    y = y * Setting(x, "ScaleTensor", "scale", 1);
  return shifts && shifts_last ? y + x.Attr("bias", 0) : y;
}

// Ours scales up in training. By default, Fluid's scales down at inference instead.
Expr Dropout(X x) {
  const OpDesc& op = x.t.op();
  const double rate = op.Float("dropout_prob", 0.5);
  const bool upscales = op.String("dropout_implementation") == "upscale_in_train";
  Expr y = x;
  if (!x.t.for_model() && !op.Flag("is_test") && rate > 0) {
    if (rate >= 1) return x * x.K(0);
    Builder& builder = x.t.builder();
    y = x.Apply("dropout", {builder.RowKeys(x, false), builder.RandomState()},
                {{"rate", rate}, {"salt", std::ssize(builder.program().vars)}});
  }
  return upscales ? y : y * x.K(1 - rate);
}

// Sizes stay known through a cast, since shapes are int32 and most counters int64.
void CastRule(Translator& t) {
  const Tensor x = t.Peek(t.op().Input("X"));
  const DType dtype = DTypeOf(t.op().Int("out_dtype"));
  if (x.sizes && IsInteger(dtype)) return t.Out("Out", OfSizes(*x.sizes, dtype));
  Map<CastTo>(t);
}

// The input of lower rank lines up with the other from `axis` on.
void LineUp(Translator& t, Tensor& small, int rank) {
  int64_t axis = t.op().Int("axis", -1);
  if (axis == -1) axis = rank - small.rank();
  if (small.rank() == rank) return;
  LODRT_REQUIRE(axis >= 0 && axis <= rank, "axis is {}, but the larger input has {} dims.", axis,
                rank);
  if (axis > 0) small = Whole(t, small);
  Shape row = small.type.shape;
  row.insert(row.begin(), axis, 1);
  const auto row_rank = static_cast<size_t>(rank - small.lead());
  while (row.size() > row_rank && row.back() == 1) row.pop_back();
  LODRT_REQUIRE(row.size() <= row_rank,
                "a tensor of dims {} does not fit into {} dims from axis {}.",
                FormatShape(small.dims()), rank, axis);
  row.resize(row_rank, 1);
  small = t.Like(small, Shaped(t(small), row));
}

template <Expr (*kFormula)(Translator&, const Expr&, const Expr&)>
void Broadcast(Translator& t) {
  std::vector<Tensor> both = {t.In("X"), t.In("Y")};
  const int rank = std::max(both[0].rank(), both[1].rank());
  for (Tensor& x : both) LineUp(t, x, rank);
  const Tensor model = Unify(t, both);
  t.Out("Out", t.Like(model, kFormula(t, t(both[0]), t(both[1]))));
}

Expr Renamed(Translator& t, const Expr& x, const Expr& y) {
  static const std::map<std::string, std::string> kOurNames = {
      {"elementwise_add", "add"},     {"elementwise_sub", "sub"},      {"elementwise_mul", "mul"},
      {"elementwise_max", "maximum"}, {"elementwise_min", "minimum"},  {"less_than", "less"},
      {"greater_than", "greater"},    {"elementwise_mod", "remainder"}};
  const auto found = kOurNames.find(t.op().type);
  return x.Apply(found == kOurNames.end() ? t.op().type : found->second, {y});
}

// Integers round towards zero.
Expr Divide(Translator& /*t*/, const Expr& x, const Expr& y) {
  if (IsFloat(x.type().dtype)) return x / y;
  return x.Apply("abs").Apply("floor_divide", {y.Apply("abs")}) * x.Apply("sign") * y.Apply("sign");
}

Expr Power(Translator& /*t*/, const Expr& x, const Expr& y) {
  if (IsFloat(x.type().dtype)) return x.Apply("pow", {y});
  return Cast(Cast(x, DType::kFloat64).Apply("pow", {Cast(y, DType::kFloat64)}), x.type().dtype);
}

Expr Equal(Translator& t, const Expr& x, const Expr& y) {
  Expr same = x.Apply("equal", {y});
  if (IsFloat(x.type().dtype))
    same = same.Apply("logical_or", {(x - y).Apply("abs").Apply("less", {x.Constant(1e-8)})});
  return t.op().type == "equal" ? same : same.Apply("logical_not");
}

// A DynamicRNN starts by asking whether 0 is below its number of steps.
void LessThan(Translator& t) {
  const Tensor x = t.Peek(t.op().Input("X"));
  const Tensor y = t.Peek(t.op().Input("Y"));
  if (!IsZero(x) || !MadeAs(y, Recipe::Kind::kLongest)) return Broadcast<Renamed>(t);
  const auto emit = [x, y](Translator& at) { return at(x).Apply("less", {at(y)}); };
  t.Out("Out", Deferred({{DType::kBool, {1}}}, {Recipe::Kind::kHasSteps, y.recipe->of, emit}));
}

void Sum(Translator& t) {
  std::vector<Tensor> terms = t.Ins("X");
  const Tensor model = Unify(t, terms);
  Expr sum = t(terms[0]);
  for (size_t i = 1; i < terms.size(); ++i) sum = sum + t(terms[i]);
  t.Out("Out", t.Like(model, sum));
}

const bool kDefined = DefineRules({
    {"abs", Map<OfSameName>},
    {"cos", Map<OfSameName>},
    {"exp", Map<OfSameName>},
    {"floor", Map<OfSameName>},
    {"log", Map<OfSameName>},
    {"logical_not", Map<OfSameName>},
    {"relu", Map<OfSameName>},
    {"rsqrt", Map<OfSameName>},
    {"sigmoid", Map<OfSameName>},
    {"sign", Map<OfSameName>},
    {"sin", Map<OfSameName>},
    {"sqrt", Map<OfSameName>},
    {"stop_gradient", Map<OfSameName>},  // Not Fluid's: lodrt.fluid marks variables with it.
    {"tanh", Map<OfSameName>},
    {"brelu", Map<BRelu>},
    {"cast", CastRule},
    {"ceil", Map<Ceil>},
    {"clip", Map<ClipTo>},
    {"dropout", Map<Dropout>},
    {"elu", Map<Elu>},
    {"gelu", Map<Gelu>},
    {"hard_sigmoid", Map<HardSigmoid>},
    {"hard_swish", Map<HardSwish>},
    {"increment", Map<Increment>},
    {"leaky_relu", Map<LeakyRelu>},
    {"logsigmoid", Map<LogSigmoid>},
    {"pow", Map<Pow>},
    {"reciprocal", Map<Reciprocal>},
    {"relu6", Map<Relu6>},
    {"round", Map<Round>},
    {"scale", Map<Scale>},
    {"soft_relu", Map<SoftRelu>},
    {"softplus", Map<Softplus>},
    {"softsign", Map<Softsign>},
    {"square", Map<Square>},
    {"stanh", Map<STanh>},
    {"swish", Map<Swish>},
    {"tanh_shrink", Map<TanhShrink>},
    {"thresholded_relu", Map<ThresholdedRelu>},
    {"elementwise_add", Broadcast<Renamed>},
    {"elementwise_sub", Broadcast<Renamed>},
    {"elementwise_mul", Broadcast<Renamed>},
    {"elementwise_max", Broadcast<Renamed>},
    {"elementwise_min", Broadcast<Renamed>},
    {"elementwise_mod", Broadcast<Renamed>},
    {"elementwise_div", Broadcast<Divide>},
    {"elementwise_pow", Broadcast<Power>},
    {"less_than", LessThan},
    {"less_equal", Broadcast<Renamed>},
    {"greater_than", Broadcast<Renamed>},
    {"greater_equal", Broadcast<Renamed>},
    {"equal", Broadcast<Equal>},
    {"not_equal", Broadcast<Equal>},
    {"logical_and", Broadcast<Renamed>},
    {"logical_or", Broadcast<Renamed>},
    {"logical_xor", Broadcast<Renamed>},
    {"sum", Sum},
});

}  // namespace
}  // namespace lodrt::fluid
