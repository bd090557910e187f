// The blocks around a cast are finished, so this edits them in place, as autodiff does to save a
// value. It only adds operators and outputs. So no variable changes its meaning, and a run that
// fetches no update drops all of it.

#include "operators/fp8/measure.h"

#include <algorithm>
#include <map>

#include "framework/ir/editor.h"
#include "framework/ir/op_registry.h"
#include "framework/ir/usage.h"

namespace lodrt {
namespace {

// An operator, and the list that holds it.
struct Place {
  Ops* ops;
  Op* op;
};

// From an operator of the root block down to a cast.
using Path = std::vector<Place>;

class Measurer {
 public:
  explicit Measurer(Program& program) : program_(program), editor_(program) {}

  // `total` is the amax of earlier casts, or kNoVar.
  Var Include(Var total, const Path& path) {
    const Op& cast = *path.back().op;
    origin_ = cast.origin;
    Var amax = cast.inputs[0];
    do {
      amax = Append(path.back(), "fp8_amax", {amax});
    } while (!program_.Type(amax).shape.empty());

    for (size_t i = path.size() - 1; i-- > 0;) {
      // One number for each row is little to stack, and the engine takes it after the steps.
      amax = path[i].op->loop ? editor_.AddStacked(*path[i].op, amax)
                              : LeaveControl(path[i], path[i + 1], amax);
    }
    amax = OfBatch(path.front(), amax);
    return total == kNoVar ? amax : Append(path.front(), "maximum", {total, amax});
  }

 private:
  int BlockOf(const Op& op) const { return program_.vars[op.outputs.front()].block; }

  Var Insert(Ops& ops, size_t position, int block, std::string_view type, Vars inputs,
             Attrs attrs = {}) {
    Editor::Draft draft =
        editor_.Check(block, FindOp(type), std::move(inputs), std::move(attrs), origin_);
    return editor_.Insert(std::move(draft), ops, position).front();
  }

  // At the end of the block that holds `place`.
  Var Append(const Place& place, std::string_view type, Vars inputs, Attrs attrs = {}) {
    return Insert(*place.ops, place.ops->size(), BlockOf(*place.op), type, std::move(inputs),
                  std::move(attrs));
  }

  Var OfBatch(const Place& place, Var amax) {
    return program_.Type(amax).has_rows() ? Append(place, "batch_max", {amax}) : amax;
  }

  Var OfEachSample(const Place& place, Var amax) {
    if (program_.Type(amax).depth <= 0) return amax;
    return Append(place, "sequence_pool", {amax}, {{"kind", "max"}, {"level", int64_t{0}}});
  }

  // Zeros with the rows of the predicate, ahead of the `while` or the `cond`.
  Var ZerosBefore(const Place& place) {
    if (zero_ == kNoVar) {
      zero_ = Insert(program_.ops, 0, kRootBlock, "constant", {},
                     {{"dtype", "float32"}, {"shape", Shape{}}, {"data", std::string(4, '\0')}});
    }
    const Var predicate = place.op->control->predicate;
    if (!program_.Type(predicate).has_rows()) return zero_;
    const auto before = std::ranges::find(*place.ops, place.op, &Ops::value_type::get);
    return Insert(*place.ops, before - place.ops->begin(), BlockOf(*place.op), "broadcast_rows",
                  {zero_, predicate});
  }

  // A `while` carries the largest so far, and the other branch of a `cond` gives 0.
  Var LeaveControl(const Place& outer, const Place& inner, Var amax) {
    Op& op = *outer.op;
    const bool is_while = op.control->is_while();
    const Var zeros = ZerosBefore(outer);
    const VarType& type = program_.Type(zeros);
    const Var start = is_while ? editor_.AddArgument("carried", type, BlockOf(*inner.op)) : zeros;
    amax = type.has_rows() ? OfEachSample(inner, amax) : OfBatch(inner, amax);
    amax = Append(inner, "maximum", {start, amax});
    if (is_while) return editor_.AddWhileOutput(op, zeros, start, amax);
    const bool if_true = inner.ops == &op.control->blocks.front().ops;
    return editor_.AddCondOutput(op, if_true ? amax : zeros, if_true ? zeros : amax);
  }

  Program& program_;
  Editor editor_;
  Origin origin_;
  Var zero_ = kNoVar;
};

const Op* ScaleOf(const Program& program, const Op& op) {
  const Op* scale = op.Is("fp8_cast") ? program.vars[op.inputs[1]].producer : nullptr;
  return scale != nullptr && scale->Is("fp8_scale") ? scale : nullptr;
}

// The live casts with a delayed scale, by the state that holds it.
std::map<Var, std::vector<Path>> FindCasts(Program& program, const Vars& results) {
  const Usage usage(program, results);
  std::map<Var, std::vector<Path>> casts;
  Path path;
  const auto search = [&](const auto& self, Ops& ops) -> void {
    for (const auto& op : ops) {
      if (!usage.IsLive(*op)) continue;
      path.push_back({&ops, op.get()});
      if (const Op* scale = ScaleOf(program, *op)) casts[scale->inputs[0]].push_back(path);
      for (Ops* block : op->Blocks()) self(self, *block);
      path.pop_back();
    }
  };
  search(search, program.ops);
  return casts;
}

}  // namespace

std::vector<MeasuredScale> MeasureFp8Casts(Program& program, const Vars& results) {
  Measurer measurer(program);
  std::vector<MeasuredScale> measured;
  for (const auto& [state, paths] : FindCasts(program, results)) {
    const Op& first = *paths.front().back().op;
    Var amax = kNoVar;
    for (const Path& path : paths) {
      // A loop's gradient casts the forward values again.
      const bool repeats = path.back().op->origin.is_gradient && !first.origin.is_gradient;
      if (!repeats) amax = measurer.Include(amax, path);
    }
    measured.push_back({ScaleOf(program, first), amax});
  }
  return measured;
}

}  // namespace lodrt
