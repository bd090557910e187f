// sequence_extend: adds rows `before` and `after` those under each sequence of `level`. With the
// `mode` reflect they mirror the sequence about its ends, again and again if it is short. With edge
// they repeat its ends. An empty sequence stays empty.
//   [[a b c] [d] []] by 2 and 1, reflect -> [[c b a b c b] [d d d d] []]

#include <algorithm>

#include "framework/ir/time_dependence.h"
#include "operators/sequence/arrangement.h"

namespace lodrt {
namespace {

constexpr int64_t kMaxRows = int64_t{1} << 20;

bool Reflects(const Op& op) { return op.String("mode") == "reflect"; }

VarType Infer(const Operands& in) {
  const Op& op = in.op();
  LODRT_REQUIRE(Reflects(op) || op.String("mode") == "edge",
                "there is no mode \"{}\". Use reflect or edge.", op.String("mode"));
  const auto [least, most] = std::minmax({op.Int("before"), op.Int("after")});
  LODRT_REQUIRE(least >= 0 && most <= kMaxRows,
                "the padding is ({}, {}), but each must be from 0 to {}.", op.Int("before"),
                op.Int("after"), kMaxRows);
  return in[0].WithDepth(in.Level() + 1);
}

Arrangement Arrange(const KernelArgs& args) {
  const LoDTensor& x = args.In(0);
  const int64_t before = args.op.Int("before");
  const int64_t after = args.op.Int("after");
  const bool reflects = Reflects(args.op);
  const Offsets rows = x.lod().RowOffsets(LevelOf(args));
  Arrangement result{.lod = {}, .piece_width = x.width()};
  Offsets offsets = {0};
  for (size_t i = 0; i + 1 < rows.size(); ++i) {
    const int64_t last = rows[i + 1] - rows[i] - 1;
    const auto add = [&](int64_t at) {
      if (reflects && last > 0) at = last - std::abs(std::abs(at) % (2 * last) - last);
      result.Move(0, rows[i] + std::clamp<int64_t>(at, 0, last), 1);
    };
    for (int64_t at = -before; at < 0 && last >= 0; ++at) add(at);
    result.Move(0, rows[i], last + 1);
    for (int64_t at = 1; at <= after && last >= 0; ++at) add(last + at);
    offsets.push_back(result.pieces);
  }
  result.rows = result.pieces;
  result.lod = x.lod().Outer(LevelOf(args)).With(std::move(offsets));
  return result;
}

TimeDependence AlongTime(const Program& program, const Op& op) {
  const int64_t before = op.Int("before");
  // The rows after the end come from as many before it.
  const int64_t mirrored = Reflects(op) ? op.Int("after") : 0;
  return AlongRows(
      program, op,
      {.first = -before - mirrored - 1, .last = -before, .least = Reflects(op) ? before + 1 : 1});
}

const auto kExtend = DefineRearrangement({.type = "sequence_extend",
                                          .inputs = {{"x", kAnyTensor}},
                                          .attrs = {{"level", AttrKind::kInt},
                                                    {"before", AttrKind::kInt},
                                                    {"after", AttrKind::kInt},
                                                    {"mode", AttrKind::kString}},
                                          .infer = Infer,
                                          .arrange = Arrange});

const bool kAlongTime = DefineTimeDependence("sequence_extend", AlongTime);

}  // namespace
}  // namespace lodrt
