#include "operators/convolution/sliding.h"

#include <algorithm>
#include <numeric>

namespace lodrt {
namespace {

using kernels::Axis;

constexpr int64_t kMaxReach = int64_t{1} << 20;
constexpr int64_t kMaxTaps = int64_t{1} << 24;

Axis WithDirection(Axis axis, bool transposed) {
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  axis.transposed = transposed;
  axis.tap_step = transposed ? axis.stride / common : 1;
  axis.input_step = transposed ? -axis.dilation / common : axis.dilation;
  return axis;
}

std::vector<Axis> ReadAxes(const Attrs& attrs) {
  const auto list = [&](const char* name) -> const Shape& {
    return std::get<Shape>(attrs.at(name));
  };
  const auto flag = [&](const char* name) {
    return attrs.contains(name) && std::get<int64_t>(attrs.at(name)) != 0;
  };
  const size_t count = list("sizes").size();
  LODRT_REQUIRE(list("strides").size() == count && list("dilations").size() == count &&
                    list("padding").size() == 2 * count,
                "each axis of the window needs a size, a stride, a dilation and two paddings.");
  std::vector<Axis> axes;
  for (size_t i = 0; i < count; ++i) {
    const Axis axis{.size = list("sizes")[i],
                    .stride = list("strides")[i],
                    .dilation = list("dilations")[i],
                    .before = list("padding")[2 * i],
                    .after = list("padding")[2 * i + 1],
                    .rounds_up = flag("ceil_mode")};
    LODRT_REQUIRE(axis.size >= 1 && axis.stride >= 1 && axis.dilation >= 1,
                  "the size is {}, the stride {} and the dilation {}, but each must be at least 1.",
                  axis.size, axis.stride, axis.dilation);
    LODRT_REQUIRE(axis.size <= kMaxReach / axis.dilation && axis.stride <= kMaxReach &&
                      std::min(axis.before, axis.after) >= -kMaxReach &&
                      std::max(axis.before, axis.after) <= kMaxReach,
                  "the size is {}, the dilation {}, the stride {} and the padding ({}, {}). The "
                  "limit for size times dilation, and for each of the others, is {}.",
                  axis.size, axis.dilation, axis.stride, axis.before, axis.after, kMaxReach);
    axes.push_back(WithDirection(axis, flag("transposed")));
  }
  return axes;
}

// Where the end of the result is cropped, a row is sure only once more have come.
Reach ReachOf(const Axis& axis) {
  if (!axis.transposed) {
    const int64_t crop = std::max<int64_t>(0, -axis.after);
    return {
        .stride = axis.stride, .first = -axis.before, .last = axis.span() - 1 - axis.before + crop};
  }
  const int64_t crop = std::max<int64_t>(0, axis.after + axis.stride - axis.span());
  return {.upsampling = axis.stride,
          .first = axis.before - axis.span() + 1,
          .last = axis.before + crop};
}

}  // namespace

Sliding::Sliding(const Attrs& attrs, const Shape& row) {
  std::vector<Axis> axes = ReadAxes(attrs);
  if (attrs.contains("level")) level_ = static_cast<int>(std::get<int64_t>(attrs.at("level")));
  const size_t in_row = axes.size() - (level_ ? 1 : 0);
  LODRT_REQUIRE(!axes.empty() && in_row <= 2,
                "the window has {} axes, but needs at least one, and at most two within a row.",
                axes.size());
  LODRT_REQUIRE(level_ ? row.size() == in_row + 1 : row.size() > in_row,
                "the window has {} axes within a row, which does not fit the row shape {}. A row "
                "needs those axes, and then one for its channels.",
                in_row, FormatShape(row));
  LODRT_REQUIRE(NumElements(row) > 0, "the row shape {} has no elements.", FormatShape(row));

  if (level_) grid_.axes[0] = axes.front();
  positions_.assign(row.begin(), row.end() - 1);
  const size_t further = positions_.size() - in_row;
  images_ = NumElements(std::span(positions_).first(further));
  for (size_t i = 0; i < in_row; ++i) {
    const size_t slot = 3 - in_row + i;
    const Axis& axis = grid_.axes[slot] = axes[axes.size() - in_row + i];
    int64_t& size = positions_[further + i];
    grid_.in_sizes[slot] = size;
    grid_.out_sizes[slot] = axis.Length(size);
    LODRT_REQUIRE(grid_.out_sizes[slot] > 0,
                  "axis {} of the row shape {} leaves no output, as the window spans {} and the "
                  "padding is ({}, {}). The channels are the last axis.",
                  further + i, FormatShape(row), axis.span(), axis.before, axis.after);
    size = grid_.out_sizes[slot];
  }
  LODRT_REQUIRE(grid_.taps() <= kMaxTaps, "the window has {} places, and the limit is {}.",
                grid_.taps(), kMaxTaps);
}

bool Sliding::keeps_lengths() const {
  const Axis& axis = grid_.axes[0];
  return axis.stride == 1 && axis.before + axis.after == axis.span() - 1;
}

VarType Sliding::Result(const VarType& x, int64_t channels) const {
  Shape shape = positions_;
  shape.push_back(channels);
  return {x.dtype, shape, keeps_lengths() ? x.depth : level() + 1};
}

TimeDependence Sliding::AlongTime(const Program& program, const Op& op) {
  const bool has_bounds = program.Type(op.inputs.back()).dtype == DType::kInt64;
  if (has_bounds) return TimeDependence::Kind::kWhole;
  const Axis axis = ReadAxes(op.attrs).front();
  if (axis.size == 1 && axis.stride == 1 && axis.before == 0 && axis.after == 0)
    return TimeDependence::Kind::kNone;
  TimeDependence dependence = AlongRows(program, op, ReachOf(axis));
  dependence.skipping = TimeDependence::Skipping::kByBounds;
  return dependence;
}

kernels::Grid Reversed(kernels::Grid grid) {
  for (Axis& axis : grid.axes) axis = WithDirection(axis, !axis.transposed);
  std::swap(grid.in_sizes, grid.out_sizes);
  std::swap(grid.in_offsets, grid.out_offsets);
  return grid;
}

SequenceGrid::SequenceGrid(const KernelArgs& args, const Sliding& sliding, const LoDTensor& x,
                           std::span<const Var> bounds)
    : grid_(sliding.grid()), in_offsets_(x.lod().RowOffsets(sliding.level())) {
  std::vector<int64_t> stops;
  if (!bounds.empty()) {
    starts_ = IdsOnHost(args.context.device, args.frame.Tensor(bounds[0]));
    stops = IdsOnHost(args.context.device, args.frame.Tensor(bounds[1]));
  }
  out_offsets_.resize(in_offsets_.size());
  for (size_t i = 0; i + 1 < in_offsets_.size(); ++i) {
    int64_t length = grid_.axes[0].Length(in_offsets_[i + 1] - in_offsets_[i]);
    if (!bounds.empty()) {
      starts_[i] = std::clamp<int64_t>(starts_[i], 0, length);
      length = std::clamp(stops[i], starts_[i], length) - starts_[i];
    }
    out_offsets_[i + 1] = out_offsets_[i] + length;
  }
  lod_ = sliding.keeps_lengths() && bounds.empty()
             ? x.lod()
             : x.lod().Outer(sliding.level()).With(out_offsets_);
  Upload(args.context.device);
}

SequenceGrid::SequenceGrid(const KernelArgs& args, const Sliding& sliding, const LoDTensor& x,
                           const LoDTensor& result)
    : grid_(sliding.grid()),
      lod_(result.lod()),
      in_offsets_(x.lod().RowOffsets(sliding.level())),
      out_offsets_(result.lod().RowOffsets(sliding.level())) {
  LODRT_REQUIRE(lod_.StartsWith(x.lod().Outer(sliding.level())),
                "its inputs have different outer sequences, {}.", x.lod().DescribeDifference(lod_));
  Upload(args.context.device);
}

void SequenceGrid::Upload(const Device& device) {
  grid_.sequences = std::ssize(in_offsets_) - 1;
  grid_.in_offsets = on_device_.emplace_back(device, in_offsets_).data();
  grid_.out_offsets = on_device_.emplace_back(device, out_offsets_).data();
  if (!starts_.empty()) grid_.starts = on_device_.emplace_back(device, starts_).data();
}

DefineOp DefineSliding(const std::string& type, bool along_sequences) {
  DefineOp op(type);
  for (const char* name : {"sizes", "strides", "dilations", "padding"})
    op.Attr(name, AttrKind::kInts);
  if (along_sequences) op.Attr("level", AttrKind::kInt);
  return op;
}

Sliding InferSliding(InferContext& ctx) {
  if (ctx.op().attrs.contains("level")) ctx.Level();
  return {ctx.op().attrs, ctx.In(0).shape};
}

void CheckBounds(const InferContext& ctx, size_t first) {
  if (ctx.num_inputs() == first) return;
  const VarType bound{DType::kInt64, {}, 0};
  LODRT_REQUIRE(ctx.num_inputs() == first + 2 && ctx.In(0).depth == 1 && ctx.In(first) == bound &&
                    ctx.In(first + 1) == bound,
                "its bounds must be a start and a stop for each sample, which is one sequence.");
}

void RefuseGradientWithBounds(const Op& op, size_t first) {
  LODRT_REQUIRE(op.inputs.size() < first + 2,
                "a model that was saved as a stream has no gradient. Train the program that it was "
                "saved from.");
}

}  // namespace lodrt
