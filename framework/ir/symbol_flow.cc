#include "framework/ir/symbol_flow.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <map>
#include <utility>

#include "framework/ir/editor.h"
#include "framework/ir/op_registry.h"

namespace lodrt {
namespace {

// The size of no vocabulary.
constexpr int64_t kNoSize = std::numeric_limits<int64_t>::max();

// What is known of a variable's integers. With neither field, they are any numbers.
struct Meaning {
  VocabularyPtr symbols = nullptr;
  std::optional<int64_t> least_size = std::nullopt;  // They are ids of any vocabulary so large.

  bool operator==(const Meaning&) const = default;
};

bool HoldsIntegers(const VarType& type) {
  return (type.is_tensor() || type.kind == VarKind::kArray) && IsInteger(type.dtype);
}

Vars MovedInputs(const Op& op) {
  const OpDef& def = *op.def;
  Vars moved;
  if (def.moves == nullptr || !def.moves(op)) return moved;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (std::ranges::count(def.moved_inputs, std::min(i, def.inputs.size() - 1)) > 0)
      moved.push_back(op.inputs[i]);
  }
  return moved;
}

int64_t LeastSize(const std::string& data, DType dtype) {
  return VisitInteger(dtype, [&]<typename T>() {
    int64_t size = 0;
    for (size_t at = 0; at < data.size(); at += sizeof(T)) {
      T id = 0;
      std::memcpy(&id, data.data() + at, sizeof(T));
      size = std::max(size, id < 0 || int64_t{id} == kNoSize ? kNoSize : int64_t{id} + 1);
    }
    return size;
  });
}

// Of a variable that may hold the integers of any of these.
Meaning Join(const std::vector<Meaning>& parts, bool lends_symbols = false) {
  VocabularyPtr symbols;
  int64_t least_size = 0;
  bool has_numbers = false;
  for (const Meaning& part : parts) {
    has_numbers = has_numbers || part == Meaning();
    least_size = std::max(least_size, part.least_size.value_or(0));
    if (!symbols) symbols = part.symbols;
    if (part.symbols && part.symbols != symbols && part.symbols->symbols() != symbols->symbols())
      return {};
  }
  if (has_numbers && !(symbols && lends_symbols)) return {};
  if (!symbols) return {.least_size = least_size};
  return {.symbols = least_size <= symbols->size() ? symbols : nullptr};
}

class SymbolFlow {
 public:
  explicit SymbolFlow(Program& program) : program_(program) {}

  void Visit(const Op& op) {
    if (op.loop) return VisitLoop(*op.loop);
    if (op.control) return VisitControl(op);
    const Vars moved = MovedInputs(op);
    if (moved.empty() || !HoldsIntegers(program_.Type(moved.front()))) return;
    std::vector<Meaning> parts;
    for (const Var var : moved) parts.push_back(Of(var));
    const Meaning meaning = Join(parts, op.def->lends_symbols);
    for (const Var var : op.outputs) Set(var, meaning);
  }

 private:
  struct Carried {
    Var initial, argument, next, output;
  };

  // A constant is given its shape and its rows by a few moves.
  static constexpr int kMostMoves = 16;

  Meaning Of(Var var) const {
    if (!HoldsIntegers(program_.Type(var))) return {};
    if (const auto found = known_.find(var); found != known_.end()) return found->second;
    if (const VocabularyPtr& symbols = program_.vars[var].symbols) return {symbols};
    const Op* op = program_.vars[var].producer;
    for (int moves = 0; op != nullptr && moves < kMostMoves; ++moves) {
      if (op->Is("tensor_array")) return {.least_size = 0};
      if (op->Is("constant"))
        return {.least_size = LeastSize(op->String("data"), program_.Type(var).dtype)};
      const Vars moved = MovedInputs(*op);
      op = moved.size() == 1 ? program_.vars[moved.front()].producer : nullptr;
    }
    return {};
  }

  void Set(Var var, const Meaning& meaning) {
    if (!HoldsIntegers(program_.Type(var))) return;
    known_[var] = meaning;
    Editor(program_).SetSymbols(var, meaning.symbols);
  }

  void VisitAll(const Ops& ops) {
    for (const auto& op : ops) Visit(*op);
  }

  // One value may be handed on as another, so this repeats until nothing changes. A join only ever
  // widens a meaning, so that is soon.
  void VisitBody(const Ops& ops, const std::vector<Carried>& carried) {
    for (const Carried& value : carried) Set(value.argument, Of(value.initial));
    for (bool changed = true; std::exchange(changed, false);) {
      VisitAll(ops);
      for (const Carried& value : carried) {
        const Meaning meaning = Join({Of(value.argument), Of(value.next)});
        changed = changed || meaning != Of(value.argument);
        Set(value.argument, meaning);
      }
    }
    for (const Carried& value : carried) Set(value.output, Of(value.argument));
  }

  void VisitLoop(const Loop& loop) {
    for (const auto& [outer, inner] : loop.step_inputs) Set(inner, Of(outer));
    for (const auto& [outer, inner] : loop.static_inputs) Set(inner, Of(outer));
    std::vector<Carried> carried;
    carried.reserve(loop.memories.size());
    for (const auto& [initial, inner, update, final] : loop.memories)
      carried.push_back({initial, inner, update, final});
    VisitBody(loop.ops, carried);
    for (const auto& [outer, inner] : loop.stacked) Set(outer, Of(inner));
  }

  void VisitControl(const Op& op) {
    const Control& control = *op.control;
    const Control::Block& first = control.blocks.front();
    if (control.is_while()) {
      std::vector<Carried> carried;
      carried.reserve(op.outputs.size());
      for (size_t i = 0; i < op.outputs.size(); ++i)
        carried.push_back(
            {control.initial[i], first.arguments[i], first.results[i], op.outputs[i]});
      return VisitBody(first.ops, carried);
    }
    for (const Control::Block& block : control.blocks) VisitAll(block.ops);
    for (size_t i = 0; i < op.outputs.size(); ++i)
      Set(op.outputs[i], Join({Of(first.results[i]), Of(control.blocks[1].results[i])}));
  }

  Program& program_;
  std::map<Var, Meaning> known_;
};

}  // namespace

void FollowSymbols(Program& program, const Op& op) { SymbolFlow(program).Visit(op); }

}  // namespace lodrt
