#pragma once

#include "framework/ir/builder.h"

namespace lodrt {

struct GradientOptions {
  // Whether a table that is only ever looked up gets a sparse-rows gradient.
  bool allow_sparse = false;

  // Whether a variable that `y` does not depend on gets zeros. Otherwise it gets kNoVar.
  bool fill_zeros = true;
};

// Emits the gradient of the sum of `y` on each of `xs` into the root block.
Vars Gradients(Builder& builder, Var y, const Vars& xs, const GradientOptions& options = {});

// The same from a given gradient on each of `ys`, which has its type and its rows. kNoVar is ones.
Vars Gradients(Builder& builder, const Vars& ys, const Vars& given, const Vars& xs,
               const GradientOptions& options = {});

class Backward;

// What an operator's gradient rule works with. The rule emits ordinary operators, so a gradient
// reaches every device and pass that they do.
class GradContext {
 public:
  GradContext(Backward& backward, Op& op) : backward_(backward), op_(op) {}

  Builder& builder() const;
  const Op& op() const { return op_; }
  const VarType& InputType(size_t i) const;
  const VarType& OutputType(size_t i) const;

  // The forward values. Inside a loop, asking for one saves it at every step.
  Var Input(size_t i) const;
  Var Output(size_t i = 0) const;

  // Some forward value with the rows and the LoD of input i. A loop seldom has to save this one.
  Var RowsOf(size_t i) const;

  // The gradient on an output. With several outputs, some may have none: kNoVar.
  Var Grad(size_t i = 0) const;

  // Adds `make()` to the gradient of input i, if that is wanted. The term is first summed over
  // whatever the input was broadcast along, rows included.
  void Add(size_t i, const std::function<Var()>& make) const;

  // Adds `rows` to the rows `ids` of input i, which is a table.
  void AddRows(size_t i, Var ids, Var rows) const;

  // Adds `term` to the part of input i that begins at `start` on `axis` of its row.
  void AddSlice(size_t i, int64_t axis, int64_t start, Var term) const;

 private:
  Backward& backward_;
  Op& op_;
};

}  // namespace lodrt
