// self_attention:      for each row of an innermost sequence and each head, the mean of the values
//                      that it sees, weighted by softmax(scale * query . key). Its second output is
//                      the logarithm of that softmax's divisor.
// self_attention_grad: its gradients on the queries, the keys and the values.
//
// With `causal`, a row sees no later one. With a `window` other than 0, it sees only those that are
// fewer than so many places away. Keys and values may have more rows than the queries, which then
// stand at their end. So a part of a sequence can attend to what was kept of the earlier parts.

#include <algorithm>

#include "framework/ir/op_registry.h"
#include "framework/ir/time_dependence.h"
#include "operators/expr.h"
#include "operators/primitives/launch.h"
#include "operators/sequence/self_attention_kernels.h"

namespace lodrt {
namespace {

using kernels::attention::Heads;
using kernels::attention::Span;

// The gradient has three more inputs.
enum Input : size_t { kQueries, kKeys, kValues, kOutGradient, kLogTotals, kMeans };

const Offsets& Sequences(const LoDTensor& x) { return x.lod()[x.depth() - 1]; }

void RequireSameLoD(const KernelArgs& args, const LoD& a, size_t i, const LoD& b, size_t j) {
  LODRT_REQUIRE(a == b, "\"{}\" and \"{}\" have different sequences, {}.", args.InputName(i),
                args.InputName(j), a.DescribeDifference(b));
}

void CheckLoDs(const KernelArgs& args) {
  const LoD& queries = args.In(kQueries).lod();
  const LoD& keys = args.In(kKeys).lod();
  const int level = queries.depth() - 1;
  RequireSameLoD(args, queries.Outer(level), kQueries, keys.Outer(level), kKeys);
  RequireSameLoD(args, keys, kKeys, args.In(kValues).lod(), kValues);
  for (size_t i = kOutGradient; i < args.op.inputs.size(); ++i)
    RequireSameLoD(args, queries, kQueries, args.In(i).lod(), i);
  for (int64_t i = 0; i < queries.NumSequences(level); ++i) {
    const int64_t asking = queries[level][i + 1] - queries[level][i];
    const int64_t seen = keys[level][i + 1] - keys[level][i];
    LODRT_REQUIRE(asking <= seen,
                  "sequence {} has {} rows in \"{}\" and only {} in \"{}\". Each query needs a key "
                  "and a value at its own place.",
                  i, asking, args.InputName(kQueries), seen, args.InputName(kKeys));
  }
}

// The rows of the queries, or else of the keys, cut into the spans of one launch.
class Spans {
 public:
  Spans(const KernelArgs& args, bool of_queries) : context_(args.context) {
    const Offsets& held = Sequences(args.In(of_queries ? kQueries : kKeys));
    const Offsets& passing = Sequences(args.In(of_queries ? kKeys : kQueries));
    const int64_t window = args.op.Int("window");
    const int64_t all = args.In(kKeys).rows();
    int64_t before = window == 0 ? all : std::min(window - 1, all);
    int64_t after = args.op.Int("causal") != 0 ? 0 : before;
    if (!of_queries) std::swap(before, after);

    for (size_t i = 0; i + 1 < held.size(); ++i) {
      const int64_t shift = passing[i + 1] - held[i + 1];  // The two end together.
      for (int64_t first = held[i]; first < held[i + 1]; first += rows_) {
        spans_.push_back({first, std::min(rows_, held[i + 1] - first), shift - before,
                          shift + after, passing[i], passing[i + 1]});
        seen_ += std::min(passing[i + 1] - passing[i], before + after + 1);
      }
    }
    on_device_ = context_.device.Upload(std::as_bytes(std::span(spans_)));
  }

  // Kernel: one of self_attention_kernels.h, whose `work` this fills in.
  template <typename Kernel>
  void Launch(Kernel kernel) const {
    const int64_t count = std::ssize(spans_);
    const int64_t row_size = kernel.queries.size + kernel.values.size;
    kernel.work = {reinterpret_cast<const Span*>(on_device_.get()), count};
    ForRows(context_,
            {count * kernel.queries.heads, rows_, (1 + seen_ / (count + 1)) * row_size,
             rows_ * kernel.scratch_lines() * int64_t{sizeof(kernel.scale)}},
            kernel);
  }

 private:
  static constexpr int64_t kWarpRows = 128;  // A tile of 4 for each of 32 lanes.

