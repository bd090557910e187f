// How the code of an instruction walks its lines, and reads and writes them.
// Highway includes this file once for each target, and this is its form of include guard.
#if defined(LODRT_VECTOR_LINES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LODRT_VECTOR_LINES_INL_H
#undef LODRT_VECTOR_LINES_INL_H
#else
#define LODRT_VECTOR_LINES_INL_H
#endif

#include "engine/row_program/vector_instructions.h"
#include "operators/primitives/vector_bundle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lodrt::HWY_NAMESPACE {

// One instruction on the lines that are left, of which there is at least one.
struct Work {
  HWY_INLINE bool NextLine() {
    if (--lines == 0) return false;
    out += out_stride;
    a += a_stride;
    b += b_stride;
    return true;
  }

  float* out;
  const float* a;
  const float* b;
  int64_t out_stride, a_stride, b_stride;
  int64_t lines, width;
};

HWY_INLINE Work Locate(const VectorInstruction& next, float* const* places, int64_t lines) {
  const auto at = [&](const auto& operand) { return places[operand.place] + operand.offset; };
  return {at(next.out),
          at(next.a),
          at(next.b),
          next.out.stride,
          next.a.stride,
          next.b.stride,
          next.flat ? 1 : lines,
          next.flat ? lines * next.width : next.width};
}

// A vector that holds `count` floats, fewer than kLanes, in an order of its own. They are read as
// two pieces that overlap. Unlike a masked load, that can take its values from the store that has
// just written them, and never touches memory past the end.
template <int64_t kPiece = kLanes / 2>
HWY_INLINE V LoadFew(const float* in, [[maybe_unused]] int64_t count) {
  if constexpr (kPiece < 2) {
    return K(*in);
  } else {
    if (count < kPiece) return LoadFew<kPiece / 2>(in, count);
    const hn::FixedTag<float, kPiece> piece;
    const hn::FixedTag<float, 2 * kPiece> both;
    const auto pair = Combine(both, LoadU(piece, in + count - kPiece), LoadU(piece, in));
    if constexpr (2 * kPiece == kLanes) {
      return pair;
    } else {
      const auto twice = Combine(hn::Twice<decltype(both)>(), pair, pair);
      if constexpr (4 * kPiece == kLanes) {
        return twice;
      } else {
        return Combine(D(), twice, twice);
      }
    }
  }
}

// Its counterpart.
template <int64_t kPiece = kLanes / 2, typename Vector>
HWY_INLINE void StoreFew(float* out, [[maybe_unused]] int64_t count, Vector value) {
  if constexpr (kPiece < 2) {
    *out = GetLane(value);
  } else {
    const hn::FixedTag<float, kPiece> piece;
    if (count < kPiece) return StoreFew<kPiece / 2>(out, count, LowerHalf(piece, value));
    StoreU(LowerHalf(piece, value), piece, out);
    if (count > kPiece) StoreU(UpperHalf(piece, value), piece, out + count - kPiece);
  }
}

// Reads an operand's line, or stands for it if one element repeats.
template <bool kRepeats>
struct Reader {
  HWY_INLINE explicit Reader(const float* in) : line(in), first(K(kRepeats ? *in : 0)) {}
  HWY_INLINE V ElementAt(int64_t i) const { return kRepeats ? first : K(line[i]); }
  HWY_INLINE V Few(int64_t count) const { return kRepeats ? first : LoadFew(line, count); }
  HWY_INLINE V VectorAt(int64_t i) const { return kRepeats ? first : Load(line + i); }
  HWY_INLINE Bundle BundleAt(int64_t i) const {
    return kRepeats ? Join(first, first, first, first) : LoadBundle(line + i);
  }

  const float* line;
  V first;
};

}  // namespace lodrt::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
