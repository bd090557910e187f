#pragma once

#include <memory>

#include "framework/ir/builder.h"

namespace lodrt {

// Builds a `while` or a `cond`, one block after another. Finish() adds the operator to the
// enclosing block, whose builder must outlive this one; without that call, it is dropped.
class ControlBuilder {
 public:
  // A `cond`, whose first block is for a true predicate.
  ControlBuilder(Builder& parent, Var predicate);

  // A `while`.
  ControlBuilder(Builder& parent, Var predicate, const Vars& initial, int64_t max_iterations);

  // The block that is open. Its builder lives as long as this one.
  Builder& block() const;
  const Vars& arguments() const { return arguments_; }

  // Ends the open block, and opens the next if there is one.
  void Yield(Vars results);

  // While the second block of a `cond` is open, makes `outer` result i of the first. It is for a
  // constant whose type only the second block tells.
  void Revise(size_t i, Var outer);

  // Returns the outputs.
  Vars Finish();

 private:
  class BlockBuilder;

  ControlBuilder(Builder& parent, Var predicate, size_t blocks);

  void Open();
  Var Passed(Builder& builder, Var var) const;
  void CheckResults(const Vars& results) const;

  Builder& parent_;
  const char* const type_;
  const Origin origin_;
  std::unique_ptr<Control> control_ = std::make_unique<Control>();
  std::vector<std::unique_ptr<Builder>> builders_;
  Vars arguments_;
  size_t yielded_ = 0;
  bool per_sample_ = false;
};

}  // namespace lodrt
