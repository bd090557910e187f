#include "framework/files/stream_builder.h"

#include <fmt/format.h>

#include <algorithm>

#include "framework/files/program_proto.h"

namespace lodrt {
namespace {

const VarType kCounter{DType::kInt64, {}, 0};
const Attrs kAlongTime = {{"level", int64_t{0}}};

bool IsZeros(const Program& program, Var var) {
  const Op* op = program.vars[var].producer;
  while (op != nullptr && (op->Is("broadcast_to") || op->Is("broadcast_rows")))
    op = program.vars[op->inputs[0]].producer;
  return op != nullptr && op->Is("constant") &&
         op->String("data").find_first_not_of('\0') == std::string::npos;
}

}  // namespace

StreamBuilder::StreamBuilder(Builder& builder, const Vars& chunks) : builder_(builder) {
  const Var end = builder.AddInput({std::string(kStreamEndKey), {DType::kBool, {}, 0}});
  phase_ = states_[AddState("phase", kCounter)].input;
  Vars inputs = {phase_, end};
  inputs.insert(inputs.end(), chunks.begin(), chunks.end());
  next_phase_ = states_.back().next = builder.Emit("stream_phase", inputs);
}

size_t StreamBuilder::AddState(std::string_view role, VarType type) {
  const size_t number = states_.size();
  states_.push_back(
      {builder_.AddInput({fmt::format("stream.{}.{}", number, role), std::move(type)})});
  return number;
}

Var StreamBuilder::Slice(Var x, Var start, Var stop) {
  Vars inputs = {x};
  Attrs attrs = {{"level", int64_t{0}}, {"step", int64_t{1}}};
  const auto bound = [&](const char* name, Var given, int64_t otherwise) {
    attrs[name] = given == kNoVar ? Shape{otherwise} : Shape{};
    if (given != kNoVar) inputs.push_back(given);
  };
  bound("start", start, 0);
  bound("stop", stop, INT64_MAX);
  return builder_.Emit("sequence_slice", inputs, attrs);
}

StreamBuilder::Buffered StreamBuilder::Buffer(const Vars& chunks, const Reach& reach) {
  Vars entries;
  Vars bounds;
  for (const Var chunk : chunks) {
    State& past = states_[AddState("past", builder_.Type(chunk))];
    entries.push_back(builder_.Emit("sequence_concat", {past.input, chunk}, kAlongTime));
    if (bounds.empty()) {
      bounds = builder_.EmitAll("stream_window", {phase_, next_phase_, past.input, chunk},
                                {{"stride", reach.stride},
                                 {"upsampling", reach.upsampling},
                                 {"first", reach.first},
                                 {"last", reach.last},
                                 {"least", reach.least},
                                 {"period", reach.period}});
    }
    past.next = Slice(entries.back(), bounds[2], kNoVar);
  }
  return {entries, bounds[0], bounds[1]};
}

Vars StreamBuilder::HoldBack(const Vars& chunks, Var pace, int64_t unit) {
  const size_t first = states_.size();
  Vars entries;
  for (const Var chunk : chunks) {
    const Var held = states_[AddState("held", builder_.Type(chunk))].input;
    entries.push_back(builder_.Emit("sequence_concat", {held, chunk}, kAlongTime));
  }
  Vars inputs = {next_phase_};
  inputs.insert(inputs.end(), entries.begin(), entries.end());
  if (pace != kNoVar) inputs.push_back(pace);
  const Var cut = builder_.Emit("stream_cut", inputs, {{"unit", unit}});
  for (size_t i = 0; i < entries.size(); ++i) {
    Carry(first + i, Slice(entries[i], cut, kNoVar));
    entries[i] = Slice(entries[i], kNoVar, cut);
  }
  return entries;
}

Var StreamBuilder::Resume(const VarType& type, Var initial, size_t& state) {
  state = AddState("memory", type);
  if (IsZeros(builder_.program(), initial)) return states_[state].input;
  const Var started = builder_.Emit("cast", {phase_}, {{"dtype", "bool"}});
  return builder_.Emit("where", {started, states_[state].input, initial});
}

StreamBuilder::State StreamBuilder::Count(Var chunk) {
  if (const auto known = counts_.find(chunk); known != counts_.end()) return known->second;
  State& count = states_[AddState("count", kCounter)];
  count.next =
      builder_.Emit("add", {count.input, builder_.Emit("sequence_lengths", {chunk}, kAlongTime)});
  return counts_[chunk] = count;
}

Var StreamBuilder::Positions(Var chunk) {
  const Var within = builder_.Emit("sequence_positions", {chunk}, kAlongTime);
  const Var before = builder_.Emit("sequence_expand", {Count(chunk).input, within});
  return builder_.Emit("add", {before, within});
}

Var StreamBuilder::Sum(Var chunk, std::string_view kind) {
  const VarType type = builder_.Type(chunk);
  const State count = Count(chunk);
  State& partial = states_[AddState("sums", {type.dtype, {kStreamSumLevels, type.width()}, 0})];
  const Vars sums = builder_.EmitAll("stream_sum", {chunk, partial.input, count.input});
  partial.next = sums[1];
  if (kind == "sum") return sums[0];
  Var divisor = builder_.Emit("maximum", {count.next, builder_.Constant(DType::kInt64, 1)});
  divisor = builder_.Emit("cast", {divisor}, {{"dtype", std::string(DTypeName(type.dtype))}});
  return builder_.Emit("div",
                       {sums[0], kind == "sqrt" ? builder_.Emit("sqrt", {divisor}) : divisor});
}

Var StreamBuilder::Pool(const Vars& inputs, const Attrs& attrs) {
  Vars operands = inputs;
  Var& rows = operands[0];
  while (builder_.Type(rows).depth > 1)
    rows = builder_.Emit("lod_drop_level", {rows}, {{"level", int64_t{1}}});
  const auto& kind = std::get<std::string>(attrs.at("kind"));
  if (kind == "sum" || kind == "mean" || kind == "sqrt") {
    const Var sum = Sum(rows, kind);
    return inputs.size() == 1 ? sum : builder_.Emit("add", {inputs[1], sum});
  }
  // The other kinds choose, so the choice so far can stand for all earlier rows.
  State& chosen = states_[AddState("chosen", builder_.Type(rows))];
  rows = builder_.Emit("sequence_concat", {chosen.input, rows}, kAlongTime);
  const Var pooled = builder_.Emit("sequence_pool", operands, attrs);
  chosen.next = Slice(builder_.Emit("lod_add_level", {pooled}, kAlongTime), kNoVar,
                      builder_.Emit("sequence_lengths", {rows}, kAlongTime));
  return pooled;
}

}  // namespace lodrt
