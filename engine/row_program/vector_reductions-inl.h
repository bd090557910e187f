// The code of sums and maxima. The order of a result's terms depends only on their number, and on
// whether they are neighbours.
// Highway includes this file once for each target, and this is its form of include guard.
#if defined(LODRT_VECTOR_REDUCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LODRT_VECTOR_REDUCTIONS_INL_H
#undef LODRT_VECTOR_REDUCTIONS_INL_H
#else
#define LODRT_VECTOR_REDUCTIONS_INL_H
#endif

#include <algorithm>

#include "engine/row_program/vector_lines-inl.h"
#include "operators/primitives/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lodrt::HWY_NAMESPACE {

// The terms of the current line are its elements, or the products of two.
struct Elements : Reader<false> {
  HWY_INLINE explicit Elements(const Work& work) : Reader<false>(work.a) {}
};

template <bool kRepeatB>
struct Products {
  HWY_INLINE explicit Products(const Work& work) : a(work.a), b(work.b) {}
  HWY_INLINE V ElementAt(int64_t i) const { return Mul(a.ElementAt(i), b.ElementAt(i)); }
  HWY_INLINE V Few(int64_t count) const { return Mul(a.Few(count), b.Few(count)); }
  HWY_INLINE V VectorAt(int64_t i) const { return Mul(a.VectorAt(i), b.VectorAt(i)); }
  HWY_INLINE Bundle BundleAt(int64_t i) const { return Mul(a.BundleAt(i), b.BundleAt(i)); }

  Reader<false> a;
  Reader<kRepeatB> b;
};

// Folds a line of at least kLanes into one vector. Four running totals hide the latency.
template <typename Function, typename Terms>
HWY_INLINE V FoldLine(const Terms& terms, int64_t width) {
  V total;
  int64_t i = 0;
  if (width >= kBundleLanes) {
    Bundle totals = terms.BundleAt(0);
    for (i = kBundleLanes; i + kBundleLanes <= width; i += kBundleLanes)
      totals = Function::Apply(totals, terms.BundleAt(i));
    total = Function::Apply(Function::Apply(totals.parts[0], totals.parts[1]),
                            Function::Apply(totals.parts[2], totals.parts[3]));
  } else {
    total = terms.VectorAt(0);
    i = kLanes;
  }
  for (; i + kLanes <= width; i += kLanes) total = Function::Apply(total, terms.VectorAt(i));
  if (i == width) return total;
  const M counted = hn::FirstN(D(), i + kLanes - width);
  return Select(counted, total, Function::Apply(total, terms.VectorAt(width - kLanes)));
}

// Folds neighbouring lanes: those of `low` into the lower half, and of `high` into the upper.
template <typename Function>
HWY_INLINE V FoldPairs(V low, [[maybe_unused]] V high) {
#if HWY_TARGET == HWY_SCALAR
  return low;
#else
  return Function::Apply(ConcatEven(D(), high, low), ConcatOdd(D(), high, low));
#endif
}

// Lane i of the result folds all lanes of vectors[i].
template <typename Function, int64_t kCount = kLanes>
HWY_INLINE V FoldEach(const V* vectors) {
  if constexpr (kCount == 1) {
    return *vectors;
  } else {
    return FoldPairs<Function>(FoldEach<Function, kCount / 2>(vectors),
                               FoldEach<Function, kCount / 2>(vectors + kCount / 2));
  }
}

// One result for each line. Many lines share the shuffles that fold their lanes, and each still
// gets the bits that it would alone.
template <typename Function, typename Terms>
void ReduceEachLine(const VectorInstruction& next, float* const* places, int64_t lines) {
  Work work = Locate(next, places, lines);
  const V identity = K(Function::kIdentity);
  if (work.width < kLanes) {
    do {
      V total = identity;
      for (int64_t i = 0; i < work.width; ++i)
        total = Function::Apply(total, Terms(work).ElementAt(i));
      *work.out = hn::GetLane(total);
    } while (work.NextLine());
    return;
  }
  for (; lines >= kLanes && work.out_stride == 1; lines -= kLanes) {
    float* const out = work.out;
    V totals[kLanes];
    for (V& total : totals) {
      total = FoldLine<Function>(Terms(work), work.width);
      work.NextLine();
    }
    Store(out, Function::Apply(identity, FoldEach<Function>(totals)));
  }
  for (; lines > 0; --lines, work.NextLine()) {
    V total = FoldLine<Function>(Terms(work), work.width);
    for (int64_t left = kLanes; left > 1; left /= 2) total = FoldPairs<Function>(total, total);
    *work.out = hn::GetLane(Function::Apply(identity, total));
  }
}

// One result for each column, which folds the lines in order.
template <typename Function, typename Terms>
void ReduceAcrossLines(const VectorInstruction& next, float* const* places, int64_t lines) {
  const Work all = Locate(next, places, lines);
  const V identity = K(Function::kIdentity);
  if (all.width < kLanes) {
    V total = identity;
    Work work = all;
    do {
      total = Function::Apply(total, Terms(work).Few(all.width));
    } while (work.NextLine());
    return StoreFew(all.out, all.width, total);
  }
  for (int64_t first = 0; first < all.width; first += kBundleLanes) {
    // Four totals take no longer than one would, so those past the end repeat the last vector.
    const auto column = [&](int i) { return std::min(first + i * kLanes, all.width - kLanes); };
    const int64_t at[] = {column(0), column(1), column(2), column(3)};
    Bundle totals = Join(identity, identity, identity, identity);
    Work work = all;
    do {
      const Terms terms(work);
      totals = Function::Apply(totals, Join(terms.VectorAt(at[0]), terms.VectorAt(at[1]),
                                            terms.VectorAt(at[2]), terms.VectorAt(at[3])));
    } while (work.NextLine());
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) Store(all.out + at[i], totals.parts[i]);
  }
}

}  // namespace lodrt::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
