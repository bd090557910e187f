#include "fluid/layout.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace lodrt::fluid {
namespace {

// A few bytes of a file must not ask for more memory than a machine has.
constexpr int64_t kMaxConstantElements = int64_t{1} << 28;

Shape Tail(const Shape& shape, int64_t skipped = 1) {
  return {shape.begin() + skipped, shape.end()};
}

// Wraps each row in a sequence of its own.
Expr Wrapped(const Expr& x) { return x.Apply("lod_add_level", {}, {{"level", int64_t{-1}}}); }

Expr Recut(const Expr& x, const Shape& row_shape) {
  return x.Apply("sequence_reshape", {}, {{"shape", row_shape}});
}

// x has one row in each innermost sequence.
Expr Unwrapped(const Expr& x) {
  const Attrs innermost = {{"level", int64_t{-1}}};
  return x.Apply("lod_reset", {x.Apply("sequence_lengths", {}, innermost)},
                 {{"across_samples", int64_t{0}}});
}

// Dim 0 changes: each row is cut into several, or several are joined.
Tensor ChangeRows(Translator& t, const Tensor& x, const Shape& row) {
  const int64_t width = NumElements(row);
  LODRT_REQUIRE(width > 0, "the shape has no elements.");
  const bool cuts = x.type.width() % width == 0;
  if (x.group == kUnknown && !cuts && x.type.depth == 0)
    return t.Plain(Ungrouped(Recut(OneSequence(t(x)), row), 1));
  const bool wraps = x.group == kUnknown && cuts;
  Tensor out = t.Plain(Recut(wraps ? Wrapped(t(x)) : t(x), row));
  if (wraps || x.group != kUnknown) out.group = (wraps ? 1 : x.group) * x.type.width() / width;
  return out.group == 1 ? t.Plain(Unwrapped(t(out))) : out;
}

// Whether each has the LoD of another feed, and those need not agree.
bool AreUnrelated(const Translator& t, const Tensor& x, const Tensor& y) {
  return t.has_independent_feeds() && !x.input.empty() && !y.input.empty() && x.input != y.input;
}

// Whether x can become rowless.
bool HasKnownDims(const Tensor& x) { return !x.has_rows() || (!x.padded && x.rows != kUnknown); }

// What x is once its first two dims are swapped, with no variable.
Tensor SwappedType(const Tensor& x) {
  Shape dims = x.dims();
  if (x.has_rows()) dims[0] = x.rows;
  std::swap(dims[0], dims[1]);
  if (HasKnownDims(x)) return {{x.type.dtype, dims}};
  const bool padded = dims[1] == kUnknown;
  return {.type = {x.type.dtype, Tail(dims, 1 + padded), int{padded}},
          .padded = padded,
          .rows = dims[0]};
}

Var EmitSwap(Translator& t, const Tensor& x) {
  if (HasKnownDims(x)) {
    Shape axes(x.rank());
    std::iota(axes.begin(), axes.end(), 0);
    std::swap(axes[0], axes[1]);
    return t(Whole(t, x)).Apply("transpose", {}, {{"axes", axes}});
  }
  // With dims [m, n], entry [j, i] of the result is row i * n + j.
  const Tensor from = Padded(t, x);
  const Expr lengths = t(Lengths(t, from));
  const Expr n = lengths.Apply("batch_max");
  const Expr j = CountTo(Shaped(n, {1}));
  const Expr i = Shaped(RowCount(lengths), {}).Apply("broadcast_rows", {j}).Apply("sequence_range");
  Tensor out = t.Plain(PickRows(t(from), i * n + j.Apply("sequence_expand", {i})));
  out.padded = true;
  const Tensor wanted = SwappedType(x);
  return wanted.padded ? out.var : Reshape(t, out, OwnDims(wanted)).var;
}

Expr SizeValue(Translator& t, const Size& size, DType dtype) {
  if (!size.of) return Constant(t, dtype, {static_cast<double>(size.value)}, {1});
  if (size.axis == 0) return Cast(RowCount(t(Entries(t, *size.of))), dtype);
  return Cast(Shaped(t(Lengths(t, *size.of)).Apply("batch_max"), {1}), dtype);
}

}  // namespace

Expr Shaped(const Expr& x, const Shape& row_shape) {
  return x.type().shape == row_shape ? x : x.Apply("reshape", {}, {{"shape", row_shape}});
}

Expr Cast(const Expr& x, DType dtype) {
  if (x.type().dtype == dtype) return x;
  return x.Apply("cast", {}, {{"dtype", std::string(DTypeName(dtype))}});
}

