// Convolutions and pools. Fluid's images usually have their channels before their height and width,
// and ours have them last.

#include <algorithm>

#include "fluid/layout.h"

namespace lodrt::fluid {
namespace {

constexpr int64_t kMaxReach = int64_t{1} << 20;
constexpr int64_t kMaxPatchElements = int64_t{1} << 24;

Expr Transposed(const Expr& x, const Shape& axes) {
  return x.Apply("transpose", {}, {{"axes", axes}});
}

// The images in a slot, one in each row, with their channels last.
class Images {
 public:
  Images(Translator& t, std::string_view slot)
      : t_(t), given_(Rows(t, t.In(slot))), moves_(t.op().String("data_format") != "NHWC") {
    LODRT_REQUIRE(given_.rank() == 4, "its input has the dims {}, but images have four.",
                  FormatShape(given_.dims()));
  }

  Expr rows() const { return moves_ ? Transposed(t_(given_), {1, 2, 0}) : t_(given_); }
  int64_t size(size_t axis) const { return given_.type.shape[axis + (moves_ ? 1 : 0)]; }

  // Such rows, laid out as the input is.
  Tensor Result(const Expr& y) const {
    return t_.Like(given_, moves_ ? Transposed(y, {2, 0, 1}) : y);
  }

 private:
  Translator& t_;
  const Tensor given_;
  const bool moves_;
};

// A number for the height and one for the width. Old files may lack the attribute.
Shape PerAxis(const OpDesc& op, std::string_view name) {
  Shape pair = op.attrs.contains(name) ? op.Ints(name) : Shape{1, 1};
  LODRT_REQUIRE(
      pair.size() == 2 && std::ranges::min(pair) > 0 && std::ranges::max(pair) <= kMaxReach,
      "its {} are {}, but must be two numbers from 1 to {}.", name, FormatShape(pair), kMaxReach);
  return pair;
}

// Top, bottom, left and right, unless the operator has another order for four.
Shape GivenPadding(const OpDesc& op) {
  Shape ends = op.attrs.contains("paddings") ? op.Ints("paddings") : Shape{0, 0};
  if (ends.size() == 2) ends = {ends[0], ends[0], ends[1], ends[1]};
  LODRT_REQUIRE(
      ends.size() == 4 && std::ranges::min(ends) >= 0 && std::ranges::max(ends) <= kMaxReach,
      "its paddings are {}, but must be two or four numbers from 0 to {}.", FormatShape(ends),
      kMaxReach);
  return ends;
}

struct Window {
  Shape sizes;
  Shape strides = {1, 1};
  Shape dilations = {1, 1};
  Shape padding = {0, 0, 0, 0};

