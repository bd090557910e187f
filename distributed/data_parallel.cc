// After the rewrite, a value with rows holds this rank's rows of the joined batch, and a rowless
// one is the same on all ranks. In between are the parts: the rowless values that an operator makes
// of this rank's rows alone, such as a count of tokens or the gradient of a weight. Parts may be
// added to each other, and any other use has to wait until they are joined across the ranks.
//
// Gradients are ordinary operators, so this one rule weights any loss exactly. A mean divides by
// the joined count, and the gradient of a penalty on the weights is no part, and so is not
// multiplied.

#include "distributed/data_parallel.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "distributed/collectives.h"
#include "framework/files/servable.h"
#include "framework/ir/op_names.h"
#include "framework/ir/op_registry.h"
#include "framework/ir/rewriter.h"
#include "operators/expr.h"

namespace lodrt {
namespace {

// A bucket takes a copy of its parts, and this bounds the memory for that.
constexpr int64_t kBucketBytes = int64_t{16} << 20;

// Operators that regroup the batch, but keep its rows in order. Where a shard fits them at all, it
// gives its own stretch of the joined result.
bool KeepsShardsApart(const Op& op) { return op.Is("lod_drop_level") || op.Is("lod_reset"); }

// Whether its rowless result is the sum of a term for each sample. The second kind is no row sum,
// as each of its terms needs several rows.
bool SumsOverSamples(const Op& op) {
  return op.def->op_class == OpClass::kRowSum || op.Is("sequence_conv_weights_grad");
}

// Whether an operator that makes no parts needs no change.
bool RunsOnShards(const Program& program, const Op& op) {
  // With one condition for the batch, all ranks take the same turns, and so fill arrays alike.
  if (op.control || op.Is("array_length") || op.Is("beam_results")) return true;
  // A shard's rank table is no stretch of the joined one, so neither is what follows its order.
  if (op.def->batch_role != BatchRole::kKeeps) return false;
  return KeepsShardsApart(op) || !MixesSamples(program, op);
}

bool AnyOp(const Program& program, const auto& holds) {
  bool found = false;
  ForEachOp(program.ops, [&](const Op& op) { found = found || holds(op); });
  return found;
}

// Joins the parts that wait, in as few collectives as it can.
class Buckets {
 public:
  explicit Buckets(Builder& builder) : builder_(builder) {}

  void Add(Var part, Reduction reduction) {
    if (joined_.emplace(std::pair(part, reduction), kNoVar).second)
      waiting_[{reduction, builder_.Type(part).dtype}].push_back(part);
  }

  void Emit() {
    for (const auto& [kind, parts] : waiting_) {
      Vars bucket;
      int64_t held = 0;
      for (const Var part : parts) {
        const int64_t bytes = builder_.Type(part).width() * SizeOf(kind.second);
        if (!bucket.empty() && held + bytes > kBucketBytes) {
          EmitBucket(std::exchange(bucket, {}), kind.first);
          held = 0;
        }
        bucket.push_back(part);
        held += bytes;
      }
      EmitBucket(bucket, kind.first);
    }
  }

  Expr Joined(Var part, Reduction reduction) const {
    return {builder_, joined_.at({part, reduction})};
  }

 private:
  void EmitBucket(const Vars& parts, Reduction reduction) {
    const Vars results =
        builder_.EmitAll("all_reduce", parts, {{"op", std::string(ReductionName(reduction))}});
    for (size_t i = 0; i < parts.size(); ++i) joined_[{parts[i], reduction}] = results[i];
  }

  Builder& builder_;
  std::map<std::pair<Reduction, DType>, Vars> waiting_;
  std::map<std::pair<Var, Reduction>, Var> joined_;
};

class DataParallel final : public Rewriter {
 public:
  explicit DataParallel(const Graph& graph)
      : Rewriter(graph), regroups_(AnyOp(graph.program, [&](const Op& op) {
          return KeepsShardsApart(op) && MixesSamples(graph.program, op);
        })) {}

