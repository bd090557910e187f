// Two passes over sums that have products among their terms.
//
// Merge, in a step: a @ U + b @ V becomes [a b] @ [U; V] if a and b have the same Variance. The
// gradient of a cell written gate by gate has such a sum, with one term for each gate.
//
// Regroup: the terms are added from the least varying to the most, so that every partial sum but
// the last can leave the loop, and each product takes the sum so far as its addend.
//   x @ W + h @ U + b  ->  linear(h, U, linear(x, W, b))
//
// Both move only products and biases. The other terms keep their order and their brackets, since
// the user may rely on them: in (x - t0) + h @ W, x may be a timestamp that would swallow the rest.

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

  struct Sum {
    Vars movable;  // Old variables: the products, and the biases that were added to them alone.
    Var rest = kNoVar;       // New: all other terms, added up as the user wrote them.
    Var rest_like = kNoVar;  // Old: the one among those that varies the most.
  };

  // Emits `sum` in another form, and returns it. Or returns kNoVar to leave it as it was.
  virtual Var Rewrite(const Sum& sum, Builder& builder) = 0;

  auto Rank(Var term) const { return std::tuple(old().Type(term).has_rows(), KindOf(term)); }

 private:
  // Products move to the end of their sum, so a longer one would hold too many operands.
  static constexpr size_t kMaxMovable = 16;

  bool Visit(const Op& op, Builder& builder) final {
    if (!op.Is("add")) return false;
    Sum left = TakeSum(op.inputs[0]);
    Sum right = TakeSum(op.inputs[1]);
    if (left.movable.empty() && right.movable.empty()) return false;
    MoveBias(left, right);
    MoveBias(right, left);

    Sum sum = left.rest == kNoVar ? right : left;
    sum.movable = left.movable;
    sum.movable.insert(sum.movable.end(), right.movable.begin(), right.movable.end());
    if (left.rest != kNoVar && right.rest != kNoVar) {
      sum.rest = Add(builder, left.rest, right.rest);
      if (Rank(right.rest_like) > Rank(left.rest_like)) sum.rest_like = right.rest_like;
    }

    const Var out = op.outputs[0];
    const Op* reader = usage().SoleReader(out);
    if (reader != nullptr && reader->Is("add") && sum.movable.size() < kMaxMovable &&
        old().Type(reader->outputs[0]) == old().Type(out)) {
      partial_sums_[out] = std::move(sum);
      return false;
    }
    const Var rewritten = Rewrite(sum, builder);
    if (rewritten != kNoVar) Bind(out, rewritten);
    return rewritten != kNoVar;
  }

  Sum TakeSum(Var var) {
    if (auto partial = partial_sums_.extract(var)) return std::move(partial.mapped());
    return SoleUseProduct(var) ? Sum{{var}} : Sum{{}, Map(var), var};
  }

  void MoveBias(Sum& term, const Sum& other) const {
    if (term.movable.empty() && other.rest == kNoVar && !old().Type(term.rest_like).has_rows())
      term = {{term.rest_like}};
  }

  std::map<Var, Sum> partial_sums_;
};

class SumMerger final : public SumRewriter {
 public:
  explicit SumMerger(const Graph& graph) : SumRewriter(graph) {}

 private:
  Var Rewrite(const Sum& terms, Builder& builder) override {
    if (!builder.in_step()) return kNoVar;
    Vars biases;
    std::map<std::tuple<Kind, bool, int64_t>, std::vector<Product>> groups;
    for (const Var term : terms.movable) {
      if (const std::optional<Product> product = SoleUseProduct(term)) {
        groups[{KindOf(term), product->transposed, old().Type(term).width()}].push_back(*product);
      } else {
        biases.push_back(term);
      }
    }
    if (std::ranges::all_of(groups, [](const auto& group) { return group.second.size() == 1; }))
      return kNoVar;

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
    for (const Var bias : biases) sum = Add(builder, sum, Map(bias));
    return Add(builder, terms.rest, sum);
  }
};

class SumRegrouper final : public SumRewriter {
 public:
  SumRegrouper(const Graph& graph, bool use_addends)
      : SumRewriter(graph), use_addends_(use_addends) {}

 private:
  Var Rewrite(const Sum& given, Builder& builder) override {
    std::vector<std::pair<Var, Var>> terms;  // Old, and new.
    for (const Var term : given.movable) terms.emplace_back(term, Map(term));
    if (given.rest != kNoVar) terms.emplace_back(given.rest_like, given.rest);
    std::ranges::stable_sort(terms, {}, [&](const auto& term) {
      return std::tuple(Rank(term.first), SoleUseProduct(term.first).has_value());
    });
    Var sum = kNoVar;
    for (const auto& [term, value] : terms) {
      const std::optional<Product> product = SoleUseProduct(term);
      // A product that is shared by id cannot start from rows that differ.
      const bool by_id = IsById(term);
      if (use_addends_ && product && sum != kNoVar && !(by_id && builder.Type(sum).has_rows()) &&
          builder.Type(sum).shape == old().Type(term).shape) {
        sum = EmitLinear(builder, Map(product->x), Map(product->y), product->transposed, sum);
      } else {
        sum = Add(builder, sum, value);
      }
    }
    return sum;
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
