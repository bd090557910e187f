// Operators that make tensors, and that lay their elements out anew.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

#include "fluid/layout.h"

namespace lodrt::fluid {
namespace {

// Integer tensors up to this size may be shapes, so their elements are followed.
constexpr int64_t kMaxSizes = 16;
constexpr int64_t kMaxCopies = 256;
constexpr int64_t kMaxRange = int64_t{1} << 24;

Tensor Filled(Translator& t, DType dtype, std::vector<double> values, const Shape& dims) {
  const bool may_be_sizes =
      IsInteger(dtype) && dims.size() == 1 && dims[0] > 0 && dims[0] <= kMaxSizes;
  Tensor out = t.Plain(Constant(t, dtype, values, dims.empty() ? Shape{1} : dims));
  if (values.size() == 1) out.filled_with = IsFloat(dtype) ? values[0] : std::trunc(values[0]);
  if (!may_be_sizes) return out;
  values.resize(dims[0], values.front());
  out.sizes.emplace();
  for (const double value : values) out.sizes->push_back({static_cast<int64_t>(value)});
  return out;
}

double FillValue(const OpDesc& op) {
  const std::string text = op.String("str_value");
  double value = op.Float("value", 0);
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value);
  LODRT_REQUIRE(text.empty() || parsed.ec == std::errc(), "its str_value is not a number.");
  return value;
}

// A rowless row of the operator's value.
Tensor FillRow(Translator& t, const Shape& shape) {
  const DType dtype = DTypeOf(t.op().Int("dtype", kFloat32Code));
  if (!t.op().Has("ValueTensor")) return t.Plain(Constant(t, dtype, {FillValue(t.op())}, shape));
  const Expr value = Cast(Shaped(t(Whole(t, t.In("ValueTensor"), 1)), {}), dtype);
  return t.Plain(value.Apply("broadcast_to", {}, {{"shape", shape}}));
}

// `row`, once for each row of x or, if `per_sequence`, for each of its innermost sequences.
Tensor Repeated(Translator& t, const Tensor& row, Tensor x, bool per_sequence) {
  // Only this recipe may lie under that of a fill, so that recipes do not chain without end.
  if (!MadeAs(x, Recipe::Kind::kFirstStep)) x = t.Force(x);
  const auto emit = [row, x, per_sequence](Translator& at) {
    return at(row).Apply("broadcast_rows", {per_sequence ? at(Lengths(at, x)) : at(x)});
  };
  Tensor out{row.type.WithDepth(x.type.depth - per_sequence)};
  if (!per_sequence) out.rows = x.rows;
  return Deferred(out, {Recipe::Kind::kFill, {row}, emit});
}

void FillConstant(Translator& t) {
  std::vector<Size> dims = SizesFrom(t, "shape", "ShapeTensor", "ShapeTensorList");
  if (dims.empty() || !dims[0].of || dims[0].axis != 0) {
    if (t.op().Has("ValueTensor")) return t.Out("Out", FillRow(t, Numbers(dims)));
    const DType dtype = DTypeOf(t.op().Int("dtype", kFloat32Code));
    return t.Out("Out", Filled(t, dtype, {FillValue(t.op())}, Numbers(dims)));
  }
  const bool padded = dims.size() > 1 && dims[1].of && dims[1].axis == 1;
  const Tensor like = *dims[padded ? 1 : 0].of;
  const Tensor row = FillRow(t, Numbers({dims.begin() + 1 + padded, dims.end()}));
  Tensor out = Repeated(t, row, like, like.padded && !padded);
  out.padded = padded;
  t.Out("Out", out);
}

void FillLikeBatch(Translator& t) {
  Tensor x = t.Peek(t.op().Input("Input"));
  LODRT_REQUIRE(x.type.is_tensor(), "its input is not a tensor.");
  Shape dims = t.op().Ints("shape");
  int from = Axis(x, t.op().Int("input_dim_idx", 0));
  const int64_t to = t.op().Int("output_dim_idx", 0);
  LODRT_REQUIRE(to >= 0 && to < std::ssize(dims), "the shape {} has no dim {}.", FormatShape(dims),
                to);
  if (from == 1 && x.padded) {
    x = Swapped(t, x);
    from = 0;
  }
  if (x.has_rows() && from == 0 && to == 0)
    return t.Out("Out", Repeated(t, FillRow(t, {dims.begin() + 1, dims.end()}), x,
                                 x.levels > 0 || x.padded));
  dims[to] = from < x.lead() ? Whole(t, t.Force(x)).dims()[from] : x.dims()[from];
  t.Out("Out", FillRow(t, dims));
}

void FillLike(Translator& t) {
  const Tensor x = t.In("X");
  const int64_t code = t.op().Int("dtype", -1);
  const Expr row = Constant(t, code < 0 ? x.type.dtype : DTypeOf(code), {t.op().Float("value", 0)},
                            x.type.shape);
  t.Out("Out", t.Like(x, x.has_rows() ? row.Apply("broadcast_rows", {x.var}) : row));
}

void AssignValue(Translator& t) {
  std::vector<double> values;
  for (const char* name : {"fp32_values", "int32_values", "int64_values", "bool_values"}) {
    if (values.empty()) values = t.op().Floats(name);
  }
  LODRT_REQUIRE(!values.empty(), "it has no values.");
  t.Out("Out", Filled(t, DTypeOf(t.op().Int("dtype")), values, t.op().Ints("shape")));
}

void ShapeOf(Translator& t) {
  const auto x = std::make_shared<const Tensor>(t.In("Input"));
  std::vector<Size> sizes;
  sizes.reserve(x->rank());
  for (int axis = 0; axis < x->rank(); ++axis)
    sizes.push_back(axis < x->lead() ? Size{kUnknown, x, axis} : Size{x->dims()[axis]});
  LODRT_REQUIRE(!sizes.empty(), "its input has no dims.");
  t.Out("Out", OfSizes(sizes, DType::kInt32));
}

void ReshapeRule(Translator& t) {
  Tensor x = t.In("X");
  const std::vector<Size> target = SizesFrom(t, "shape", "Shape", "ShapeTensor");
  const bool infers =
      std::ranges::any_of(target, [](const Size& size) { return !size.of && size.value == -1; });
  if (x.lead() == 1 && target.size() > 1 && target[1].of && target[1].axis == 1) {
    // Rows that were flattened from a padded tensor go back into it.
    x = Pair(t, x, *target[1].of);
    x.padded = true;
    x.levels = 0;
  }
  Shape dims;
  for (const Size& size : target) {
    const auto axis = static_cast<int>(dims.size());
    if (size.of && size.axis == axis && axis < x.lead()) {
      const bool same_rows = x.padded || x.type.depth == size.of->type.depth - size.of->padded;
      LODRT_REQUIRE(same_rows || !infers || x.group != kUnknown,
                    "the shape of a row would depend on the run.");
      if (!same_rows && infers) x = Reshape(t, x, {-1, x.group * x.type.width()});
      dims.push_back(same_rows || infers ? kSame : -1);
    } else if (!size.of && size.value == 0) {
      dims.push_back(OwnDims(x)[Axis(x, axis)]);
    } else {
      dims.push_back(Numbers({size}).front());
      LODRT_REQUIRE(dims.back() >= -1, "a dim of its shape is {}.", dims.back());
    }
  }
  t.Out("Out", Reshape(t, x, dims));
}

// x, whose dim 0 is 1, without that dim.
Tensor OnlyEntry(Translator& t, const Tensor& x) {
  if (x.padded) return t.Plain(Ungrouped(t(x), x.type.depth));
  const Tensor whole = Whole(t, x, 1);
  return Reshape(t, whole, {whole.type.shape.begin() + 1, whole.type.shape.end()});
}

void Squeeze(Translator& t) {
  Tensor x = t.In("X");
  Shape axes = t.op().Ints("axes");
  for (int64_t& axis : axes) axis = Axis(x, axis);
  if (axes == Shape{0} && x.rows == 1) return t.Out("Out", OnlyEntry(t, x));
  if (std::ranges::count(axes, 0) > 0 && x.rows == 1) x = Whole(t, x);
  Shape dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool chosen = axes.empty() || std::ranges::count(axes, axis) > 0;
    if (!chosen || x.dims()[axis] != 1) dims.push_back(OwnDims(x)[axis]);
  }
  t.Out("Out", Reshape(t, x, dims));
}

