// The sequence operators, CRFs, CTC and beam search.

#include <algorithm>

#include "fluid/layout.h"

namespace lodrt::fluid {
namespace {

const Attrs& Innermost() {
  static const Attrs kAttrs = {{"level", int64_t{-1}}};
  return kAttrs;
}

Attrs InnermostWith(Attrs attrs) {
  attrs["level"] = int64_t{-1};
  return attrs;
}

Tensor Sequences(Translator& t, std::string_view slot) {
  Tensor x = t.In(slot);
  RequireLevels(t, x);
  return x;
}

// One number for each row of `like`.
Expr NumbersFor(Translator& t, const Tensor& numbers, const Tensor& like) {
  return Cast(Shaped(t(Pair(t, numbers, like)), {}), DType::kInt64);
}

void Pool(Translator& t) {
  static const std::map<std::string, std::string> kKinds = {{"SUM", "sum"},     {"AVERAGE", "mean"},
                                                            {"SQRT", "sqrt"},   {"MAX", "max"},
                                                            {"FIRST", "first"}, {"LAST", "last"}};
  const std::string name = t.op().String("pooltype", "AVERAGE");
  LODRT_REQUIRE(kKinds.contains(name), "there is no pooltype {}.", name);
  const Tensor x = Sequences(t, "X");
  Expr pooled = t(x).Apply("sequence_pool", {}, InnermostWith({{"kind", kKinds.at(name)}}));
  if (const double pad = t.op().Float("pad_value", 0); pad != 0) {
    const Expr has_rows = Cast(t(Lengths(t, x)), DType::kBool);
    pooled = has_rows.Apply("where", {pooled, Constant(t, x.type.dtype, {pad}, {})});
  }
  t.Out("Out", t.Plain(pooled, x.levels - 1));
}

void Softmax(Translator& t) {
  const Tensor x = Sequences(t, "X");
  t.Out("Out", t.Like(x, t(x).Apply("sequence_softmax", {}, Innermost())));
}

void Reverse(Translator& t) {
  const Tensor x = Sequences(t, "X");
  t.Out("Y", t.Like(x, t(x).Apply("sequence_reverse", {}, Innermost())));
}

void Recut(Translator& t) {
  const Tensor x = Sequences(t, "X");
  const Attrs row = {{"shape", Shape{t.op().Int("new_dim")}}};
  t.Out("Out", t.Plain(t(x).Apply("sequence_reshape", {}, row), x.levels));
}

void Slice(Translator& t) {
  const Tensor x = Sequences(t, "X");
  const Expr start = NumbersFor(t, t.In("Offset"), Lengths(t, x));
  const Expr stop = start + NumbersFor(t, t.In("Length"), Lengths(t, x));
  const Attrs attrs = InnermostWith({{"start", Shape()}, {"stop", Shape()}, {"step", int64_t{1}}});
  t.Out("Out", t.Plain(t(x).Apply("sequence_slice", {start, stop}, attrs), x.levels));
}

void Concat(Translator& t) {
  const std::vector<Tensor> parts = t.Ins("X");
  Vars vars;
  for (const Tensor& part : parts) {
    RequireLevels(t, part);
    vars.push_back(part.var);
  }
  t.Out("Out", t.Plain(t.builder().Emit("sequence_concat", vars, Innermost()), parts[0].levels));
}

void ExpandRule(Translator& t) {
  const Tensor y = t.In("Y");
  const int64_t level = t.op().Int("ref_level", -1);
  LODRT_REQUIRE(level >= -1 && level < kMaxLoDDepth, "ref_level is {}.", level);
  const int last = RequireLevels(t, y, std::max(1, static_cast<int>(level) + 1));
  t.Out("Out", Expand(t, t.In("X"), y, level == -1 ? last : y.hidden() + static_cast<int>(level)));
}

void ExpandAs(Translator& t) {
  const Tensor y = Sequences(t, "Y");
  Tensor x = t.In("X");
  x.levels = 0;
  t.Out("Out", t.Like(y, Expand(t, x, y, y.type.depth - 1).var));
}

void Convolve(Translator& t) {
  LODRT_REQUIRE(t.op().Int("contextStride", 1) == 1, "contextStride must be 1.");
  const Tensor x = Sequences(t, "X");
  Vars outside;
  if (t.op().Flag("paddingTrainable"))
    outside = {t(Whole(t, t.In("PaddingData"))).Apply("broadcast_rows", {Lengths(t, x).var})};
  const Expr windows = t(x).Apply("sequence_window", outside,
                                  InnermostWith({{"size", t.op().Int("contextLength")},
                                                 {"start", t.op().Int("contextStart", 0)},
                                                 {"dilation", int64_t{1}}}));
  const Expr filter = t(Whole(t, t.In("Filter")));
  t.Out("Out",
        t.Like(x, Shaped(windows, {-1}).Apply("linear", {filter}, {{"transpose", int64_t{0}}})));
}

// The innermost sequences of x, filled up with the rowless `value`. A negative `length` stands for
// the longest one's.
Tensor PadTo(Translator& t, const Expr& x, const Expr& value, const Size& length) {
  const Expr each = x.Apply("sequence_lengths", {}, Innermost());
  const Expr fill =
      value.Apply("broadcast_to", {}, {{"shape", x.type().shape}}).Apply("broadcast_rows", {each});
  if (!length.of && length.value >= 0)
    return t.Plain(x.Apply("sequence_pad", {fill}, InnermostWith({{"length", length.value}})));
  const Expr target = length.of ? t(Lengths(t, *length.of))
                                : each.Apply("batch_max").Apply("broadcast_rows", {each});
  Tensor out = t.Plain(x.Apply("fluid_pad", {fill, target}));
  out.padded = true;
  return out;
}

// The same, to the length of the padded tensor `like`.
Tensor PadLike(Translator& t, const Expr& x, double value, const Tensor& like) {
  const Size length =
      like.padded ? Size{kUnknown, std::make_shared<const Tensor>(like), 1} : Size{like.dims()[1]};
  return PadTo(t, x, Constant(t, x.type().dtype, {value}, {}), length);
}

Tensor Unpadded(Translator& t, Tensor x, const Tensor& lengths) {
  if (!x.padded) x = Rows(t, x);
  const Expr stop = NumbersFor(t, lengths, Entries(t, x));
  if (!x.padded) return t.Plain(t(x).Apply("sequence_unpad", {stop}), 1);
  const Attrs attrs = InnermostWith({{"start", Shape{0}}, {"stop", Shape()}, {"step", int64_t{1}}});
  return t.Plain(t(x).Apply("sequence_slice", {stop}, attrs), 1);
}

// The sequences in a slot, which are padded if the operator has their lengths.
Tensor SequencesOrPadded(Translator& t, std::string_view slot, std::string_view lengths) {
  return t.op().Has(lengths) ? Unpadded(t, t.In(slot), t.In(lengths)) : Sequences(t, slot);
}

void Pad(Translator& t) {
  const Tensor x = Sequences(t, "X");
  const Expr value = t(Whole(t, t.In("PadValue")));
  const Expr row = Shaped(value, value.type().width() == 1 ? Shape() : x.type.shape);
  t.Out("Out", PadTo(t, t(x), row, {t.op().Int("padded_length", -1)}));
  if (t.op().Outputs("Length").empty()) return;
  const VarDesc* declared = t.Declaration(t.op().Output("Length"));
  const bool is_column = declared != nullptr && declared->dims.size() == 2;  // Up to release 1.5.
  t.Out("Length", t.Plain(Shaped(t(Lengths(t, x)), is_column ? Shape{1} : Shape())));
}

void Unpad(Translator& t) {
  const Tensor x = Unpadded(t, t.In("X"), t.In("Length"));
  t.Out("Out", x.type.shape.empty() ? t.Like(x, Shaped(t(x), {1})) : x);
}

void Mask(Translator& t) {
  Tensor x = t.In("X");
  x.levels = 0;
  const DType dtype = DTypeOf(t.op().Int("out_dtype"));
  const std::vector<Size> given = SizesFrom(t, "maxlen", "MaxLenTensor");
  const Size length = given.empty() ? Size() : given.front();
  const Expr counts = Cast(t(x), DType::kInt64);
  if (!length.of && length.value >= 0) {
    const Expr ones = Constant(t, DType::kInt64, {1}, {length.value});
    const Expr places = ones.Apply("cumsum", {}, {{"axis", int64_t{0}}, {"reverse", int64_t{0}}});
    Shape column = x.type.shape;
    column.push_back(1);
    return t.Out("Y", t.Like(x, Cast(places.Apply("less_equal", {Shaped(counts, column)}), dtype)));
  }
  LODRT_REQUIRE(x.lead() == 1 && x.rank() == 1 && (!length.of || length.axis == 1),
                "it needs a maxlen for lengths of dims {}.", FormatShape(x.dims()));
  // Any tensor with the padded LoD will do, such as one of no elements.
  const Expr zeros = counts * counts.Constant(0);
  const Expr steps = length.of
                         ? t(*length.of)
                         : Shaped(zeros, {1})
                               .Apply("sequence_unpad", {zeros})
                               .Apply("fluid_pad", {zeros, zeros + counts.Apply("batch_max")});
  const Expr places = steps.Apply("sequence_positions", {}, Innermost());
  Tensor out =
      t.Plain(Cast(places.Apply("less", {counts.Apply("sequence_expand", {steps})}), dtype));
  out.padded = true;
  t.Out("Y", out);
}

// The lengths of the sequences that a rowless list of offsets bounds.
Expr Differences(Translator& t, const Expr& offsets) {
  const int64_t count = offsets.type().width() - 1;
  const auto parts = [&](int64_t first, int64_t second) {
    return t.builder().EmitAll("split", {Shaped(offsets, {-1})},
                               {{"axis", int64_t{0}}, {"sizes", Shape{first, second}}});
  };
  return t(parts(1, count)[1]) - t(parts(count, 1)[0]);
}

void ResetLoD(Translator& t) {
  const Tensor x = Rows(t, t.In("X"));
  if (t.op().Has("Y") && t.In("Y").levels > 0) {
    const Tensor y = t.In("Y");
    const bool keeps_samples = x.levels == 0 || (!x.input.empty() && x.input == y.input);
    const Expr rows = keeps_samples
                          ? t(Pair(t, x, y))
                          : t(x).Apply("lod_reset", {y.var}, {{"across_samples", int64_t{1}}});
    return t.Out("Out", t.Like(y, rows));
  }
  if (t.op().Has("Y") && t.In("Y").type.dtype != DType::kInt32) RequireLevels(t, t.In("Y"));
  const std::vector<double> listed = t.op().Floats("target_lod");
  const Expr lengths =
      Differences(t, t.op().Has("Y") ? t(Whole(t, t.In("Y")))
                                     : Constant(t, DType::kInt64, listed, {std::ssize(listed)}));
  const Attrs outermost = {{"level", int64_t{0}}};
  Expr out = Ungrouped(t(x), x.type.depth).Apply("lod_add_level", {lengths}, outermost);
  const int kept = t.op().Flag("append") ? x.levels : 0;
  for (int level = x.type.depth - 1; level >= x.type.depth - kept; --level)
    out = out.Apply("lod_add_level", {Ungrouped(t(Lengths(t, x, level)), level)}, outermost);
  t.Out("Out", t.Plain(out, kept + 1));
}

void CrfLoss(Translator& t) {
  const Tensor labels = SequencesOrPadded(t, "Label", "Length");
  const Tensor emissions = t.op().Has("Length") ? SequencesOrPadded(t, "Emission", "Length")
                                                : Pair(t, t.In("Emission"), labels);
  const Expr loss = t(emissions).Apply("crf_loss", {Whole(t, t.In("Transition")).var, labels.var});
  t.Out("LogLikelihood", t.Plain(Shaped(loss, {1})));
}

void CrfDecode(Translator& t) {
  const bool padded = t.op().Has("Length");
  const Tensor emissions = SequencesOrPadded(t, "Emission", "Length");
  Expr path = t(emissions).Apply("crf_decode", {Whole(t, t.In("Transition")).var});
  if (t.op().Has("Label")) {
    const Tensor labels = padded ? SequencesOrPadded(t, "Label", "Length") : t.In("Label");
    path = path.Apply("is_equal", {NumbersFor(t, labels, emissions)});
  }
  t.Out("ViterbiPath",
        padded ? PadLike(t, path, 0, t.In("Emission")) : t.Like(emissions, Shaped(path, {1})));
}

Tensor CtcLogits(Translator& t) {
  if (!t.op().Has("LogitsLength")) return Sequences(t, "Logits");
  return Unpadded(t, t.Force(Swapped(t, LazyIn(t, "Logits"))), t.In("LogitsLength"));
}

void CtcLoss(Translator& t) {
  const Tensor logits = CtcLogits(t);
  const Tensor labels = SequencesOrPadded(t, "Label", "LabelLength");
  Expr loss = t(logits)
                  .Apply("log_softmax", {}, {{"axis", int64_t{-1}}})
                  .Apply("ctc_loss", {labels.var},
                         {{"blank", t.op().Int("blank", 0)}, {"zero_infinity", int64_t{1}}});
  if (t.op().Flag("norm_by_times") && !t.for_model()) {
    // This divides the gradient, and leaves the value.
    const Expr value = loss.Apply("stop_gradient");
    const Expr frames = Cast(t(Lengths(t, logits)), logits.type.dtype);
    loss = value + (loss - value) / frames.Apply("maximum", {loss.Constant(1)});
  }
  t.Out("Loss", t.Plain(Shaped(loss, {1})));
}

void CtcAlign(Translator& t) {
  const Tensor x = SequencesOrPadded(t, "Input", "InputLength");
  const int64_t blank = t.op().Int("blank", 0);
  Expr ids = Shaped(t(x), {});
  if (!t.op().Flag("merge_repeated", true)) {
    // With a blank after each id, none repeats.
    const Expr blanks = Constant(t, x.type.dtype, {static_cast<double>(blank)}, {1});
    ids = Shaped(ids, {1})
              .Apply("concat", {blanks}, {{"axis", int64_t{0}}})
              .Apply("sequence_reshape", {}, {{"shape", Shape()}});
  }
  const Expr kept = Cast(ids.Apply("ctc_collapse", {}, {{"blank", blank}}), x.type.dtype);
  if (!t.op().Has("InputLength")) return t.Out("Output", t.Plain(Shaped(kept, {1}), 1));
  t.Out("Output", PadLike(t, kept, t.op().Float("padding_value", 0), t.In("Input")));
  t.Out("OutputLength", t.Plain(Shaped(Cast(t(Lengths(t, t.Plain(kept))), x.type.dtype), {1})));
}

void BeamSearch(Translator& t) {
  const int64_t level = t.op().Int("level");
  LODRT_REQUIRE(level >= 0 && level < kMaxLoDDepth, "level is {}.", level);
  const Tensor scores = t.In("scores");
  RequireLevels(t, scores, static_cast<int>(level) + 1);
  Vars inputs = {scores.var, Pair(t, t.In("pre_ids"), scores).var,
                 Pair(t, t.In("pre_scores"), scores).var};
  if (t.op().Has("ids")) inputs.push_back(Pair(t, t.In("ids"), scores).var);
  const Vars kept = t.builder().EmitAll("fluid_beam_search", inputs,
                                        {{"level", scores.hidden() + level},
                                         {"beam_size", t.op().Int("beam_size")},
                                         {"end_id", t.op().Int("end_id")},
                                         {"accumulated", t.op().Int("is_accumulated", 1)}});
  t.Out("selected_ids", t.Plain(kept[0], 2));
  t.Out("selected_scores", t.Plain(kept[1], 2));
  // Parents are numbered over the whole batch.
  const auto emit = [parents = kept[2]](Translator& at) { return MarkMixed(at(parents)); };
  t.Out("parent_idx",
        Deferred(t.Plain(kept[2]), {Recipe::Kind::kParents, {t.Plain(kept[0], 2)}, emit}));
}

void BeamDecode(Translator& t) {
  const Vars steps = {t.Get(t.op().Input("Ids")).var, t.Get(t.op().Input("Scores")).var};
  const Vars found =
      t.builder().EmitAll("fluid_beam_decode", steps, {{"end_id", t.op().Int("end_id")}});
  const auto result = [&](Var var) {
    return t.Plain(t.turns_depend_on_batch ? MarkMixed(t(var)) : t(var), 2);
  };
  t.Out("SentenceIds", result(found[0]));
  t.Out("SentenceScores", result(found[1]));
}

const bool kDefined = DefineRules({
    {"sequence_pool", Pool},
    {"sequence_softmax", Softmax},
    {"sequence_reverse", Reverse},
    {"sequence_reshape", Recut},
    {"sequence_slice", Slice},
    {"sequence_concat", Concat},
    {"sequence_expand", ExpandRule},
    {"sequence_expand_as", ExpandAs},
    {"sequence_conv", Convolve},
    {"sequence_pad", Pad},
    {"sequence_unpad", Unpad},
    {"sequence_mask", Mask},
    {"lod_reset", ResetLoD},
    {"linear_chain_crf", CrfLoss},
    {"crf_decoding", CrfDecode},
    {"warpctc", CtcLoss},
    {"ctc_align", CtcAlign},
    {"beam_search", BeamSearch},
    {"beam_search_decode", BeamDecode},
});

}  // namespace
}  // namespace lodrt::fluid