  Attrs With(Attrs others) const {
    others.insert(
        {{"sizes", sizes}, {"strides", strides}, {"dilations", dilations}, {"padding", padding}});
    return others;
  }
};

Window WindowOf(const OpDesc& op, const Images& x, const Shape& sizes) {
  Window window{sizes, PerAxis(op, "strides"), PerAxis(op, "dilations")};
  const std::string algorithm = op.String("padding_algorithm");
  if (algorithm != "SAME" && algorithm != "VALID") window.padding = GivenPadding(op);
  if (algorithm != "SAME") return window;
  window.dilations = {1, 1};  // Fluid drops them in this case.
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t last_covers = (x.size(axis) - 1) % window.strides[axis] + 1;
    const int64_t total = std::max<int64_t>(sizes[axis] - last_covers, 0);
    window.padding[2 * axis] = total / 2;
    window.padding[2 * axis + 1] = total - total / 2;
  }
  return window;
}

void Convolve(Translator& t) {
  const Images x(t, "Input");
  const Expr filter = t(Whole(t, t.In("Filter")));
  const Shape dims = filter.type().shape;  // Outputs, channels of a group, height and width.
  LODRT_REQUIRE(dims.size() == 4, "its Filter has the dims {}, but needs four.", FormatShape(dims));
  const Attrs attrs = WindowOf(t.op(), x, {dims[2], dims[3]})
                          .With({{"groups", t.op().Int("groups", 1)}, {"transposed", int64_t{0}}});
  const Vars weights = {Transposed(filter, {2, 3, 1, 0}), filter.Constant(0, {dims[0]})};
  t.Out("Output", x.Result(x.rows().Apply("conv", weights, attrs)));
}

// `counts` windows that divide each axis of x evenly.
Window Tiling(const Images& x, const Shape& counts) {
  LODRT_REQUIRE(
      x.size(0) % counts[0] == 0 && x.size(1) % counts[1] == 0,
      "an adaptive pool to {} is supported only where that divides the image, of {} by {}.",
      FormatShape(counts), x.size(0), x.size(1));
  const Shape sizes = {x.size(0) / counts[0], x.size(1) / counts[1]};
  return {sizes, sizes};
}

void Pool(Translator& t) {
  const OpDesc& op = t.op();
  const Images x(t, "X");
  const std::string type = op.String("pooling_type");
  LODRT_REQUIRE(type == "max" || type == "avg", "there is no pooling_type {}.", type);
  Window window = op.Flag("global_pooling") ? Tiling(x, {1, 1})
                  : op.Flag("adaptive")     ? Tiling(x, PerAxis(op, "ksize"))
                                            : WindowOf(op, x, PerAxis(op, "ksize"));
  // Fluid's ceil_mode counts the last window as whole, so it is just more padding.
  for (size_t axis = 0; axis < 2 && op.Flag("ceil_mode"); ++axis)
    window.padding[2 * axis + 1] += window.strides[axis] - 1;
  const std::string kind = type == "max"                ? "max"
                           : op.Flag("exclusive", true) ? "mean"
                                                        : "mean_with_padding";
  const Attrs attrs = window.With({{"kind", kind}, {"ceil_mode", int64_t{0}}});
  t.Out("Out", x.Result(x.rows().Apply("window_pool", {}, attrs)));
}

// For each place of a window on one axis and each of its taps, the position read, or -1 in the
// padding.
std::vector<Shape> Taps(int64_t size, int64_t taps, int64_t stride, int64_t before, int64_t after) {
  const int64_t places = (before + size + after - taps) / stride + 1;
  LODRT_REQUIRE(before + size + after >= taps && places <= kMaxPatchElements / taps,
                "a window of {} does not fit an axis of {}, or has too many places.", taps, size);
  std::vector<Shape> all(places);
  for (int64_t place = 0; place < places; ++place) {
    for (int64_t at = place * stride - before; std::ssize(all[place]) < taps; ++at)
      all[place].push_back(at >= 0 && at < size ? at : -1);
  }
  return all;
}

// Each image becomes the sequence of its patches, row by row.
void ImageToSequence(Translator& t) {
  const OpDesc& op = t.op();
  LODRT_REQUIRE(!op.Has("Y"), "input_image_size is not supported.");
  const Tensor x = Rows(t, t.In("X"));
  const Shape& dims = x.type.shape;
  LODRT_REQUIRE(dims.size() == 3 && x.type.width() > 0,
                "its input has the dims {}, but images have four, and some pixels.",
                FormatShape(x.dims()));
  const Shape kernel = PerAxis(op, "kernels");
  const Shape strides = PerAxis(op, "strides");
  const Shape ends = GivenPadding(op);  // Top, left, bottom and right.
  const auto down = Taps(dims[1], kernel[0], strides[0], ends[0], ends[2]);
  const auto across = Taps(dims[2], kernel[1], strides[1], ends[1], ends[3]);
  const Shape patches = {std::ssize(down), std::ssize(across), dims[0], kernel[0], kernel[1]};
  CheckShape(patches);
  LODRT_REQUIRE(NumElements(patches) <= kMaxPatchElements,
                "the patches of an image have {} elements, and the limit is {}.",
                NumElements(patches), kMaxPatchElements);

  // In each channel, the padding reads a zero that follows the pixels.
  const int64_t pixels = dims[1] * dims[2];
  std::vector<double> index;
  for (const Shape& rows : down) {
    for (const Shape& columns : across) {
      for (const int64_t row : rows) {
        for (const int64_t column : columns)
          index.push_back(
              static_cast<double>(row < 0 || column < 0 ? pixels : row * dims[2] + column));
      }
    }
  }
  const int64_t places = patches[0] * patches[1];
  const Expr picked =
      Shaped(t(x), {dims[0], pixels})
          .Apply("concat", {t(x).Constant(0, {dims[0], 1})}, On(1))
          .Apply("take_along_axis", {Constant(t, DType::kInt64, index, {1, std::ssize(index)})},
                 On(1));
  const Expr by_place = Transposed(Shaped(picked, {dims[0], places, -1}), {1, 0, 2});
  t.Out("Out", t.Plain(Padded(t, t.Plain(Shaped(by_place, {places, -1}))).var, 1));
}

// Each channel of a step is a weighted sum of the same channel at this step and the next ones.
void LookAhead(Translator& t) {
  const Tensor x = t.In("X");
  const Expr filter = t(Whole(t, t.In("Filter")));
  const Shape dims = filter.type().shape;
  LODRT_REQUIRE(dims.size() == 2, "its Filter has the dims {}, but needs two.", FormatShape(dims));
  Attrs attrs = Window{{dims[0]}, {1}, {1}, {0, dims[0] - 1}}.With(
      {{"groups", dims[1]}, {"transposed", int64_t{0}}});
  const bool steps_are_in_row = x.type.shape.size() > 1;
  if (!steps_are_in_row)
    attrs["level"] = int64_t{x.padded ? x.type.depth - 1 : RequireLevels(t, x)};
  const Vars weights = {Shaped(filter, {dims[0], 1, dims[1]}), filter.Constant(0, {dims[1]})};
  t.Out("Out", t.Like(x, t(x).Apply(steps_are_in_row ? "conv" : "sequence_conv", weights, attrs)));
}

const bool kDefined = DefineRules({
    {"conv2d", Convolve},
    {"depthwise_conv2d", Convolve},
    {"pool2d", Pool},
    {"im2sequence", ImageToSequence},
    {"row_conv", LookAhead},
});

}  // namespace
}  // namespace lodrt::fluid