Tensor WithNewAxis(Translator& t, Tensor x, int64_t axis) {
  axis = Axis(x, axis, 1);
  if (axis < x.lead()) x = Whole(t, x);
  Shape row = x.type.shape;
  row.insert(row.begin() + axis - x.lead(), 1);
  return t.Like(x, Shaped(t(x), row));
}

void Unsqueeze(Translator& t) {
  Tensor x = t.In("X");
  for (const int64_t axis : Numbers(SizesFrom(t, "axes", "AxesTensor", "AxesTensorList")))
    x = WithNewAxis(t, x, axis);
  t.Out("Out", x);
}

void Flatten(Translator& t) {
  Tensor x = t.In("X");
  const int axis = Axis(x, t.op().Int("axis", 1), 1);
  if (axis == 0 || axis < x.lead()) x = Whole(t, x);
  t.Out("Out", Reshape(t, x, {-1, NumElements(std::span(x.type.shape).subspan(axis - x.lead()))}));
}

void Transpose(Translator& t) {
  Shape axes = t.op().Ints("axis");
  Tensor x = LazyIn(t, "X");
  LODRT_REQUIRE(std::ssize(axes) == x.rank(), "it names {} axes of {}.", axes.size(), x.rank());
  Shape swap(axes.size());
  std::iota(swap.begin(), swap.end(), 0);
  if (swap.size() > 1) std::swap(swap[0], swap[1]);
  if (swap.size() > 1 && axes == swap) return t.Out("Out", Swapped(t, x));
  x = t.Force(x);
  x.levels = 0;
  for (int axis = 0; axis < x.lead(); ++axis) {
    if (axes[axis] != axis) x = Whole(t, x);
  }
  axes.erase(axes.begin(), axes.begin() + x.lead());
  for (int64_t& axis : axes) axis = Axis(x, axis) - x.lead();
  t.Out("Out", t.Like(x, t(x).Apply("transpose", {}, {{"axes", axes}})));
}

