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

#include "engine/row_program/sweeps.h"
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

// Folds a line of at least kLanes into one vector. On a long one, four totals hide the latency.
template <typename Function, typename Terms>
HWY_INLINE V FoldLine(const Terms& terms, int64_t width) {
  V total;
  int64_t i = 0;
  if (width > kMaxWidthOfOneTotal) {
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

// Folds lanes that are kApart from each other. In each group of twice that many, the first half of
// the result comes from `low`, and the second from `high`.
template <typename Function, int64_t kApart, typename Vector>
HWY_INLINE V FoldPairs(Vector low, Vector high) {
  const hn::DFromV<Vector> d;
  if constexpr (kApart == 1) {
    return Function::Apply(OddEven(high, low), Reverse2(d, OddEven(low, high)));
  } else if constexpr (kApart == 2) {
    const hn::Repartition<uint64_t, decltype(d)> pairs;
    const auto a = BitCast(pairs, low);
    const auto b = BitCast(pairs, high);
    return Function::Apply(BitCast(d, OddEven(b, a)), BitCast(d, Reverse2(pairs, OddEven(a, b))));
  } else if constexpr (kApart == 4) {
    return Function::Apply(OddEvenBlocks(high, low), SwapAdjacentBlocks(OddEvenBlocks(low, high)));
  } else {
    return Function::Apply(ConcatLowerLower(d, high, low), ConcatUpperUpper(d, high, low));
  }
}

// Lane i of the result folds all lanes of the i-th of `vectors`.
template <typename Function, int64_t kCount = kLanes>
HWY_INLINE V FoldEach(const float* vectors) {
  if constexpr (kCount == 1) {
    return Load(vectors);
  } else {
    return FoldPairs<Function, kCount / 2>(
        FoldEach<Function, kCount / 2>(vectors),
        FoldEach<Function, kCount / 2>(vectors + kCount / 2 * kLanes));
  }
}

// The same for one vector, in all lanes.
template <typename Function, int64_t kCount = kLanes>
HWY_INLINE V FoldLanes(V vector) {
  if constexpr (kCount == 1) {
    return vector;
  } else {
    const V half = FoldLanes<Function, kCount / 2>(vector);
    return FoldPairs<Function, kCount / 2>(half, half);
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
  // The partial sums of a sweep are whole vectors already.
  if (std::same_as<Terms, Elements> && work.width == kLanes && work.a_stride == kLanes) {
    for (; lines >= kLanes && work.out_stride == 1; lines -= kLanes) {
      Store(work.out, Function::Apply(identity, FoldEach<Function>(work.a)));
      work.out += kLanes;
      work.a += kLanes * kLanes;
    }
  }
  for (; lines >= kLanes && work.out_stride == 1; lines -= kLanes) {
    float* const out = work.out;
    float totals[kLanes * kLanes];
    for (int64_t i = 0; i < kLanes; ++i, work.NextLine())
      Store(totals + i * kLanes, FoldLine<Function>(Terms(work), work.width));
    Store(out, Function::Apply(identity, FoldEach<Function>(totals)));
  }
  for (; lines > 0; --lines, work.NextLine()) {
    const V total = FoldLanes<Function>(FoldLine<Function>(Terms(work), work.width));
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