 private:
  struct Part {
    Reduction reduction = Reduction::kPlus;
    Var has_rows = kNoVar;  // For an extreme: 1 unless this rank's shard is empty, and else 0.
  };
  using Parts = std::map<Var, Part>;  // By the old variable.

  // Each round copies all the operators that it can, and then joins the parts that hold up the
  // rest. So a training step has two: one for the sums of the loss, and one for all gradients.
  void Copy(const Ops& ops, Builder& builder) override {
    if (within_samples_) return Rewriter::Copy(ops, builder);
    if (builder.is_root()) NumberSamples(builder);
    std::vector<const Op*> waiting;
    for (const auto& op : ops) {
      if (usage().IsLive(*op)) waiting.push_back(op.get());
    }
    while (!waiting.empty()) {
      Parts parts;
      std::set<Var> late;
      std::set<Var> wanted;
      const auto is_unknown = [&](Var var) { return late.contains(var) || parts.contains(var); };
      for (const Op* op : std::exchange(waiting, {})) {
        if (AddsParts(*op, parts) || std::ranges::none_of(op->inputs, is_unknown)) {
          Place(*op, builder, parts);
          continue;
        }
        waiting.push_back(op);
        wanted.insert(op->inputs.begin(), op->inputs.end());
        late.insert(op->outputs.begin(), op->outputs.end());
      }
      std::erase_if(parts, [&](const auto& part) {
        return !wanted.contains(part.first) && !usage().LeavesBlock(part.first);
      });
      Join(parts, builder);
    }
  }

  // First of all, while the ranks are still together from the start of the run.
  void NumberSamples(Builder& builder) {
    const auto makes_keys = [](const Op& op) { return op.Is("row_keys"); };
    const std::vector<InputSpec>& inputs = builder.program().inputs;
    if (!regroups_ && !inputs.empty() && AnyOp(old(), makes_keys))
      sample_numbers_ = builder.Emit("sample_numbers", {inputs.front().var});
  }

  bool AddsParts(const Op& op, const Parts& parts) const {
    return op.Is("add") && std::ranges::all_of(op.inputs, [&](Var var) {
             const auto found = parts.find(var);
             return found != parts.end() && found->second.reduction == Reduction::kPlus;
           });
  }

  // Copies an operator, and notes the parts that it makes.
  void Place(const Op& op, Builder& builder, Parts& parts) {
    builder.origin() = op.origin;
    const std::string& type = op.type();
    const bool reads_rows = std::ranges::any_of(op.inputs, [&](Var var) { return HasRows(var); });
    const bool by_sample = op.loop || (op.control && HasRows(op.control->predicate));

    if (op.Is("sparse_rows")) {
      if (!reads_rows) return CopyOp(op, builder);
      Bind(op.outputs[0], builder.Emit(type, Pairs(op, /*with_rows=*/true), op.attrs));
      parts[op.outputs[0]] = {};
    } else if (op.Is("batch_max") || op.Is("batch_min")) {
      parts[op.outputs[0]] = PlaceExtreme(op, builder);
    } else if (op.Is("max_sequence_len")) {
      CopyOp(op, builder);
      parts[op.outputs[0]] = {Reduction::kMaximum};
    } else if (op.Is("row_keys") && op.inputs.size() == 1) {
      const Var like = Map(op.inputs[0]);
      const Var numbers = regroups_ ? builder.Emit("sample_numbers", {like}) : sample_numbers_;
      Bind(op.outputs[0], builder.Emit(type, {like, numbers}, op.attrs));
    } else if (by_sample || AddsParts(op, parts) || (reads_rows && SumsOverSamples(op))) {
      // The builder lets nothing in these blocks mix samples, but for the sums of a gradient.
      within_samples_ = true;
      CopyOp(op, builder);
      within_samples_ = false;
      for (const Var output : op.outputs) {
        if (!HasRows(output) && usage().IsLive(output)) parts[output] = {};
      }
    } else {
      LODRT_REQUIRE(
          RunsOnShards(old(), op),
          "{}: this regroups or reorders the whole batch, so ranks that each hold a shard cannot "
          "run it together. Work within each sample, as DynamicRNN and levels other than 0 do.{}",
          UsersName(op), BuiltAt(op.origin));
      CopyOp(op, builder);
    }
  }