// The samples of all the parts, one part after another.
Tensor Chained(Translator& t, const std::vector<Tensor>& parts) {
  const auto is_like_first = [&](const Tensor& x) { return x.levels == parts[0].levels; };
  const int levels = std::ranges::all_of(parts, is_like_first) ? parts[0].levels : 0;
  Vars sequences;
  int64_t rows = 0;
  for (const Tensor& part : parts) {
    const Tensor x = parts[0].padded ? Padded(t, part) : Rows(t, part);
    if (rows == kUnknown || x.rows == kUnknown || __builtin_add_overflow(rows, x.rows, &rows))
      rows = kUnknown;
    sequences.push_back(OneSequence(Ungrouped(t(x), x.type.depth - levels - x.padded)));
  }
  const Expr all = t(t.builder().Emit("sequence_concat", sequences, {{"level", int64_t{0}}}));
  Tensor out = t.Plain(Ungrouped(all, 1), levels);
  out.padded = parts[0].padded;
  out.rows = rows;
  return out;
}

Tensor Joined(Translator& t, std::vector<Tensor> parts, int axis) {
  if (axis == 0 && std::ranges::any_of(parts, &Tensor::has_rows)) return Chained(t, parts);
  Vars vars;
  if (axis == 1 && std::ranges::any_of(parts, &Tensor::padded)) {
    for (const Tensor& part : parts) vars.push_back(Padded(t, part).var);
    return t.Like(Padded(t, parts[0]),
                  t.builder().Emit("sequence_concat", vars, {{"level", int64_t{-1}}}));
  }
  const Tensor model = Unify(t, parts);
  for (const Tensor& part : parts) vars.push_back(part.var);
  return t.Like(model, t.builder().Emit("concat", vars, On(axis - model.lead())));
}