Expr Constant(Translator& t, DType dtype, const std::vector<double>& values, const Shape& shape) {
  CheckShape(shape);
  LODRT_REQUIRE(NumElements(shape) <= kMaxConstantElements,
                "a constant of shape {} is too large. The limit is {} elements.",
                FormatShape(shape), kMaxConstantElements);
  std::string data;
  for (const double value : values) {
    VisitDType(dtype, [&]<typename T>() {
      LODRT_REQUIRE(IsFloat(dtype) || dtype == DType::kBool ||
                        (value >= static_cast<double>(std::numeric_limits<T>::lowest()) &&
                         value < std::ldexp(1.0, std::numeric_limits<T>::digits)),
                    "{} cannot hold {}.", DTypeName(dtype), value);
      const T element = dtype == DType::kBool ? static_cast<T>(value != 0) : static_cast<T>(value);
      data.append(reinterpret_cast<const char*>(&element), sizeof(T));
    });
  }
  return t(t.builder().Emit(
      "constant", {},
      {{"dtype", std::string(DTypeName(dtype))}, {"shape", shape}, {"data", data}}));
}

Tensor Whole(Translator& t, const Tensor& x, int64_t rows) {
  if (!x.has_rows()) return x;
  if (rows == kUnknown) rows = x.rows;
  LODRT_REQUIRE(rows != kUnknown && !x.padded,
                "it would move an unknown dim of a tensor of dims {} into a row, whose shape must "
                "be known when a model loads. Export the model with that dim fixed.",
                FormatShape(x.dims()));
  return t.Plain(Ungrouped(t(x), x.type.depth).Apply("fluid_whole", {}, {{"rows", rows}}));
}

Expr Weight(Translator& t, std::string_view slot, const Shape& shape) {
  return Shaped(t(Whole(t, t.In(slot))), shape);
}

Tensor Rows(Translator& t, const Tensor& x) {
  LODRT_REQUIRE(!x.padded, "dim 1 of a tensor of dims {} must be known when a model loads.",
                FormatShape(x.dims()));
  if (x.has_rows()) return x;
  Tensor rows = t.Plain(t(x).Apply("fluid_rows"));
  rows.rows = x.type.shape[0];
  return rows;
}

Tensor Padded(Translator& t, const Tensor& x) {
  if (x.padded) return x;
  const Tensor rows = Rows(t, x);
  LODRT_REQUIRE(rows.rank() >= 2, "a tensor of dims {} has no dim 1.", FormatShape(x.dims()));
  Tensor out = t.Plain(Recut(Wrapped(t(rows)), Tail(rows.type.shape)));
  out.padded = true;
  return out;
}

