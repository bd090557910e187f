// sequence_pool: one row from all the rows under each sequence of a level; zeros if there are none.
//   sum of [[1 2] [] [3]] -> [3 0 3]
// `kind` is sum, mean, sqrt (the sum over the root of the length), max, min, first or last.

#include <algorithm>
#include <array>
#include <cmath>

#include "framework/op_registry.h"
#include "operators/expr.h"
#include "operators/primitives/map_rows.h"
#include "operators/primitives/scalar_math.h"

namespace lodrt {
namespace {

enum class Kind { kSum, kMean, kSqrt, kMax, kMin, kFirst, kLast };

Kind KindOf(const Op& op) {
  constexpr std::array<std::string_view, 7> kNames = {"sum", "mean",  "sqrt", "max",
                                                      "min", "first", "last"};
  const auto* found = std::ranges::find(kNames, op.String("kind"));
  LODRT_REQUIRE(found != kNames.end(),
                "there is no kind \"{}\". Use sum, mean, sqrt, max, min, first or last.",
                op.String("kind"));
  return static_cast<Kind>(found - kNames.begin());
}

bool Adds(Kind kind) { return kind == Kind::kSum || kind == Kind::kMean || kind == Kind::kSqrt; }

double Divisor(Kind kind, int64_t length) {
  const auto count = static_cast<double>(length);
  return kind == Kind::kMean ? count : kind == Kind::kSqrt ? std::sqrt(count) : 1;
}

// Folds `length` rows into `out`, a few columns at a time so that the totals stay in registers or
// the cache.
template <typename Total, typename T>
void Fold(T* out, const T* in, int64_t length, int64_t width, auto combine, auto finish) {
  constexpr int64_t kColumns = 256;
  std::array<Total, kColumns> totals;
  for (int64_t first = 0; first < width; first += kColumns) {
    const int64_t count = std::min(kColumns, width - first);
    std::copy_n(in + first, count, totals.begin());
    for (int64_t row = 1; row < length; ++row) {
      const T* next = in + row * width + first;
      for (int64_t i = 0; i < count; ++i) totals[i] = combine(totals[i], Total{next[i]});
    }
    for (int64_t i = 0; i < count; ++i) out[first + i] = static_cast<T>(finish(totals[i]));
  }
}

template <typename T>
void PoolSequence(Kind kind, T* out, const T* in, int64_t length, int64_t width) {
  using namespace scalar_math;
  const auto add = [](auto a, auto b) { return Add(a, b); };
  if (length == 0) {
    std::fill_n(out, width, 0);
  } else if (kind == Kind::kFirst || kind == Kind::kLast) {
    std::copy_n(in + (kind == Kind::kFirst ? 0 : length - 1) * width, width, out);
  } else if (kind == Kind::kMax) {
    Fold<T>(
        out, in, length, width, [](T a, T b) { return Maximum(a, b); }, std::identity());
  } else if (kind == Kind::kMin) {
    Fold<T>(
        out, in, length, width, [](T a, T b) { return Minimum(a, b); }, std::identity());
  } else if constexpr (std::is_integral_v<T>) {
    Fold<T>(out, in, length, width, add, std::identity());
  } else {
    const double divisor = Divisor(kind, length);
    Fold<double>(out, in, length, width, add, [&](double sum) { return sum / divisor; });
  }
}

// Of equal extremes, the first takes the gradient.
template <typename T>
void SpreadGradient(Kind kind, T* out, const T* in, const T* pooled, const T* grad, int64_t length,
                    int64_t width) {
  if (Adds(kind)) {
    const auto divisor = static_cast<T>(Divisor(kind, length));
    for (int64_t row = 0; row < length; ++row, out += width) {
      for (int64_t i = 0; i < width; ++i) out[i] = grad[i] / divisor;
    }
    return;
  }
  std::fill_n(out, length * width, 0);
  for (int64_t i = 0; length > 0 && i < width; ++i) {
    int64_t row = kind == Kind::kLast ? length - 1 : 0;
    while (kind != Kind::kFirst && row + 1 < length && in[row * width + i] != pooled[i] &&
           !std::isnan(in[row * width + i])) {
      ++row;
    }
    out[row * width + i] = grad[i];
  }
}

Kernel MakePool(const KernelSpec& spec) {
  return [kind = KindOf(spec.op), level = spec.Out().depth](const KernelArgs& args) {
    const LoDTensor& x = args.In(0);
    const LoDTensor& out = args.Allocate(x.NumEntries(level), x.lod().Outer(level));
    const int64_t width = x.width();
    VisitNumber(x.dtype(), [&]<typename T>() {
      MapSegments(args.context, x.lod().RowOffsets(level), 4 * width,
                  [&](int64_t i, int64_t begin, int64_t end) {
                    PoolSequence(kind, out.data<T>() + i * width, x.data<T>() + begin * width,
                                 end - begin, width);
                  });
    });
  };
}

Kernel MakeGradient(const KernelSpec& spec) {
  return [kind = KindOf(spec.op), level = spec.In(1).depth](const KernelArgs& args) {
    const LoDTensor& x = args.In(0);
    LODRT_REQUIRE(x.lod().StartsWith(args.In(1).lod()) && args.In(1).lod() == args.In(2).lod(),
                  "the pooled rows are not those of \"{}\".", args.InputName(0));
    const LoDTensor& out = args.Allocate(x.rows(), x.lod());
    const int64_t width = x.width();
    VisitFloat(x.dtype(), [&]<typename T>() {
      MapSegments(args.context, x.lod().RowOffsets(level), 4 * width,
                  [&](int64_t i, int64_t begin, int64_t end) {
                    SpreadGradient(kind, out.data<T>() + begin * width, x.data<T>() + begin * width,
                                   args.In(1).data<T>() + i * width,
                                   args.In(2).data<T>() + i * width, end - begin, width);
                  });
    });
  };
}

void InferPool(InferContext& ctx) {
  const Kind kind = KindOf(ctx.op());
  const int level = ctx.Level();
  if ((kind == Kind::kMean || kind == Kind::kSqrt) && !IsFloat(ctx.In(0).dtype)) {
    Fail(ErrorKind::kType, "{} holds integers, but the {} needs floats. Cast it.", ctx.Describe(0),
         ctx.op().String("kind"));
  }
  ctx.Output(ctx.In(0).WithDepth(level));
}

void InferGradient(InferContext& ctx) {
  KindOf(ctx.op());
  const VarType pooled = ctx.In(0).WithDepth(ctx.Level());
  LODRT_REQUIRE(ctx.In(1) == pooled && ctx.In(2) == pooled,
                "the pooled rows and their gradient must be {}.", pooled.ToString());
  ctx.Output(ctx.In(0));
}

void Gradient(const GradContext& g) {
  g.Add(0, [&] { return In(g).Apply("sequence_pool_grad", {Out(g), Grad(g)}, g.op().attrs); });
}

const auto kPool = DefineOp("sequence_pool")
                       .Input("x", kNumbers)
                       .Attr("kind", AttrKind::kString)
                       .Attr("level", AttrKind::kInt)
                       .Infer(InferPool)
                       .Gradient(Gradient)
                       .PlannedKernel(MakePool);

const auto kPoolGradient = DefineOp("sequence_pool_grad")
                               .Input("x", kFloats)
                               .Input("pooled")
                               .Input("gradient")
                               .Attr("kind", AttrKind::kString)
                               .Attr("level", AttrKind::kInt)
                               .Infer(InferGradient)
                               .PlannedKernel(MakeGradient);

}  // namespace
}  // namespace lodrt