void Concat(Translator& t) {
  const Names& names = t.op().Inputs("X");
  if (!names.empty() && std::ssize(names) <= kMaxSizes &&
      std::ranges::all_of(
          names, [&](const std::string& name) { return t.Peek(name).sizes.has_value(); })) {
    std::vector<Size> sizes = SizesFrom(t, {}, "X");
    if (std::ssize(sizes) <= kMaxSizes)
      return t.Out("Out", OfSizes(sizes, t.Peek(names[0]).type.dtype));
  }
  const std::vector<Tensor> parts = t.Ins("X");
  t.Out("Out", Joined(t, parts, Axis(parts[0], NumberFrom(t, "axis", "AxisTensor", 0))));
}

void Stack(Translator& t) {
  std::vector<Tensor> parts = t.Ins("X");
  const int axis = Axis(parts[0], t.op().Int("axis", 0), 1);
  for (Tensor& part : parts) part = WithNewAxis(t, part, axis);
  t.Out("Y", Joined(t, parts, axis));
}

// Rows [start:stop] of the batch, as in Python. Each bound is a rowless [1].
Tensor SliceRows(Translator& t, const Tensor& x, const Expr& start, const Expr& stop) {
  const Attrs attrs = {
      {"level", int64_t{0}}, {"start", Shape()}, {"stop", Shape()}, {"step", int64_t{1}}};
  const Expr all = OneSequence(Ungrouped(t(x), x.type.depth - x.padded));
  Tensor out = t.Plain(Ungrouped(all.Apply("sequence_slice", {start, stop}, attrs), 1));
  out.padded = x.padded;
  return out;
}

Expr Bound(Translator& t, int64_t value) {
  return Constant(t, DType::kInt64, {std::clamp(static_cast<double>(value), -0x1p62, 0x1p62)}, {1});
}

// The sizes of `count` parts of `total`. They are equal if none is given, and -1 takes the rest.
Shape Sections(int64_t total, Shape sizes, size_t count) {
  if (sizes.empty()) sizes.assign(count, total / static_cast<int64_t>(count));
  for (const int64_t size : sizes) total -= std::clamp<int64_t>(size, 0, total);
  std::ranges::replace(sizes, -1, total);
  return sizes;
}

void SplitRows(Translator& t, const Tensor& x, const Shape& sizes, const Names& names) {
  const Expr count = RowCount(t(Entries(t, x)));
  Expr rest = count;
  for (const int64_t size : sizes) rest = size < 0 ? rest : rest - Bound(t, size);
  Expr start = Bound(t, 0);
  const Shape known =
      x.rows == kUnknown ? Shape(names.size(), kUnknown) : Sections(x.rows, sizes, names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    const Expr stop =
        start + (sizes.empty()  ? count.Apply("floor_divide", {Bound(t, std::ssize(names))})
                 : sizes[i] < 0 ? rest
                                : Bound(t, sizes[i]));
    Tensor part = SliceRows(t, x, start, stop);
    part.rows = std::max(known[i], kUnknown);
    t.Set(names[i], part);
    start = stop;
  }
}

void Split(Translator& t) {
  Tensor x = t.In("X");
  const Names& names = t.op().Outputs("Out");
  Shape sizes = Numbers(SizesFrom(t, "sections", "SectionsTensorList"));
  LODRT_REQUIRE(!names.empty() && (sizes.empty() || sizes.size() == names.size()),
                "it has {} outputs and {} sections.", names.size(), sizes.size());
  const int64_t num = t.op().Int("num", 0);
  LODRT_REQUIRE(num <= 0 || num == std::ssize(names), "it has {} outputs, but num is {}.",
                names.size(), num);
  int64_t axis = Axis(x, NumberFrom(t, "axis", "AxisTensor", 0));
  if (axis == 0 && x.has_rows()) return SplitRows(t, x, sizes, names);
  axis = RowAxis(t, x, axis);
  sizes = Sections(x.type.shape[axis], sizes, names.size());
  const Vars parts = t.builder().EmitAll("split", {x.var}, {{"axis", axis}, {"sizes", sizes}});
  for (size_t i = 0; i < names.size(); ++i) t.Set(names[i], t.Like(x, parts[i]));
}

