// Products, look-ups, reductions, normalisation and losses.

#include <algorithm>

#include "fluid/layout.h"

namespace lodrt::fluid {
namespace {

constexpr int64_t kMaxUnrolled = 4096;

Shape Joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The dims before `at`, and those from it on.
std::pair<Shape, Shape> Cut(const Shape& shape, int64_t at) {
  LODRT_REQUIRE(at >= 0 && at <= std::ssize(shape), "the shape {} cannot be cut after {} dims.",
                FormatShape(shape), at);
  return {{shape.begin(), shape.begin() + at}, {shape.begin() + at, shape.end()}};
}

Expr Linear(const Expr& x, const Expr& weights, bool transpose = false) {
  return x.Apply("linear", {weights}, {{"transpose", int64_t{transpose}}});
}

// x as a matrix whose rows span its first `kept` dims, times `weights`.
Tensor Flattened(Translator& t, Tensor x, int64_t kept, const Expr& weights, const Shape& columns) {
  if (kept < x.lead()) x = Whole(t, x);
  const auto [outer, inner] = Cut(x.type.shape, kept - x.lead());
  const Expr product = Linear(Shaped(t(x), Joined(outer, {NumElements(inner)})), weights);
  return t.Like(x, Shaped(product, Joined(outer, columns)));
}

void Mul(Translator& t) {
  const Tensor y = Whole(t, t.In("Y"));
  const auto [rows, columns] = Cut(y.type.shape, t.op().Int("y_num_col_dims", 1));
  const Expr weights = Shaped(t(y), {NumElements(rows), NumElements(columns)});
  t.Out("Out", Flattened(t, t.In("X"), t.op().Int("x_num_col_dims", 1), weights, columns));
}

void FullyConnected(Translator& t) {
  Expr weights = t(Whole(t, t.In("W")));
  LODRT_REQUIRE(weights.type().shape.size() == 2, "W is not a matrix.");
  for (int64_t axis = 0; axis < 2 && t.op().Flag("padding_weights"); ++axis) {
    const Shape sizes = {weights.type().shape[axis] - 4, 4};
    weights = weights.Apply("split", {}, {{"axis", axis}, {"sizes", sizes}});
  }
  const Shape columns = {weights.type().shape[1]};
  const Tensor x = Flattened(t, t.In("Input"), t.op().Int("in_num_col_dims", 1), weights, columns);
  Expr y = t(x);
  if (t.op().Has("Bias")) y = y + Shaped(t(Whole(t, t.In("Bias"))), columns);
  t.Out("Out", t.Like(x, t.op().String("activation_type") == "relu" ? y.Apply("relu") : y));
}

// Matrices that lie within the rows, or within a rowless tensor.
Tensor BatchedProduct(Translator& t, Tensor x, Tensor y, bool turns_x, bool turns_y) {
  const bool x_is_vector = x.rank() == 1;
  const bool y_is_vector = y.rank() == 1;
  if (x.type.shape.size() < 2) x = Whole(t, x);
  if (y.type.shape.size() < 2) y = Whole(t, y);
  if (x_is_vector) x = t.Plain(Shaped(t(x), turns_x ? Shape{-1, 1} : Shape{1, -1}));
  if (y_is_vector) y = t.Plain(Shaped(t(y), turns_y ? Shape{1, -1} : Shape{-1, 1}));
  std::vector<Tensor> both = {x, y};
  const Tensor model = x.rank() == y.rank() ? Unify(t, both) : x.rank() > y.rank() ? x : y;
  const Shape batch = Cut(model.type.shape, std::ssize(model.type.shape) - 2).first;
  Vars matrices;
  for (const Tensor& each : both) {
    const Shape shape = Joined(batch, Cut(each.type.shape, std::ssize(each.type.shape) - 2).second);
    matrices.push_back(shape == each.type.shape
                           ? each.var
                           : t(each).Apply("broadcast_to", {}, {{"shape", shape}}));
  }
  const Expr product = t(t.builder().Emit(
      "matmul", matrices, {{"transpose_a", int64_t{turns_x}}, {"transpose_b", int64_t{turns_y}}}));
  Shape shape = product.type().shape;
  if (x_is_vector) shape.erase(shape.end() - 2);
  if (y_is_vector && (model.has_rows() || shape.size() > 1)) shape.pop_back();
  Tensor out = t.Like(model, Shaped(product, shape));
  out.levels = x.levels;
  return out;
}

void MatMul(Translator& t) {
  const bool is_v2 = t.op().type == "matmul_v2";
  const bool turns_x = t.op().Flag(is_v2 ? "trans_x" : "transpose_X");
  const bool turns_y = t.op().Flag(is_v2 ? "trans_y" : "transpose_Y");
  const Tensor x = t.In("X");
  const Tensor y = t.In("Y");
  Tensor out;
  if (!turns_x && y.rank() <= 2 && x.has_rows() && !x.type.shape.empty()) {
    const Expr weights = t(Whole(t, y));
    out = t.Like(x, y.rank() == 2 ? Linear(t(x), weights, turns_y)
                                  : Shaped(Linear(t(x), Shaped(weights, {-1, 1})),
                                           Cut(x.type.shape, std::ssize(x.type.shape) - 1).first));
  } else if (turns_x && !turns_y && x.rank() == 2 && x.lead() == 1 && y.lead() == 1) {
    out = t.Plain(t(x).Apply("outer_sum", {t(Pair(t, y, x))}));
  } else {
    out = BatchedProduct(t, x, y, turns_x, turns_y);
  }
  const double alpha = t.op().Float("alpha", 1);
  t.Out("Out", alpha == 1 ? out : t.Like(out, t(out) * t(out).Constant(alpha)));
}

// Fluid gives ids a last dim of 1.
Expr WithoutLastOne(const Expr& ids) {
  Shape shape = ids.type().shape;
  if (!shape.empty() && shape.back() == 1) shape.pop_back();
  return Shaped(ids, shape);
}

Expr WithLastOne(const Expr& x) { return Shaped(x, Joined(x.type().shape, {1})); }

// Calls `read` with 0 in place of the id `skipped`, and makes those results zeros.
Expr Skipping(Translator& t, const Expr& ids, int64_t skipped, const auto& read) {
  const Expr skips =
      ids.Apply("equal", {Constant(t, ids.type().dtype, {static_cast<double>(skipped)}, {})});
  const Expr result = read(skips.Apply("where", {ids.Constant(0), ids}));
  return WithLastOne(skips).Apply("where", {result.Constant(0), result});
}

void LookUp(Translator& t) {
  const Tensor given = t.In("Ids");
  const Expr ids = t.op().type == "lookup_table" ? WithoutLastOne(t(given)) : t(given);
  const Expr table = t(Whole(t, t.In("W")));
  const auto read = [&](const Expr& at) { return table.Apply("embedding", {at}); };
  const int64_t padding = t.op().Int("padding_idx", -1);
  const Expr rows = padding == -1 ? read(ids) : Skipping(t, ids, padding, read);
  t.Out("Out", t.Like(given, rows));
}

void OneHot(Translator& t) {
  const Tensor given = t.In("X");
  const Expr ids = t.op().type == "one_hot" ? WithoutLastOne(t(given)) : t(given);
  const int64_t depth = NumberFrom(t, "depth", "depth_tensor", -1);
  Expr ones = Cast(ids.Apply("equal", {ids}), DType::kFloat32);
  Expr places = ids;
  if (t.op().Flag("allow_out_of_range")) {
    const Expr last = Constant(t, ids.type().dtype, {static_cast<double>(depth) - 1}, {});
    places = ids.Apply("maximum", {ids.Constant(0)}).Apply("minimum", {last});
    ones = Cast(places.Apply("equal", {ids}), DType::kFloat32);
  }
  const Expr hot = ones.Apply("unpick", {places}, {{"classes", depth}});
  t.Out("Out", t.Like(given, Cast(hot, DTypeOf(t.op().Int("dtype", kFloat32Code)))));
}

// Fluid raises every score to within 64 of the largest, so no probability is 0, and a loss is at
// most about 64. Its gradient takes no notice of that.
Expr Floored(Translator& t, const Expr& scores, int64_t axis) {
  const Expr floor = scores.Apply("reduce_max", {}, On(axis)) - scores.Constant(64);
  const Expr raised = scores.Apply("maximum", {floor});
  if (t.for_model()) return raised;
  const Expr finite = scores.Apply("maximum", {scores.Constant(-1e30)});
  return raised.Apply("stop_gradient") + (finite - finite.Apply("stop_gradient"));
}

void Softmax(Translator& t) {
  Tensor x = t.In("X");
  const int axis = Axis(x, t.op().Int("axis", -1));
  if (x.padded && axis == 1)
    return t.Out("Out", t.Like(x, t(x).Apply("sequence_softmax", {}, {{"level", int64_t{-1}}})));
  const int64_t within = RowAxis(t, x, axis);
  t.Out("Out", t.Like(x, Floored(t, t(x), within).Apply("softmax", {}, On(within))));
}

void TopK(Translator& t) {
  Tensor x = t.In("X");
  const int64_t axis = RowAxis(t, x, -1);
  const Vars top =
      t.builder().EmitAll("top_k", {x.var}, {{"axis", axis}, {"k", NumberFrom(t, "k", "K", 1)}});
  t.Out("Out", t.Like(x, top[0]));
  t.Out("Indices", t.Like(x, top[1]));
}

void ArgExtreme(Translator& t) {
  LODRT_REQUIRE(!t.op().Flag("flatten"), "flatten is not supported.");
  Tensor x = t.In("X");
  const int64_t axis = RowAxis(t, x, t.op().Int("axis", -1));
  Expr best = (t.op().type == "arg_max" ? t(x) : -t(x)).Apply("argmax", {}, On(axis));
  Shape shape = best.type().shape;
  if (t.op().Flag("keepdims") || (shape.empty() && !x.has_rows()))
    shape.insert(shape.begin() + axis, 1);
  if (t.op().Int("dtype", -1) >= 0) best = Cast(best, DTypeOf(t.op().Int("dtype")));
  x.levels = 0;
  t.Out("Out", t.Like(x, Shaped(best, shape)));
}

// Keeps the axis, with size 1.
Expr ReduceWithinRow(Translator& t, const Expr& x, const std::string& kind, int64_t axis) {
  if (kind == "sum") return x.Sum(axis);
  if (kind == "mean") return x.Mean(axis);
  if (kind == "max") return x.Apply("reduce_max", {}, On(axis));
  if (kind == "min") return -(-x).Apply("reduce_max", {}, On(axis));
  const int64_t size = x.type().shape[axis];
  LODRT_REQUIRE(size <= kMaxUnrolled, "it multiplies {} numbers, and the limit is {}.", size,
                kMaxUnrolled);
  const Vars factors =
      t.builder().EmitAll("split", {x}, {{"axis", axis}, {"sizes", Shape(size, 1)}});
  Expr product = t(factors[0]);
  for (size_t i = 1; i < factors.size(); ++i) product = product * t(factors[i]);
  return product;
}

Expr Pool(const Expr& x, const std::string& kind) {
  return x.Apply("sequence_pool", {}, {{"kind", kind}, {"level", int64_t{-1}}});
}

Tensor ReduceRows(Translator& t, const Tensor& x, const std::string& kind) {
  if (kind != "sum" && kind != "mean")
    return Whole(t, t.Plain(Pool(OneSequence(Ungrouped(t(x), x.type.depth)), kind)), 1);
  Expr total = t(x).Apply("sum_rows");
  if (kind == "mean") total = total / t(x).Apply("row_count").Apply("maximum", {total.Constant(1)});
  return t.Plain(Shaped(total, Joined({1}, x.type.shape)));
}

Tensor ReduceAxes(Translator& t, const std::string& kind, Tensor x,
                  const std::vector<bool>& reduced) {
  const int lead = x.lead();
  for (int axis = lead; axis < x.rank(); ++axis) {
    if (reduced[axis]) x = t.Like(x, ReduceWithinRow(t, t(x), kind, axis - lead));
  }
  if (x.padded && reduced[1]) x = t.Plain(Shaped(Pool(t(x), kind), Joined({1}, x.type.shape)));
  if (lead > 0 && reduced[0]) x = x.padded ? Whole(t, x) : ReduceRows(t, x, kind);
  Shape row;
  for (int axis = x.lead(); axis < x.rank(); ++axis) {
    if (!reduced[axis] || t.op().Flag("keep_dim")) row.push_back(x.dims()[axis]);
  }
  return t.Like(x, Shaped(t(x), row.empty() && !x.has_rows() ? Shape{1} : row));
}

void Reduce(Translator& t) {
  Tensor x = LazyIn(t, "X");
  std::vector<bool> reduced(x.rank(), t.op().type == "mean" || t.op().Flag("reduce_all"));
  const Shape axes = t.op().Ints("dim");
  for (const int64_t axis : axes.empty() ? Shape{0} : axes) {
    if (!t.op().Flag("reduce_all")) reduced[Axis(x, axis)] = true;
  }
  // The steps of a time-major tensor are reduced within each sample.
  const bool swaps = x.padded && reduced[0] && !reduced[1];
  x = t.Force(swaps ? Swapped(t, x) : x);
  if (swaps) std::vector<bool>::swap(reduced[0], reduced[1]);

  const std::string kind = t.op().type.substr(t.op().type.find('_') + 1);
  if (kind == "all" || kind == "any") {
    x = ReduceAxes(t, kind == "all" ? "min" : "max", t.Like(x, Cast(t(x), DType::kInt32)), reduced);
    x = t.Like(x, Cast(t(x), DType::kBool));
  } else {
    x = ReduceAxes(t, kind, x, reduced);
  }
  t.Out("Out", swaps && t.op().Flag("keep_dim") ? Swapped(t, x) : x);
}

void LayerNorm(Translator& t) {
  Tensor x = t.In("X");
  const int64_t axis = RowAxis(t, x, t.op().Int("begin_norm_axis", 1));
  const auto [outer, inner] = Cut(x.type.shape, axis);
  const Shape width = {NumElements(inner)};
  Expr y = Shaped(t(x), Joined(outer, width))
               .Apply("normalize", {}, {{"epsilon", t.op().Float("epsilon", 1e-5)}});
  if (t.op().Has("Scale")) y = y * Weight(t, "Scale", width);
  if (t.op().Has("Bias")) y = y + Weight(t, "Bias", width);
  t.Out("Y", t.Like(x, Shaped(y, x.type.shape)));
}

// The mean of each channel of x, over the batch and the other axes, in the shape `channels`.
Expr ChannelMeans(Translator& t, Expr x, int64_t axis, const Shape& channels) {
  for (int64_t other = 0; other < std::ssize(x.type().shape); ++other) {
    if (other != axis) x = x.Mean(other);
  }
  return Shaped(x.type().has_rows() ? t(ReduceRows(t, t.Plain(x), "mean")) : x, channels);
}

void BatchNorm(Translator& t) {
  const OpDesc& op = t.op();
  Tensor x = t.In("X");
  const int64_t axis = RowAxis(t, x, op.String("data_layout") == "NHWC" ? -1 : 1);
  Shape channels(x.type.shape.size() - axis, 1);
  channels[0] = x.type.shape[axis];
  Expr mean = Weight(t, "Mean", channels);
  Expr variance = Weight(t, "Variance", channels);
  if (!t.for_model() && !op.Flag("is_test") && !op.Flag("use_global_stats")) {
    const double momentum = op.Float("momentum", 0.9);
    const auto follow = [&](const char* slot, const Expr& stored, const Expr& now) {
      const Expr moved = stored * now.Constant(momentum) + now * now.Constant(1 - momentum);
      t.Out(slot, t.Plain(Shaped(moved, {channels[0]})));
      return now;
    };
    mean = follow("MeanOut", mean, ChannelMeans(t, t(x), axis, channels));
    const Expr centred = t(x) - mean;
    variance = follow("VarianceOut", variance, ChannelMeans(t, centred * centred, axis, channels));
  }
  variance = variance + t(x).Constant(op.Float("epsilon", 1e-5));
  const Expr scale = Weight(t, "Scale", channels) * variance.Apply("rsqrt");
  t.Out("Y", t.Like(x, (t(x) - mean) * scale + Weight(t, "Bias", channels)));
}

void L2Normalize(Translator& t) {
  Tensor x = t.In("X");
  const int64_t axis = RowAxis(t, x, t.op().Int("axis"));
  const Expr squares = (t(x) * t(x)).Sum(axis) + t(x).Constant(t.op().Float("epsilon", 1e-10));
  x.levels = 0;
  t.Out("Out", t.Like(x, t(x) / squares.Apply("sqrt")));
}

void CosineSimilarity(Translator& t) {
  std::vector<Tensor> both = {Rows(t, t.In("X")), t.In("Y")};
  const Tensor model = Unify(t, both);
  const Expr x = Shaped(t(both[0]), {-1});
  const Expr y = Shaped(t(both[1]), {-1});
  t.Out("Out", t.Like(model, (x * y).Sum(0) /
                                 ((x * x).Sum(0).Apply("sqrt") * (y * y).Sum(0).Apply("sqrt"))));
}

// `log` makes logarithms of `scores`, or of those that are picked from them, along the last axis.
Expr CrossEntropyOf(Translator& t, const Tensor& scores, const auto& log) {
  LODRT_REQUIRE(!scores.type.shape.empty(), "the number of classes is not known.");
  const Tensor given = t.In("Label");
  const Expr labels = t(Pair(t, scores.padded ? Padded(t, given) : given, scores));
  if (t.op().Flag("soft_label")) return -(labels * log(t(scores))).Sum(-1);
  const Shape outer = Cut(scores.type.shape, std::ssize(scores.type.shape) - 1).first;
  return Skipping(t, Shaped(labels, outer), t.op().Int("ignore_index", -100), [&](const Expr& ids) {
    return -WithLastOne(log(t(scores).Apply("pick", {ids})));
  });
}

// Fluid takes the logarithm of 0 for -1e20.
Expr TolerantLog(const Expr& x) { return x.Apply("log").Apply("maximum", {x.Constant(-1e20)}); }

void CrossEntropy(Translator& t) {
  const Tensor x = t.In("X");
  t.Out("Y", t.Like(x, CrossEntropyOf(t, x, TolerantLog)));
}

void SoftmaxWithCrossEntropy(Translator& t) {
  const Tensor x = t.In("Logits");
  LODRT_REQUIRE(Axis(x, t.op().Int("axis", -1)) == x.rank() - 1,
                "only the last axis is supported.");
  const bool normalizes = t.op().Flag("use_softmax", true);
  const Expr scores = Floored(t, t(x), -1);
  const Expr logs = normalizes ? scores.Apply("log_softmax", {}, On(-1)) : TolerantLog(t(x));
  t.Out("Loss", t.Like(x, CrossEntropyOf(t, t.Like(x, logs), std::identity())));
  t.Out("Softmax", normalizes ? t.Like(x, scores.Apply("softmax", {}, On(-1))) : x);
}

void SigmoidCrossEntropy(Translator& t) {
  std::vector<Tensor> both = {t.In("X"), t.In("Label")};
  const Tensor model = Unify(t, both);
  const Expr x = t(both[0]);
  const Expr label = t(both[1]);
  const Expr counts = label.Apply("is_not_equal", {x.Constant(t.op().Float("ignore_index", -100))});
  Expr loss = counts.Apply("if_positive", {x.Apply("softplus") - x * label});
  if (t.op().Flag("normalize")) {
    const Expr total = Shaped(counts, {-1}).Sum(0);
    loss = loss / Shaped(model.has_rows() ? total.Apply("sum_rows") : total, {})
                      .Apply("maximum", {x.Constant(1e-5)});
  }
  t.Out("Out", t.Like(model, loss));
}

void Accuracy(Translator& t) {
  const Tensor guesses = Rows(t, t.In("Indices"));
  const Expr label = Shaped(t(Pair(t, t.In("Label"), guesses)), {1});
  const Expr hits = Cast(Shaped(t(guesses), {-1}).Apply("equal", {label}), DType::kInt32);
  const Expr correct = hits.Apply("reduce_max", {}, On(0)).Apply("sum_rows");
  const Expr total = Cast(RowCount(t(guesses)), DType::kInt32);
  t.Out("Correct", t.Plain(correct));
  t.Out("Total", t.Plain(total));
  t.Out("Accuracy", t.Plain(Cast(correct, DType::kFloat32) /
                            Cast(total.Apply("maximum", {total.Constant(1)}), DType::kFloat32)));
}

const bool kDefined = DefineRules({
    {"mul", Mul},
    {"fc", FullyConnected},
    {"matmul", MatMul},
    {"matmul_v2", MatMul},
    {"lookup_table", LookUp},
    {"lookup_table_v2", LookUp},
    {"one_hot", OneHot},
    {"one_hot_v2", OneHot},
    {"softmax", Softmax},
    {"top_k", TopK},
    {"arg_max", ArgExtreme},
    {"arg_min", ArgExtreme},
    {"mean", Reduce},
    {"reduce_sum", Reduce},
    {"reduce_mean", Reduce},
    {"reduce_max", Reduce},
    {"reduce_min", Reduce},
    {"reduce_prod", Reduce},
    {"reduce_all", Reduce},
    {"reduce_any", Reduce},
    {"layer_norm", LayerNorm},
    {"batch_norm", BatchNorm},
    {"norm", L2Normalize},
    {"cos_sim", CosineSimilarity},
    {"cross_entropy", CrossEntropy},
    {"cross_entropy2", CrossEntropy},
    {"softmax_with_cross_entropy", SoftmaxWithCrossEntropy},
    {"sigmoid_cross_entropy_with_logits", SigmoidCrossEntropy},
    {"accuracy", Accuracy},
});

}  // namespace
}  // namespace lodrt::fluid
