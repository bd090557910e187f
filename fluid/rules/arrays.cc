// Tensor arrays, and the operators on rank tables.

#include "fluid/rules/loops.h"

namespace lodrt::fluid {
namespace {

using Kind = Recipe::Kind;

Tensor Table(Translator& t) {
  Tensor table = t.Get(t.op().Input("RankTable"));
  LODRT_REQUIRE(table.type.kind == VarKind::kRankTable, "its RankTable is {}.",
                table.type.ToString());
  return table;
}

Tensor Array(Translator& t, const std::string& name) {
  Tensor array = t.Peek(name);
  LODRT_REQUIRE(array.type.kind == VarKind::kArray, "its array is {}.", array.type.ToString());
  return array;
}

// A table's `levels` are those that Fluid sees, down to the ranked one.
void RankTableOf(Translator& t) {
  const Tensor x = t.In("X");
  const int64_t level = t.op().Int("level", 0);
  LODRT_REQUIRE(level >= 0 && level < kMaxLoDDepth, "level is {}.", level);
  const int levels = static_cast<int>(level) + 1;
  RequireLevels(t, x, levels);
  t.Out("Out", t.Plain(t(x).Apply("lod_rank_table", {}, {{"level", x.hidden() + level}}), levels));
}

void Longest(Translator& t) {
  const Tensor table = Table(t);
  const auto emit = [table](Translator& at) {
    return Shaped(at(table).Apply("max_sequence_len"), {1});
  };
  t.Out("Out", Deferred({{DType::kInt64, {1}}}, {Kind::kLongest, {table}, emit}));
}

void ToArray(Translator& t) {
  const Tensor table = Table(t);
  const Tensor x = t.In("X");
  RequireLevels(t, x, table.levels);
  LODRT_REQUIRE(x.type.depth > table.type.depth, "X does not have the sequences of the table.");
  t.Out("Out", Steps(x, table));
}

void FromArray(Translator& t) {
  const Tensor table = Table(t);
  const Tensor array = Array(t, t.op().Input("X"));
  if (MadeAs(array, Kind::kSteps) && array.recipe->of[1].var == table.var)
    return t.Out("Out", array.recipe->of[0]);
  const Expr joined = t(array).Apply("array_to_lod_tensor", {table.var});
  t.Out("Out", t.Plain(joined, table.levels + array.levels));
}

void Reorder(Translator& t) {
  const Tensor table = Table(t);
  const Tensor x = PerSequence(t, t.In("X"), table);
  const auto emit = [x, table](Translator& at) {
    return at(x).Apply("reorder_by_rank", {table.var});
  };
  const Tensor ranked{
      .type = x.type.WithDepth(x.levels + x.padded), .levels = x.levels, .padded = x.padded};
  t.Out("Out", Deferred(ranked, {Kind::kRanked, {x, table}, emit}));
}

void Shrink(Translator& t) {
  const Tensor given = t.In("X");
  const Tensor x = given.padded ? given : Rows(t, given);
  Tensor out = t.Plain(
      Ungrouped(t(x), x.hidden()).Apply("shrink_memory", {Scalar(t, t.In("I")), Table(t).var}),
      x.levels);
  out.padded = x.padded;
  t.Out("Out", out);
}

Tensor ArrayOf(const Tensor& x) {
  return {.type = x.type.AsArray(), .levels = x.levels, .padded = x.padded};
}

void Write(Translator& t) {
  const std::string& name = t.op().Output("Out");
  const Tensor index = t.Peek(t.op().Input("I"));
  Tensor x = t.Peek(t.op().Input("X"));
  LODRT_REQUIRE(x.type.is_tensor(), "its input X is {}, not a tensor.", x.type.ToString());
  const bool is_new = t.Find(name) == nullptr;
  x = is_new ? AsCarried(t, name, x) : AsReplacing(t, name, x, Array(t, name));
  if (is_new && IsZero(index)) {
    const auto emit = [x](Translator& at) {
      return at(Placeholder(at, ArrayOf(x))).Apply("array_write", {at(x)});
    };
    return t.Set(name, Deferred(ArrayOf(x), {Kind::kOneElement, {x}, emit}));
  }
  const Tensor array = is_new ? Placeholder(t, ArrayOf(x)) : t.Get(name);
  t.Set(name, t.Like(array, t(array).Apply("fluid_array_write", {t(x), Scalar(t, index)})));
}

void Read(Translator& t) {
  const Tensor array = Array(t, t.op().Input("X"));
  const Tensor index = t.Peek(t.op().Input("I"));
  const auto emit = [array, index](Translator& at) {
    return at(array).Apply("array_read", {Scalar(at, index)});
  };
  if (!MadeAs(array, Kind::kSteps) || !IsZero(index)) return t.Out("Out", t.Like(array, emit(t)));
  const Tensor step{.type = array.type.Element(), .levels = array.levels};
  t.Out("Out", Deferred(step, {Kind::kFirstStep, {}, emit}));
}

void Length(Translator& t) {
  const std::string& name = t.op().Input("X");
  if (t.Find(name) == nullptr) return t.Out("Out", OfSizes({{0}}, DType::kInt64));
  t.Out("Out", t.Plain(Shaped(t(Array(t, name)).Apply("array_length"), {1})));
}

void IsEmpty(Translator& t) {
  const Tensor x = t.In("X");
  if (!x.has_rows() || x.type.width() == 0)
    return t.Out("Out", t.Plain(Constant(t, DType::kBool, {x.type.width() == 0 ? 1.0 : 0.0}, {1})));
  const Expr count = RowCount(t(x));
  t.Out("Out", t.Plain(count.Apply("equal", {count.Constant(0)})));
}

void Assign(Translator& t) { t.Out("Out", t.Peek(t.op().Input("X"))); }

Tensor Deepened(Translator& t, Tensor x, const Tensor& model) {
  if (x.type.kind == VarKind::kArray || x.type.depth >= model.type.depth) return x;
  x = model.padded ? Padded(t, t.Force(x)) : Rows(t, t.Force(x));
  Expr deeper = t(x);
  const Attrs above_visible = {{"level", int64_t{x.hidden()}}};
  while (deeper.type().depth < model.type.depth)
    deeper = deeper.Apply("lod_add_level", {}, above_visible);
  return {.type = deeper.type(), .var = deeper, .levels = model.levels, .padded = model.padded};
}

const bool kDefined = DefineRules({
    {"lod_rank_table", RankTableOf},
    {"max_sequence_len", Longest},
    {"lod_tensor_to_array", ToArray},
    {"array_to_lod_tensor", FromArray},
    {"reorder_lod_tensor_by_rank", Reorder},
    {"shrink_rnn_memory", Shrink},
    {"write_to_array", Write},
    {"read_from_array", Read},
    {"lod_array_length", Length},
    {"is_empty", IsEmpty},
    {"assign", Assign},
    {"rnn_memory_helper", Assign},
});

}  // namespace

Tensor Steps(const Tensor& x, const Tensor& table) {
  const auto emit = [x, table](Translator& at) {
    return at(x).Apply("lod_tensor_to_array", {table.var});
  };
  const int depth = x.type.depth - table.type.depth - 1;
  const Tensor array{.type = x.type.WithDepth(depth).AsArray(),
                     .levels = std::min(depth, x.levels)};
  return Deferred(array, {Kind::kSteps, {x, table}, emit});
}

Tensor PerSequence(Translator& t, const Tensor& given, const Tensor& table) {
  Tensor x = given.padded ? given : Rows(t, given);
  const int level = table.type.depth;
  if (x.hidden() < level) t.AskOfInput(x, level + x.levels, x.levels);
  // Rows that were pooled from the same sequences still show the levels above those.
  if (x.hidden() < level && x.type.depth == level) x.levels = 0;
  if (x.hidden() > level && level == 0) x = t.Like(x, Ungrouped(t(x), x.hidden()));
  LODRT_REQUIRE(x.hidden() == level,
                "a tensor with {} LoD levels has no entry for each sequence of level {}.",
                x.type.depth, level);
  return x;
}

Expr Scalar(Translator& t, const Tensor& x) {
  LODRT_REQUIRE(x.type.is_tensor() && x.type.width() == 1, "it needs one number, but has {}.",
                x.type.ToString());
  return t(Whole(t, t.Force(x), 1));
}

Tensor AsCarried(Translator& t, const std::string& name, Tensor x) {
  const auto assumed = t.assumptions().carried.find(name);
  return assumed == t.assumptions().carried.end() ? x : Deepened(t, std::move(x), assumed->second);
}

Tensor AsReplacing(Translator& t, const std::string& name, const Tensor& x, const Tensor& before) {
  if (x.type.depth <= before.type.depth) return Deepened(t, x, before);
  auto& carried = t.assumptions().carried;
  const bool knew = carried.contains(name) && carried[name].type.depth >= x.type.depth;
  if (knew) return x;  // Nothing helped, and the operator that gets both will say why.
  carried[name] = {.type = x.type, .levels = x.levels, .padded = x.padded};
  carried[name].type.kind = before.type.kind;
  throw Restart();
}

Tensor Placeholder(Translator& t, const Tensor& model) {
  const VarType& type = model.type;
  if (type.kind == VarKind::kArray) {
    return t.Like(model, t.builder().Emit("tensor_array", {},
                                          {{"dtype", std::string(DTypeName(type.dtype))},
                                           {"shape", type.shape},
                                           {"depth", int64_t{type.depth}}}));
  }
  if (!model.has_rows()) return t.Plain(Constant(t, type.dtype, {0}, type.shape));
  Shape no_rows = type.shape;
  no_rows.insert(no_rows.begin(), 0);
  const Tensor rows = Rows(t, t.Plain(Constant(t, type.dtype, {0}, no_rows)));
  return t.Like(model, Deepened(t, rows, {type}).var);
}

}  // namespace lodrt::fluid