Tensor Sliced(Translator& t, const Tensor& x, int axis, int64_t start, int64_t stop) {
  if (axis == 1 && x.padded) {
    const Attrs attrs = {{"level", int64_t{-1}},
                         {"start", Shape{start}},
                         {"stop", Shape{stop}},
                         {"step", int64_t{1}}};
    return t.Like(x, t(x).Apply("sequence_slice", {}, attrs));
  }
  const bool cuts_rows = axis == 0 && x.has_rows();
  const int64_t size = cuts_rows ? x.rows : x.dims()[axis];
  const auto within = [&](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + size : at, 0, std::max<int64_t>(size, 0));
  };
  if (cuts_rows) {
    Tensor out = SliceRows(t, t.Force(x), Bound(t, start), Bound(t, stop));
    if (size != kUnknown) out.rows = std::max<int64_t>(within(stop) - within(start), 0);
    return out;
  }
  start = within(start);
  stop = std::max(start, within(stop));
  if (x.sizes && stop > start)
    return OfSizes({x.sizes->begin() + start, x.sizes->begin() + stop}, x.type.dtype);
  Shape sizes = {start, stop - start, size - stop};
  if (stop == size) sizes.pop_back();
  if (start == 0) sizes.erase(sizes.begin());
  const Vars parts =
      t.builder().EmitAll("split", {t(x)}, {{"axis", int64_t{axis - x.lead()}}, {"sizes", sizes}});
  return t.Like(x, parts[start == 0 ? 0 : 1]);
}

void Slice(Translator& t) {
  Tensor x = t.Peek(t.op().Input("Input"));
  Shape axes = t.op().Ints("axes");
  Shape dropped = t.op().Ints("decrease_axis");
  if (MadeAs(x, Recipe::Kind::kTimeMajor) && axes == Shape{0} && dropped == axes) {
    // One step comes straight from the batch, so that its samples stay apart.
    x = Swapped(t, x);
    axes = dropped = {1};
  } else if (!x.sizes) {
    x = t.In("Input");
  }
  const Shape starts = Numbers(SizesFrom(t, "starts", "StartsTensor", "StartsTensorList"));
  const Shape stops = Numbers(SizesFrom(t, "ends", "EndsTensor", "EndsTensorList"));
  LODRT_REQUIRE(starts.size() == axes.size() && stops.size() == axes.size(),
                "it needs one start and one end for each axis.");
  for (size_t i = 0; i < axes.size(); ++i) x = Sliced(t, x, Axis(x, axes[i]), starts[i], stops[i]);
  if (dropped.empty() || x.sizes) return t.Out("Out", x);
  if (dropped == Shape{0}) return t.Out("Out", OnlyEntry(t, x));
  if (x.padded && std::ranges::count(dropped, 1) > 0) {
    Shape dims = OwnDims(x);
    dims[1] = 1;
    x = Reshape(t, x, dims);
  }
  if (std::ranges::count(dropped, 0) > 0) x = Whole(t, x, 1);
  Shape dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(dropped, axis) == 0) dims.push_back(OwnDims(x)[axis]);
  }
  t.Out("Out", Reshape(t, x, dims));
}

void Tile(Translator& t) {
  Tensor x = t.In("X");
  const Shape times = Numbers(SizesFrom(t, "expand_times", "ExpandTimes", "expand_times_tensor"));
  LODRT_REQUIRE(std::ssize(times) == x.rank(), "it needs a count for each of {} dims.", x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (times[axis] == 1) continue;
    if (axis >= x.lead()) {
      Shape row = x.type.shape;
      const AxisView view(row, axis - x.lead());
      const Shape copies = {view.outer, times[axis], view.size * view.inner};
      const Expr all =
          Shaped(t(x), {copies[0], 1, copies[2]}).Apply("broadcast_to", {}, {{"shape", copies}});
      row[axis - x.lead()] *= times[axis];
      x = t.Like(x, Shaped(all, row));
      continue;
    }
    LODRT_REQUIRE(times[axis] > 0 && times[axis] <= kMaxCopies,
                  "it repeats an unknown dim {} times, and the limit is {}.", times[axis],
                  kMaxCopies);
    x.levels = 0;
    x = Joined(t, std::vector(times[axis], x), axis);
  }
  t.Out("Out", x);
}

