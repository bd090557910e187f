// Two passes over sums that have products among their terms.
//
// Merge, in a step: a @ U + b @ V becomes [a b] @ [U; V] if a and b have the same Variance. The
// gradient of a cell written gate by gate has such a sum, with one term for each gate.
//
// Regroup: the terms are added from the least varying to the most, so that every partial sum but
// the last can leave the loop, and each product takes the sum so far as its addend.
//   x @ W + h @ U + b  ->  linear(h, U, linear(x, W, b))

#include <algorithm>
#include <map>
#include <tuple>

#include "engine/passes/passes.h"
#include "engine/passes/product_rewriter.h"

namespace lodrt {
namespace {

class SumRewriter : public ProductRewriter {
 protected:
  using ProductRewriter::ProductRewriter;

  // The terms of the whole sum that `op` ends, or none if it is not the end of a sum.
  Vars Terms(const Op& op) const {
    if (!op.Is("add") || IsPartialSum(op.outputs[0])) return {};
    Vars terms;
    for (Vars pending = {op.inputs[1], op.inputs[0]}; !pending.empty();) {
      const Var var = pending.back();
      pending.pop_back();
      if (IsPartialSum(var)) {
        const Vars& operands = old().vars[var].producer->inputs;
        pending.insert(pending.end(), operands.rbegin(), operands.rend());
      } else {
        terms.push_back(var);
      }
    }
    return terms;
  }

 private:
  bool IsPartialSum(Var var) const {
    const Op* reader = usage().SoleReader(var);
    return ProducedBy(var, "add") != nullptr && reader != nullptr && reader->Is("add") &&
           old().Type(reader->outputs[0]) == old().Type(var);
  }
};

class SumMerger final : public SumRewriter {
 public:
  explicit SumMerger(const Graph& graph) : SumRewriter(graph) {}

 private:
  bool Visit(const Op& op, Builder& builder) override {
    if (!builder.in_step()) return false;
    Vars others;
    std::map<std::tuple<Kind, bool, int64_t>, std::vector<Product>> groups;
    for (const Var term : Terms(op)) {
      if (const std::optional<Product> product = SoleUseProduct(term)) {
        groups[{KindOf(term), product->transposed, old().Type(term).width()}].push_back(*product);
      } else {
        others.push_back(term);
      }
    }
    if (std::ranges::all_of(groups, [](const auto& group) { return group.second.size() == 1; }))
      return false;

    Var sum = kNoVar;
    for (const auto& [key, products] : groups) {
      Vars operands;
      Vars weights;
      for (const Product& product : products) {
        operands.push_back(Map(product.x));
        weights.push_back(Map(product.y));
      }
      const Var x = Concat(builder, operands);
      const Var joined = Concat(builder, weights, products[0].input_axis());
      sum = Add(builder, sum, EmitLinear(builder, x, joined, products[0].transposed));
    }
    for (const Var term : others) sum = Add(builder, sum, Map(term));
    Bind(op.outputs[0], sum);
    return true;
  }
};

class SumRegrouper final : public SumRewriter {
 public:
  SumRegrouper(const Graph& graph, bool use_addends)
      : SumRewriter(graph), use_addends_(use_addends) {}

 private:
  bool Visit(const Op& op, Builder& builder) override {
    Vars terms = Terms(op);
    if (std::ranges::none_of(terms, [&](Var term) { return SoleUseProduct(term).has_value(); }))
      return false;
    std::ranges::stable_sort(terms, {}, [&](Var term) {
      return std::tuple(old().Type(term).has_rows(), KindOf(term),
                        SoleUseProduct(term).has_value());
    });
    Var sum = kNoVar;
    for (const Var term : terms) {
      const std::optional<Product> product = SoleUseProduct(term);
      // A product that is shared by id cannot start from rows that differ.
      const bool by_id = IsById(term);
      if (use_addends_ && product && sum != kNoVar && !(by_id && builder.Type(sum).has_rows()) &&
          builder.Type(sum).shape == old().Type(term).shape) {
        sum = EmitLinear(builder, Map(product->x), Map(product->y), product->transposed, sum);
      } else {
        sum = Add(builder, sum, Map(term));
      }
    }
    Bind(op.outputs[0], sum);
    return true;
  }

  const bool use_addends_;
};

}  // namespace

void MergeSums(Graph& graph) { graph = SumMerger(graph).Run(); }

void RegroupSums(Graph& graph) { graph = SumRegrouper(graph, /*use_addends=*/false).Run(); }

void RegroupSumsIntoAddends(Graph& graph) {
  graph = SumRegrouper(graph, /*use_addends=*/true).Run();
}

}  // namespace lodrt
