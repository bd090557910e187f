// sequence_window: for each row t, the `size` rows t + start, t + start + dilation, ... of those
// under its sequence of `level`, stacked on a new first axis.
//   [[a b c] [d]] with size 2 and start -1 -> [[(0 a) (a b) (b c)] [(0 d)]]
// Places outside the sequence are zeros, unless `fill` holds them for each sequence: first those
// that a window can reach before the start, and then those past the end. After `fill` may come
// bounds: a start and a stop for each sequence. The result then has only those rows, which is how a
// stream skips the ones that it has given.

#include <algorithm>

#include "framework/ir/time_dependence.h"
#include "framework/runtime/kernel.h"
#include "operators/primitives/move.h"
#include "operators/sequence/arrangement.h"

namespace lodrt {
namespace {

constexpr int64_t kMaxReach = int64_t{1} << 20;

struct Window {
  explicit Window(const Op& op)
      : size(op.Int("size")), start(op.Int("start")), dilation(op.Int("dilation")) {}

  // How far a window can reach outside its sequence.
  int64_t before() const { return std::max<int64_t>(0, -start); }
  int64_t after() const { return std::max<int64_t>(0, start + (size - 1) * dilation); }

  // How many places of a window that begins at `first` lie below `end`.
  int64_t Below(int64_t first, int64_t end) const {
    return std::clamp<int64_t>((end - first + dilation - 1) / dilation, 0, size);
  }

  int64_t size, start, dilation;
};

VarType Infer(const Operands& in) {
  const int level = in.Level();
  const Window window(in.op());
  LODRT_REQUIRE(window.size >= 1 && window.dilation >= 1,
                "size is {} and dilation is {}, but both must be at least 1.", window.size,
                window.dilation);
  LODRT_REQUIRE(window.size <= kMaxReach / window.dilation && window.start >= -kMaxReach &&
                    window.start <= kMaxReach,
                "size is {}, dilation is {} and start is {}. The limit for size times dilation, "
                "and for start either way, is {}.",
                window.size, window.dilation, window.start, kMaxReach);
  Shape shape = in[0].shape;
  shape.insert(shape.begin(), window.before() + window.after());
  if (in.size() > 1) in.Require(1, shape, level, "the rows that lie outside each sequence");
  const VarType bound{DType::kInt64, {}, 0};
  LODRT_REQUIRE(
      in.size() <= 2 || (in.size() == 4 && in[0].depth == 1 && in[2] == bound && in[3] == bound),
      "its bounds must be a start and a stop for each sample, which is one sequence.");
  shape[0] = window.size;
  return in[0].WithShape(shape);
}

Arrangement Arrange(const KernelArgs& args) {
  const LoDTensor& x = args.In(0);
  const Window window(args.op);
  SharedLevels(args, LevelOf(args));
  const Offsets rows = x.lod().RowOffsets(LevelOf(args));
  const bool has_bounds = args.op.inputs.size() > 2;
  const auto bounds = [&](size_t input) {
    return has_bounds ? IdsOnHost(args.context.device, args.In(input)) : std::vector<int64_t>();
  };
  const std::vector<int64_t> starts = bounds(2);
  const std::vector<int64_t> stops = bounds(3);
  Arrangement result{.lod = {}, .piece_width = x.width()};
  Offsets given = {0};
  const auto outside = [&](int64_t from, int64_t count) {
    args.op.inputs.size() > 1 ? result.Move(1, from, count, window.dilation) : result.Zeros(count);
  };
  for (int64_t i = 0; i + 1 < std::ssize(rows); ++i) {
    // The piece of `fill` that stands just past the end.
    const int64_t seam = i * (window.before() + window.after()) + window.before();
    const int64_t length = rows[i + 1] - rows[i];
    const int64_t start = has_bounds ? std::clamp<int64_t>(starts[i], 0, length) : 0;
    const int64_t stop = has_bounds ? std::clamp(stops[i], start, length) : length;
    given.push_back(given.back() + stop - start);
    for (int64_t row = rows[i] + start; row < rows[i] + stop; ++row) {
      const int64_t first = row + window.start;
      const int64_t enters = window.Below(first, rows[i]);
      const int64_t leaves = window.Below(first, rows[i + 1]);
      outside(seam + first - rows[i], enters);
      result.Move(0, first + enters * window.dilation, leaves - enters, window.dilation);
      outside(seam + first + leaves * window.dilation - rows[i + 1], window.size - leaves);
    }
  }
  result.rows = given.back();
  result.lod = has_bounds ? LoD().With(given) : x.lod();
  return result;
}

const auto kWindow = DefineRearrangement({.type = "sequence_window",
                                          .inputs = {{"x", kAnyTensor},
                                                     {"fill", kSameDType | kOptional},
                                                     {"bound", kIntegers | kOptional | kRepeated}},
                                          .attrs = {{"level", AttrKind::kInt},
                                                    {"size", AttrKind::kInt},
                                                    {"start", AttrKind::kInt},
                                                    {"dilation", AttrKind::kInt}},
                                          .infer = Infer,
                                          .arrange = Arrange});

TimeDependence AlongTime(const Program& program, const Op& op) {
  if (op.inputs.size() > 2) return TimeDependence::Kind::kWhole;
  const Window window(op);
  TimeDependence dependence =
      AlongRows(program, op, {.first = -window.before(), .last = window.after()});
  dependence.skipping = TimeDependence::Skipping::kByBounds;
  return dependence;
}

const bool kAlongTime = DefineTimeDependence("sequence_window", AlongTime);

}  // namespace
}  // namespace lodrt
