#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "framework/ir/builder.h"

namespace lodrt {

// The gradient of one variable while its terms come in. What it holds does not grow with their
// number: a term is added at once, and slices are joined before they take the variable's full size.
class GradientTerms {
 public:
  using SparseTerm = std::pair<Var, Var>;  // Ids, and the rows to add at them.

  GradientTerms(Builder& builder, Var var) : builder_(builder), var_(var) {}

  // `term` has the variable's type.
  void Add(Var term);

  // `term` is the gradient on the part of the row that begins at `start` on `axis`.
  void AddSlice(int64_t axis, int64_t start, Var term);

  void AddRows(const SparseTerm& term) { sparse_.push_back(term); }

  // The sum of all terms. With `allow_sparse`, a table that has only AddRows terms stays sparse.
  Var Total(bool allow_sparse);

  // A step cannot add up the terms of a shared variable, so each leaves the loop on its own.
  Vars TermsOfStep();
  const std::vector<SparseTerm>& sparse() const { return sparse_; }

 private:
  using Slices = std::map<int64_t, Var>;  // By their starts. They do not overlap.

  int64_t Length(int64_t axis, Var slice) const { return builder_.Type(slice).shape[axis]; }
  void AddInStep(Var term);
  bool Overlaps(int64_t axis, int64_t start, int64_t end);
  void JoinSlices(int64_t axis);
  Var JoinOuterSums(const Vars& terms);

  Builder& builder_;
  const Var var_;
  Vars dense_;
  std::optional<size_t> row_sum_;     // In a step, the one among those that is a `sum_rows`.
  std::map<int64_t, Slices> slices_;  // For each axis.
  std::vector<SparseTerm> sparse_;
};

}  // namespace lodrt
