// The operators behind IfElse, which send each row or sequence one of two ways.
//   split_lod_tensor: [a b c] by [1 0 1] -> [a c] and [b]
//   merge_lod_tensor: its inverse
// Both read the mask as lengths: each entry of the batch has one entry on one side, and none on the
// other.

#include "fluid/layout.h"

namespace lodrt::fluid {
namespace {

// For each row of the mask, 1 if it is `side`, and otherwise 0.
Expr Counts(Translator& t, bool side) {
  const Tensor mask = Rows(t, t.In("Mask"));
  const Expr chosen = Cast(Shaped(Ungrouped(t(mask), mask.type.depth), {}), DType::kBool);
  return Cast(side ? chosen : chosen.Apply("logical_not"), DType::kInt64);
}

// The level of the input X whose sequences the mask has a row for.
int Level(Translator& t) {
  const int64_t level = t.op().Int("level", 0);
  LODRT_REQUIRE(level >= 0 && level < kMaxLoDDepth, "level is {}.", level);
  if (level > 0) RequireLevels(t, t.In("X"), static_cast<int>(level) + 1);
  return static_cast<int>(level);
}

// x without its hidden levels, and without the first `skipped` of the others.
Tensor Visible(Translator& t, const Tensor& given, int skipped = 0) {
  const Tensor x = given.padded ? given : Rows(t, given);
  Tensor out = t.Plain(Ungrouped(t(x), x.hidden() + skipped), x.levels - skipped);
  out.padded = x.padded;
  return out;
}

void Split(Translator& t) {
  const int level = Level(t);
  const Tensor x = Visible(t, t.In("X"), level);
  const auto part = [&](bool side) {
    const Expr copies = Counts(t, side).Apply("sequence_range");
    return t.Like(x,
                  Ungrouped(t(x).Apply("sequence_repeat", {copies}, {{"level", int64_t{0}}}), 1));
  };
  const Tensor chosen = part(true);
  t.Out("OutFalse", part(false));
  t.Out("OutTrue", chosen);
}

void Merge(Translator& t) {
  const Attrs outermost = {{"level", int64_t{0}}};
  const int level = Level(t);
  Tensor out = Visible(t, t.In("InTrue"));
  const Expr chosen = t(out).Apply("lod_add_level", {Counts(t, true)}, outermost);
  const Expr others =
      t(Visible(t, t.In("InFalse"))).Apply("lod_add_level", {Counts(t, false)}, outermost);
  Expr merged = Ungrouped(chosen.Apply("sequence_concat", {others}, outermost), 1);
  for (int above = level - 1; above >= 0; --above) {
    const Expr lengths = t(Lengths(t, Visible(t, t.In("X"), above), 0));
    merged = merged.Apply("lod_add_level", {lengths}, outermost);
  }
  out.levels += level;
  t.Out("Out", t.Like(out, merged));
}

const bool kDefined = DefineRules({
    {"split_lod_tensor", Split},
    {"merge_lod_tensor", Merge},
    {"merge_lod_tensor_infer", Merge},
});

}  // namespace
}  // namespace lodrt::fluid