void Gather(Translator& t) {
  const Tensor x = t.In("X");
  LODRT_REQUIRE(NumberFrom(t, "axis", "Axis", 0) == 0, "only axis 0 is supported.");
  const Tensor parents = t.Peek(t.op().Input("Index"));
  if (MadeAs(parents, Recipe::Kind::kParents) && x.lead() == 1) {
    const Tensor& candidates = parents.recipe->of[0];
    return t.Out("Out", Expand(t, t.Plain(x.var), candidates, candidates.type.depth - 1));
  }
  Tensor index = t.In("Index");
  index.levels = 0;
  if (!x.has_rows() && IsFloat(x.type.dtype))
    return t.Out(
        "Out",
        t.Like(index, t(x).Apply("embedding",
                                 {Shaped(t(index), index.has_rows() ? Shape() : Shape{-1})})));
  index = Rows(t, index);
  Tensor out = t.Plain(PickRows(t(Rows(t, x)), t(index)));
  out.rows = index.rows;
  t.Out("Out", out);
}

// How many numbers `range` gives, if its inputs are constants.
int64_t KnownCount(Translator& t) {
  const auto start = t.In("Start").filled_with;
  const auto end = t.In("End").filled_with;
  const auto step = t.In("Step").filled_with;
  if (!start || !end || !step) return kUnknown;
  const bool is_single = t.In("Start").type.dtype == DType::kFloat32;
  const auto narrow = [](double value) { return static_cast<float>(value); };
  const double count = std::ceil(is_single ? (narrow(*end) - narrow(*start)) / narrow(*step)
                                           : (*end - *start) / *step);
  LODRT_REQUIRE(count >= 0 && count <= kMaxRange,
                "steps of {} do not lead from {} to {}, or it takes more than {}.", *step, *start,
                *end, kMaxRange);
  return static_cast<int64_t>(count);
}

void Range(Translator& t) {
  const auto bound = [&](const char* slot) { return Shaped(t(Whole(t, t.In(slot), 1)), {}); };
  const Expr start = bound("Start");
  const Expr step = bound("Step");
  const DType dtype = start.type().dtype;
  if (const int64_t count = KnownCount(t); count != kUnknown) {
    // A rowless result can broadcast along any axis.
    std::vector<double> places(count);
    std::iota(places.begin(), places.end(), 0);
    return t.Out("Out", t.Plain(start + Constant(t, dtype, places, {count}) * step));
  }
  const DType real = IsFloat(dtype) ? dtype : DType::kFloat64;
  const Expr count = -(Cast(start - bound("End"), real) / Cast(step, real)).Apply("floor");
  t.Out("Out",
        t.Plain(start + Cast(CountTo(Shaped(Cast(count, DType::kInt64), {1})), dtype) * step));
}

const bool kDefined = DefineRules({
    {"fill_constant", FillConstant},
    {"fill_constant_batch_size_like", FillLikeBatch},
    {"fill_zeros_like", FillLike},
    {"fill_any_like", FillLike},
    {"assign_value", AssignValue},
    {"range", Range},
    {"shape", ShapeOf},
    {"reshape", ReshapeRule},
    {"reshape2", ReshapeRule},
    {"squeeze", Squeeze},
    {"squeeze2", Squeeze},
    {"unsqueeze", Unsqueeze},
    {"unsqueeze2", Unsqueeze},
    {"flatten", Flatten},
    {"flatten2", Flatten},
    {"transpose", Transpose},
    {"transpose2", Transpose},
    {"concat", Concat},
    {"stack", Stack},
    {"split", Split},
    {"slice", Slice},
    {"expand", Tile},
    {"gather", Gather},
});

}  // namespace
}  // namespace lodrt::fluid
