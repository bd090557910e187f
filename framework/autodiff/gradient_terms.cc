#include "framework/autodiff/gradient_terms.h"

#include "framework/ir/limits.h"
#include "framework/ir/product.h"

namespace lodrt {

void GradientTerms::Add(Var term) {
  if (builder_.in_step() && builder_.program().IsShared(var_)) {
    AddInStep(term);
  } else if (dense_.empty()) {
    dense_.push_back(term);
  } else {
    dense_.front() = builder_.Emit("add", {dense_.front(), term});
  }
}

// A weight that a step uses elementwise several times would get a sum over the rows for each use.
// Adding their rows first leaves one to be written out.
void GradientTerms::AddInStep(Var term) {
  const auto summed_rows = [&](Var sum) {
    const Op* op = builder_.program().vars[sum].producer;
    const bool sums =
        op != nullptr && op->Is("sum_rows") && builder_.Type(op->inputs[0]).depth == 0;
    return sums ? op->inputs[0] : kNoVar;
  };
  const Var rows = summed_rows(term);
  if (rows != kNoVar && row_sum_) {
    Var& sum = dense_[*row_sum_];
    sum = builder_.Emit("sum_rows", {builder_.Emit("add", {summed_rows(sum), rows})});
    return;
  }
  if (rows != kNoVar) row_sum_ = dense_.size();
  dense_.push_back(term);
}

void GradientTerms::AddSlice(int64_t axis, int64_t start, Var term) {
  const int64_t length = Length(axis, term);
  if (length == builder_.Type(var_).shape[axis]) return Add(term);
  Slices& slices = slices_[axis];
  if (const auto same = slices.find(start);
      same != slices.end() && Length(axis, same->second) == length) {
    same->second = builder_.Emit("add", {same->second, term});
    return;
  }
  // With the zeros between them, they must stay within the operands of one concat.
  const bool is_full = 2 * slices.size() + 3 > kMaxListed;
  if (is_full || slices.contains(start) || Overlaps(axis, start, start + length)) JoinSlices(axis);
  slices[start] = term;
}

Var GradientTerms::Total(bool allow_sparse) {
  for (const auto& [axis, slices] : slices_) JoinSlices(axis);
  if (!sparse_.empty()) {
    Vars operands;
    for (const auto& [ids, rows] : sparse_) operands.insert(operands.end(), {ids, rows});
    const Var sum = builder_.Emit("sparse_rows", operands, {{"shape", builder_.Type(var_).shape}});
    if (allow_sparse && dense_.empty()) return sum;
    Add(builder_.Emit("sparse_to_dense", {sum}));
    sparse_.clear();
  }
  return dense_.front();
}

// Each term takes a sum as large as the weights, on every thread. So many products of one matrix
// become one. A few stay apart, as the passes may do better with them.
Vars GradientTerms::TermsOfStep() {
  constexpr size_t kMostApart = 4;
  const Program& program = builder_.program();
  Vars terms;
  std::map<Shape, Vars> outer_sums;  // By the row shape of their first operand.
  for (const Var term : dense_) {
    const Op* op = program.vars[term].producer;
    const std::optional<Product> product = op ? AsProduct(program, *op) : std::nullopt;
    const bool joins = product && product->IsPlain(Product::Form::kOuterSum) &&
                       program.Type(product->x).depth == 0 && program.Type(term).width() > 0;
    (joins ? outer_sums[program.Type(product->x).shape] : terms).push_back(term);
  }
  for (const auto& [shape, alike] : outer_sums) {
    if (alike.size() > kMostApart) {
      terms.push_back(JoinOuterSums(alike));
    } else {
      terms.insert(terms.end(), alike.begin(), alike.end());
    }
  }
  return terms;
}

Var GradientTerms::JoinOuterSums(const Vars& terms) {
  Vars operands;
  for (size_t side = 0; side < 2; ++side) {
    Vars parts;
    for (const Var term : terms)
      parts.push_back(builder_.program().vars[term].producer->inputs[side]);
    const Shape vectors = {-1, builder_.Type(parts[0]).shape.back()};
    const Var joined = builder_.Emit("concat", parts, {{"axis", int64_t{0}}});
    operands.push_back(builder_.Emit("reshape", {joined}, {{"shape", vectors}}));
  }
  return builder_.Emit("outer_sum", operands);
}

bool GradientTerms::Overlaps(int64_t axis, int64_t start, int64_t end) {
  const Slices& slices = slices_[axis];
  const auto later = slices.lower_bound(end);
  if (later == slices.begin()) return false;
  const auto& [last_start, last] = *std::prev(later);
  return last_start + Length(axis, last) > start;
}

void GradientTerms::JoinSlices(int64_t axis) {
  const Slices slices = std::exchange(slices_[axis], {});
  if (slices.empty()) return;
  const VarType type = builder_.Type(var_);
  Vars parts;
  int64_t end = 0;
  const auto fill_up_to = [&](int64_t start) {
    Shape gap = type.shape;
    gap[axis] = start - end;
    if (start > end) parts.push_back(builder_.Constant(type.dtype, 0, gap));
  };
  for (const auto& [start, slice] : slices) {
    fill_up_to(start);
    parts.push_back(slice);
    end = start + Length(axis, slice);
  }
  fill_up_to(type.shape[axis]);
  Add(builder_.Emit("concat", parts, {{"axis", axis}}));
}

}  // namespace lodrt