  const RunContext& context_;
  const int64_t rows_ = context_.device.kind() == DeviceKind::kCpu ? HostLanes::kTile : kWarpRows;
  CappedVector<Span> spans_;
  Buffer on_device_;
  int64_t seen_ = 0;  // By all spans together, roughly.
};

template <typename T>
Heads<T> HeadsOf(const LoDTensor& x) {
  const int64_t size = x.shape().back();
  return {x.data<T>(), x.width() / size, size};
}

void Attend(const KernelArgs& args) {
  CheckLoDs(args);
  const LoDTensor& queries = args.In(kQueries);
  VisitFloat(queries.dtype(), [&]<typename T>() {
    const auto in = [&](size_t i) { return HeadsOf<const T>(args.In(i)); };
    const auto out = [&](size_t i) {
      return HeadsOf<T>(args.Allocate(queries.rows(), queries.lod(), i));
    };
    Spans(args, /*of_queries=*/true)
        .Launch(kernels::SelfAttention<T>{.work = {},
                                          .queries = in(kQueries),
                                          .keys = in(kKeys),
                                          .values = in(kValues),
                                          .out = out(0),
                                          .log_totals = out(1),
                                          .scale = static_cast<T>(args.op.Float("scale"))});
  });
}

void Differentiate(const KernelArgs& args) {
  CheckLoDs(args);
  VisitFloat(args.In(kQueries).dtype(), [&]<typename T>() {
    const auto in = [&](size_t i) { return HeadsOf<const T>(args.In(i)); };
    const auto out = [&](size_t i) {
      return HeadsOf<T>(args.Allocate(args.In(i).rows(), args.In(i).lod(), i));
    };
    kernels::SelfAttentionGradient<T> kernel{.work = {},
                                             .holds_queries = true,
                                             .queries = in(kQueries),
                                             .keys = in(kKeys),
                                             .values = in(kValues),
                                             .out_gradient = in(kOutGradient),
                                             .log_totals = in(kLogTotals),
                                             .means = in(kMeans),
                                             .query_gradient = out(kQueries),
                                             .key_gradient = out(kKeys),
                                             .value_gradient = out(kValues),
                                             .scale = static_cast<T>(args.op.Float("scale"))};
    for (const bool holds_queries : {true, false}) {
      kernel.holds_queries = holds_queries;
      Spans(args, holds_queries).Launch(kernel);
    }
  });
}

// One number for each head of `x`.
VarType ForEachHead(VarType x) {
  x.shape.back() = 1;
  return x;
}

void CheckOperands(const InferContext& ctx) {
  const VarType& queries = ctx.In(kQueries);
  for (const size_t i : {kQueries, kKeys, kValues}) {
    const VarType& x = ctx.In(i);
    LODRT_REQUIRE(
        x.depth > 0,
        "{} is {}, so it has no sequences to look along. Declare it with lod_level=1. For "
        "one query and a sequence of keys, use attention.",
        ctx.Describe(i), x.ToString());
    LODRT_REQUIRE(
        !x.shape.empty() && x.shape.back() > 0,
        "{} has the row shape {}, but needs a vector for each head. x[None] adds an axis.",
        ctx.Describe(i), FormatShape(x.shape));
    LODRT_REQUIRE(i == kValues ? ForEachHead(x) == ForEachHead(queries) : x == queries,
                  "{} is {} and {} is {}. They must agree, except that values may differ in the "
                  "size of their last axis.",
                  ctx.Describe(kQueries), queries.ToString(), ctx.Describe(i), x.ToString());
  }
  LODRT_REQUIRE(ctx.op().Int("window") >= 0, "window is {}, but cannot be negative.",
                ctx.op().Int("window"));
}

void Infer(InferContext& ctx) {
  CheckOperands(ctx);
  ctx.Output(ctx.In(kValues));
  ctx.Output(ForEachHead(ctx.In(kValues)));
}

void InferGradient(InferContext& ctx) {
  CheckOperands(ctx);
  const VarType& values = ctx.In(kValues);
  LODRT_REQUIRE(ctx.In(kOutGradient) == values && ctx.In(kLogTotals) == ForEachHead(values) &&
                    ctx.In(kMeans) == ForEachHead(values),
                "its last three inputs do not fit the results of self_attention.");
  for (const size_t i : {kQueries, kKeys, kValues}) ctx.Output(ctx.In(i));
}

void Gradient(const GradContext& g) {
  const Expr out = Out(g);
  const Expr out_gradient = g.Grad(0) != kNoVar ? Grad(g) : out * out.Constant(0);
  Expr means = (out_gradient * out).Sum(-1);
  if (g.Grad(1) != kNoVar) means = means - Grad(g, 1);
  const Vars gradients = g.builder().EmitAll(
      "self_attention_grad",
      {g.Input(kQueries), g.Input(kKeys), g.Input(kValues), out_gradient, g.Output(1), means},
      g.op().attrs);
  for (const size_t i : {kQueries, kKeys, kValues}) g.Add(i, [&] { return gradients[i]; });
}

DefineOp Define(const char* type) {
  return DefineOp(type)
      .Input("query", kFloats)
      .Input("keys", kFloats | kSameDType)
      .Input("values", kFloats | kSameDType)
      .Attr("scale", AttrKind::kFloat)
      .Attr("causal", AttrKind::kInt)
      .Attr("window", AttrKind::kInt);
}

const auto kAttention = Define("self_attention").Infer(Infer).Gradient(Gradient).Kernel(Attend);

const auto kAttentionGradient = Define("self_attention_grad")
                                    .Input("gradient")
                                    .Input("log_totals")
                                    .Input("means")
                                    .Infer(InferGradient)
                                    .Kernel(Differentiate);

TimeDependence AlongTime(const Program& program, const Op& op) {
  const int64_t far = op.Int("window") - 1;
  if (far < 0 || program.Type(op.inputs[0]).depth > 1) return OfInnermostSequences(program, op);
  TimeDependence dependence = Reach{
      .first = -far, .last = op.Int("causal") != 0 ? 0 : far, .period = kernels::attention::kBlock};
  dependence.windowed_inputs = 3;
  dependence.skipping = TimeDependence::Skipping::kByFirstInput;
  return dependence;
}

const bool kAlongTime = DefineTimeDependence("self_attention", AlongTime);

}  // namespace
}  // namespace lodrt