  // The extreme of no rows is 0, which must not compete with those of other ranks.
  Part PlaceExtreme(const Op& op, Builder& builder) {
    const bool is_max = op.Is("batch_max");
    const Expr x(builder, Map(op.inputs[0]));
    const DType dtype = x.type().dtype;
    const Expr count = (IsFloat(dtype) ? x : Cast(x, DType::kFloat32)).Apply("row_count");
    const Expr has_rows = Cast(count.Apply("sign"), dtype);
    const Expr lowest = x.Constant(VisitNumber(dtype, []<typename T>() {
      using Limits = std::numeric_limits<T>;
      return static_cast<double>(Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
    }));
    // No double holds the greatest int64.
    const Expr loser = is_max ? lowest : x.Constant(-1) - lowest;
    Bind(op.outputs[0], x.Apply(op.type()) + has_rows.Apply("where_false", {loser}));
    return {is_max ? Reduction::kMaximum : Reduction::kMinimum, has_rows};
  }

  void Join(const Parts& parts, Builder& builder) {
    builder.origin() = {};
    Buckets buckets(builder);
    for (const auto& [var, part] : parts) {
      if (old().Type(var).is_tensor()) buckets.Add(Map(var), part.reduction);
      if (part.has_rows != kNoVar) buckets.Add(part.has_rows, Reduction::kMaximum);
    }
    buckets.Emit();
    for (const auto& [var, part] : parts) {
      if (!old().Type(var).is_tensor()) {
        Bind(var, JoinRows(*old().vars[var].producer, builder));
      } else if (const Expr joined = buckets.Joined(Map(var), part.reduction);
                 part.has_rows == kNoVar) {
        Bind(var, joined);
      } else {
        const Expr any = buckets.Joined(part.has_rows, Reduction::kMaximum);
        Bind(var, any.Apply("where_true", {joined}) + any.Apply("where_false", {any.Constant(0)}));
      }
    }
  }

  // Every rank adds the same rows in the same order. Those of rowless ids enter just once.
  Var JoinRows(const Op& sparse_rows, Builder& builder) {
    Vars pairs = builder.EmitAll("all_gather", {Map(sparse_rows.outputs[0])});
    std::ranges::copy(Pairs(sparse_rows, /*with_rows=*/false), std::back_inserter(pairs));
    return builder.Emit("sparse_rows", pairs, sparse_rows.attrs);
  }

  Vars Pairs(const Op& sparse_rows, bool with_rows) const {
    Vars pairs = sparse_rows.inputs;
    std::erase_if(pairs, [&](Var var) { return HasRows(var) != with_rows; });
    return Map(pairs);
  }

  static Expr Cast(const Expr& x, DType dtype) {
    if (x.type().dtype == dtype) return x;
    return x.Apply("cast", {}, {{"dtype", std::string(DTypeName(dtype))}});
  }

  bool HasRows(Var var) const { return old().Type(var).has_rows(); }

  const bool regroups_;  // Whether some values have other samples than the feeds.
  Var sample_numbers_ = kNoVar;
  bool within_samples_ = false;
};

}  // namespace

bool NeedsAllRanks(const Graph& graph) {
  const Program& program = graph.program;
  const auto updates = [](const Op& op) { return op.def->op_class == OpClass::kUpdate; };
  return program.declared.contains(kRandomStateName) || AnyOp(program, updates) ||
         MixesSamples(program, graph.results);
}

Graph MakeDataParallel(const Graph& graph) { return DataParallel(graph).Run(); }

}  // namespace lodrt