int Axis(const Tensor& x, int64_t axis, int spare) {
  const int rank = x.rank() + spare;
  LODRT_REQUIRE(axis >= -rank && axis < rank, "a tensor of dims {} has no axis {}.",
                FormatShape(x.dims()), axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

int64_t RowAxis(Translator& t, Tensor& x, int64_t axis) {
  axis = Axis(x, axis);
  if (axis < x.lead()) x = Whole(t, x);
  return axis - x.lead();
}

Tensor Lengths(Translator& t, const Tensor& x, std::optional<int> level) {
  const int at = level.value_or(x.type.depth - 1);
  return t.Plain(t(x).Apply("sequence_lengths", {}, {{"level", int64_t{at}}}),
                 std::max(0, at - x.hidden()));
}

Tensor Entries(Translator& t, const Tensor& x) { return x.padded ? Lengths(t, x) : x; }

Expr RowCount(const Expr& x) { return x.Apply("fluid_row_count"); }

Expr Ungrouped(Expr x, int count) {
  for (int i = 0; i < count; ++i) x = x.Apply("lod_drop_level", {}, {{"level", int64_t{0}}});
  return x;
}

Expr OneSequence(const Expr& x) {
  const Attrs outermost = {{"level", int64_t{0}}};
  const Expr samples = x.type().depth > 0 ? x.Apply("sequence_lengths", {}, outermost) : x;
  return x.Apply("lod_add_level", {RowCount(samples)}, outermost);
}

Expr MarkMixed(const Expr& x) {
  return x.Apply("lod_reset", {x}, {{"across_samples", int64_t{1}}});
}

Expr CountTo(const Expr& count) {
  return Ungrouped(count.Apply("fluid_rows").Apply("sequence_range"), 1);
}

Expr PickRows(const Expr& x, const Expr& index) {
  const auto as_sequence = [](const Expr& rows) {
    return OneSequence(Ungrouped(rows, rows.type().depth));
  };
  return as_sequence(x)
      .Apply("sequence_gather", {as_sequence(index)}, {{"level", int64_t{0}}})
      .Apply("lod_reset", {index}, {{"across_samples", int64_t{1}}});
}

int RequireLevels(Translator& t, const Tensor& x, int levels) {
  if (x.levels < levels) t.AskOfInput(x, std::max(x.type.depth, levels), levels);
  LODRT_REQUIRE(x.levels >= levels, "a tensor of dims {} has {} LoD levels, but needs {}.",
                FormatShape(x.dims()), x.levels, levels);
  return x.type.depth - 1;
}

Tensor Pair(Translator& t, const Tensor& x, const Tensor& like) {
  if (!like.has_rows()) return Whole(t, x, like.dims()[0]);
  if (!x.has_rows()) return Pair(t, Rows(t, x), like);
  const int depth = like.type.depth;
  const bool unrelated = depth > 0 && AreUnrelated(t, x, like);
  // Under the first level, a hidden LoD may be one that Fluid has long replaced.
  if (!unrelated && x.type.depth == depth && (depth < 2 || x.levels == like.levels)) return x;
  // A model keeps its samples apart by asking for a LoD. A script can be fed rows without one.
  const bool is_bare_feed = !t.for_model() && !x.input.empty() && x.type.depth == 0;
  if (x.type.depth < depth && !is_bare_feed) t.AskOfInput(x, depth, x.levels);
  const bool across =
      unrelated || is_bare_feed || (x.type.depth == 0 && (like.levels > 0 || x.rows != kUnknown));
  Tensor out =
      t.Like(like, t(x).Apply("lod_reset", {t(like)}, {{"across_samples", int64_t{across}}}));
  out.levels = std::min(x.levels, like.levels);
  return out;
}

Tensor Expand(Translator& t, const Tensor& x, const Tensor& like, int level) {
  const Tensor counts = Lengths(t, like, level);
  const Attrs at_level = {{"level", int64_t{level}}};
  if (x.levels == 0) {
    const Expr entries =
        level + 1 == like.type.depth ? t(like) : t(like).Apply("sequence_positions", {}, at_level);
    return t.Plain(t(Pair(t, Rows(t, x), counts)).Apply("sequence_expand", {entries}));
  }
  LODRT_REQUIRE(x.levels == 1 && (level <= 1 || x.hidden() == level),
                "it cannot repeat sequences of {} LoD levels along level {}.", x.type.depth, level);
  // The sequences of x need the levels of `like` above them, in place of their hidden ones.
  Expr sequences = level == 0 ? Ungrouped(t(x), x.hidden()) : t(x);
  if (level == 1 && x.hidden() != 1) {
    while (sequences.type().depth > 1)
      sequences = sequences.Apply("lod_drop_level", {}, {{"level", int64_t{1}}});
    const Expr lengths =
        t(Lengths(t, x)).Apply("lod_reset", {t(counts)}, {{"across_samples", int64_t{0}}});
    sequences = sequences.Apply("lod_add_level", {lengths}, at_level);
  }
  return t.Plain(sequences.Apply("sequence_repeat", {t(like)}, at_level), 1);
}

Tensor Unify(Translator& t, std::vector<Tensor>& all) {
  const auto extent = [](const Tensor& x) { return std::pair(x.lead(), x.type.depth); };
  Tensor model = *std::ranges::max_element(all, {}, extent);
  if (!model.has_rows()) return model;
  const int levels = all.front().levels;
  if (levels > 0 && !model.padded && AreUnrelated(t, all.front(), model)) model = all.front();
  for (Tensor& x : all) {
    LODRT_REQUIRE(x.rank() == model.rank(), "tensors of dims {} and {} do not fit.",
                  FormatShape(x.dims()), FormatShape(model.dims()));
    const Shape shape = x.type.shape;
    if (!x.has_rows() && shape[0] == 1 && (!model.padded || shape[1] == 1)) {
      x = t.Plain(Shaped(t(x), Tail(shape, model.lead())));
      continue;
    }
    if (model.padded && !x.padded) {
      const Tensor entries = Entries(t, model);
      x = !x.has_rows() && shape[0] == 1
              ? t.Plain(Shaped(t(x), Tail(shape)).Apply("broadcast_rows", {t(entries)}))
              : Pair(t, x, entries);
      x = x.type.shape[0] != 1
              ? Padded(t, x)
              : t.Like(model,
                       Shaped(t(x), Tail(x.type.shape)).Apply("sequence_expand", {t(model)}));
    }
    x = Pair(t, x, model);
  }
  model.levels = model.padded ? 0 : levels;
  return model;
}

Tensor Swapped(Translator& t, const Tensor& given) {
  if (MadeAs(given, Recipe::Kind::kTimeMajor)) return given.recipe->of[0];
  Tensor x = t.Force(given);
  LODRT_REQUIRE(x.type.is_tensor() && x.rank() >= 2, "{} has no two dims to swap.",
                x.type.ToString());
  x.levels = 0;
  const auto emit = [x](Translator& at) { return EmitSwap(at, x); };
  return Deferred(SwappedType(x), {Recipe::Kind::kTimeMajor, {x}, emit});
}

Tensor LazyIn(Translator& t, std::string_view slot) {
  const Tensor x = t.Peek(t.op().Input(slot));
  return MadeAs(x, Recipe::Kind::kTimeMajor) ? x : t.In(slot);
}

Shape OwnDims(const Tensor& x) {
  Shape dims = x.dims();
  std::fill_n(dims.begin(), x.lead(), kSame);
  return dims;
}

Tensor Reshape(Translator& t, Tensor x, Shape dims) {
  if (dims.empty()) dims = {1};
  Shape known = dims;
  std::erase_if(known, [](int64_t dim) { return dim == kSame || dim == -1; });
  CheckShape(known);
  const bool infers = std::ranges::count(dims, -1) > 0;
  const bool keeps_steps = x.padded && dims.size() > 1 && dims[1] == kSame && dims[0] < 0;
  if (x.has_rows() && !x.padded && dims[0] == x.rows && x.rows != kUnknown) dims[0] = kSame;

  if (x.has_rows() &&
      (dims[0] >= 0 || std::ranges::count(Tail(dims, 1 + keeps_steps), kSame) > 0)) {
    // The shape fixes the number of rows, or else the declaration must.
    int64_t rows = x.rows;
    if (rows == kUnknown && std::ranges::count(dims, kSame) == 0)
      rows = infers ? dims[0] : NumElements(known) / std::max<int64_t>(x.type.width(), 1);
    x = Whole(t, x, rows);
    std::ranges::replace(dims, kSame, rows);
  }
  if (!x.has_rows()) return t.Plain(Shaped(t(x), dims));
  if (keeps_steps) return t.Like(x, Shaped(t(x), Tail(dims, 2)));
  if (x.padded && dims[0] == kSame) {
    if (dims.size() > 1 && dims[1] == -1) return t.Like(x, Recut(t(x), Tail(dims, 2)));
    return t.Plain(Unwrapped(Recut(t(x), Tail(dims))));
  }
  const Shape row = Tail(dims);
  if (dims[0] == -1) CheckShape(row);
  if (dims[0] == -1 && NumElements(row) != x.type.width()) {
    Tensor out = ChangeRows(t, x, row);
    int64_t elements = 0;
    if (HasKnownDims(x) && !__builtin_mul_overflow(x.rows, x.type.width(), &elements))
      out.rows = elements / NumElements(row);
    return out;
  }
  return x.padded ? t.Plain(Shaped(t(x), row)) : t.Like(x, Shaped(t(x), row));
}

const std::vector<Size>& SizesOf(const Tensor& x) {
  LODRT_REQUIRE(x.sizes,
                "it takes a size from a tensor that only the run computes, but the shape of a row "
                "must be known when a model loads.");
  return *x.sizes;
}

std::vector<Size> SizesFrom(Translator& t, std::string_view attribute, std::string_view tensor,
                            std::string_view list) {
  std::vector<Size> sizes;
  const Names& names = t.op().Inputs(t.op().Has(list) ? list : tensor);
  for (const std::string& name : names) {
    const Tensor x = t.Peek(name);
    sizes.insert(sizes.end(), SizesOf(x).begin(), SizesOf(x).end());
  }
  if (!names.empty()) return sizes;
  for (const int64_t value : t.op().Ints(attribute)) sizes.push_back({value});
  return sizes;
}

std::vector<int64_t> Numbers(const std::vector<Size>& sizes) {
  std::vector<int64_t> numbers;
  for (const Size& size : sizes) {
    numbers.push_back(size.of && size.axis == 0 ? size.of->rows : size.value);
    LODRT_REQUIRE(!size.of || numbers.back() != kUnknown,
                  "it uses the unknown dim {} of a tensor of dims {} where a size must be known "
                  "when a model loads.",
                  size.axis, FormatShape(size.of->dims()));
  }
  return numbers;
}

int64_t NumberFrom(Translator& t, std::string_view attribute, std::string_view tensor,
                   int64_t absent) {
  if (!t.op().Has(tensor)) return t.op().Int(attribute, absent);
  const std::vector<int64_t> numbers = Numbers(SizesFrom(t, {}, tensor));
  LODRT_REQUIRE(numbers.size() == 1, "its input {} is not one number.", tensor);
  return numbers.front();
}

Tensor OfSizes(std::vector<Size> sizes, DType dtype) {
  const auto emit = [sizes, dtype](Translator& t) {
    Vars parts;
    for (const Size& size : sizes) parts.push_back(SizeValue(t, size, dtype));
    return parts.size() == 1 ? parts[0] : t.builder().Emit("concat", parts, {{"axis", int64_t{0}}});
  };
  Tensor out = Deferred({{dtype, {std::ssize(sizes)}}}, {Recipe::Kind::kOther, {}, emit});
  out.sizes = std::move(sizes);
  return out;
}

}  // namespace lodrt::fluid
