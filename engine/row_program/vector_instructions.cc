#include "engine/row_program/vector_instructions.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/row_program/vector_instructions.cc"
#include <hwy/foreach_target.h>  // Must come before the next two.

#include "operators/primitives/simd_dispatch.h"
#include "operators/primitives/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lodrt::HWY_NAMESPACE {
namespace {

// One instruction on the rows that are left of a tile, of which there is at least one.
struct Work {
  HWY_INLINE bool NextRow() {
    if (--rows == 0) return false;
    out += out_stride;
    a += a_stride;
    b += b_stride;
    return true;
  }

  float* out;
  const float* a;
  const float* b;
  int64_t out_stride, a_stride, b_stride;
  int64_t rows, width;
};

HWY_INLINE Work Locate(const VectorInstruction& next, float* const* places, int64_t rows) {
  const auto at = [&](const auto& operand) { return places[operand.place] + operand.offset; };
  return {at(next.out),  at(next.a),    at(next.b), next.out.stride,
          next.a.stride, next.b.stride, rows,       next.width};
}

// Reads an operand's row, or stands for it if one element repeats.
template <bool kRepeats>
struct Reader {
  HWY_INLINE explicit Reader(const float* in) : row(in), first(K(kRepeats ? *in : 0)) {}
  HWY_INLINE V VectorAt(int64_t i) const { return kRepeats ? first : Load(row + i); }
  HWY_INLINE Bundle BundleAt(int64_t i) const {
    return kRepeats ? Join(first, first, first, first) : LoadBundle(row + i);
  }

  const float* row;
  V first;
};

// `width` is at least kLanes. The last vector overlaps the one before it, so a tail meets the
// same arithmetic as the rest, and nothing is read past the end.
template <typename Function, typename... Readers>
HWY_INLINE void MapRow(float* out, int64_t width, Readers... in) {
  int64_t next = 0;
  for (; next + kBundleLanes <= width; next += kBundleLanes)
    Store(out + next, Function::Apply(in.BundleAt(next)...));
  for (; next < width; next += kLanes) {
    const int64_t i = std::min(next, width - kLanes);
    Store(out + i, Function::Apply(in.VectorAt(i)...));
  }
}

// Each row of the output is one number, many times over or just once.
template <typename Function>
HWY_NOINLINE void Fill(const VectorInstruction& next, float* const* places, int64_t rows) {
  Work work = Locate(next, places, rows);
  do {
    std::fill_n(work.out, work.width, hn::GetLane(Function::Apply(K(*work.a), K(*work.b))));
  } while (work.NextRow());
}

// Rows narrower than a vector are packed into whole vectors, and unpacked again.
HWY_NOINLINE void MapNarrow(const VectorInstruction& next, float* const* places, int64_t rows,
                            VectorInstruction::Code map) {
  constexpr int64_t kRows = 16;
  float a[kRows * kLanes];
  float b[kRows * kLanes];
  float out[kRows * kLanes];
  float* const buffers[] = {out, a, b};
  VectorInstruction packed{map, 0, true, {0, 0, 0, false}, {1, 0, 0, false}, {2, 0, 0, false}, {}};
  const Work work = Locate(next, places, rows);
  for (int64_t first = 0; first < rows;) {
    const int64_t end = std::min(rows, first + kRows);
    Store(a, K(1));
    Store(b, K(1));
    int64_t count = 0;
    for (int64_t row = first; row < end; ++row) {
      for (int64_t i = 0; i < work.width; ++i, ++count) {
        a[count] = work.a[row * work.a_stride + (next.a.repeats ? 0 : i)];
        b[count] = work.b[row * work.b_stride + (next.b.repeats ? 0 : i)];
      }
    }
    packed.width = std::max(count, kLanes);
    map(packed, buffers, 1);
    for (count = 0; first < end; ++first) {
      for (int64_t i = 0; i < work.width; ++i) work.out[first * work.out_stride + i] = out[count++];
    }
  }
}

template <typename Function, bool kRepeatA, bool kRepeatB>
void Map(const VectorInstruction& next, float* const* places, int64_t rows) {
  const int64_t width = next.flat ? rows * next.width : next.width;
  if (HWY_UNLIKELY(width < kLanes)) {
    if (next.width == 1) return Fill<Function>(next, places, rows);
    return MapNarrow(next, places, rows, Map<Function, false, false>);
  }
  Work work = Locate(next, places, next.flat ? 1 : rows);
  do {
    MapRow<Function>(work.out, width, Reader<kRepeatA>(work.a), Reader<kRepeatB>(work.b));
  } while (work.NextRow());
}

struct MultiplyAddFunction {
  template <typename T>
  static HWY_INLINE T Apply(T a, T b, T c) {
    return Add(Mul(a, b), c);
  }
};

template <bool kRepeatB, bool kRepeatC>
void MultiplyAdd(const VectorInstruction& next, float* const* places, int64_t rows) {
  const int64_t width = next.flat ? rows * next.width : next.width;
  Work work = Locate(next, places, next.flat ? 1 : rows);
  const int64_t c_stride = next.c.stride;
  for (const float* c = places[next.c.place] + next.c.offset;; c += c_stride) {
    MapRow<MultiplyAddFunction>(work.out, width, Reader<false>(work.a), Reader<kRepeatB>(work.b),
                                Reader<kRepeatC>(c));
    if (!work.NextRow()) return;
  }
}

template <typename Function, bool kBinary>
VectorInstruction::Code MapFor(bool repeat_a, bool repeat_b) {
  if (repeat_a && repeat_b) return Fill<Function>;
  if constexpr (kBinary) {
    if (repeat_a) return Map<Function, true, false>;
    if (repeat_b) return Map<Function, false, true>;
  }
  return Map<Function, false, false>;
}

// Four running totals hide the latency of `Function`. The order depends on the width alone.
template <typename Function>
HWY_INLINE float ReduceRow(const float* in, int64_t width) {
  V total = K(Function::kIdentity);
  if (width < kLanes) {
    for (int64_t i = 0; i < width; ++i) total = Function::Apply(total, K(in[i]));
    return hn::GetLane(total);
  }
  int64_t i = 0;
  if (width >= kBundleLanes) {
    Bundle totals = Join(total, total, total, total);
    for (; i + kBundleLanes <= width; i += kBundleLanes)
      totals = Function::Apply(totals, LoadBundle(in + i));
    total = Function::Apply(Function::Apply(totals.parts[0], totals.parts[1]),
                            Function::Apply(totals.parts[2], totals.parts[3]));
  }
  for (; i + kLanes <= width; i += kLanes) total = Function::Apply(total, Load(in + i));
  if (i < width) {
    const M counted = hn::FirstN(D(), i + kLanes - width);
    total = Select(counted, total, Function::Apply(total, Load(in + width - kLanes)));
  }
  return Function::AcrossLanes(total);
}

template <typename Function>
void Reduce(const VectorInstruction& next, float* const* places, int64_t rows) {
  Work work = Locate(next, places, rows);
  do {
    *work.out = ReduceRow<Function>(work.a, work.width);
  } while (work.NextRow());
}

#define LODRT_VECTOR_FUNCTION(name, inputs, accepts, formula) \
  struct Function_##name {                                    \
    template <typename T>                                     \
    static HWY_INLINE T Apply(T a, [[maybe_unused]] T b) {    \
      return formula;                                         \
    }                                                         \
  };
LODRT_ELEMENTWISE_FUNCTIONS(LODRT_VECTOR_FUNCTION)
LODRT_VECTOR_FUNCTION(copy, 1, kFloats, a)
#undef LODRT_VECTOR_FUNCTION

struct SumFunction : Function_add {
  static constexpr float kIdentity = 0;
  static HWY_INLINE float AcrossLanes(V a) { return hn::GetLane(hn::SumOfLanes(D(), a)); }
};

struct MaxFunction : Function_maximum {
  static constexpr float kIdentity = -std::numeric_limits<float>::infinity();
  static HWY_INLINE float AcrossLanes(V a) {
    if (!hn::AllFalse(D(), IsNaN(a))) return std::numeric_limits<float>::quiet_NaN();
    return hn::GetLane(hn::MaxOfLanes(D(), a));
  }
};

}  // namespace

VectorInstruction::Code ChooseCode(const Instruction& instruction) {
  const bool repeat_a = instruction.a.repeats;
  const bool repeat_b = instruction.b.repeats;
  if (instruction.adds) {
    if (instruction.c.repeats) return repeat_b ? MultiplyAdd<true, true> : MultiplyAdd<false, true>;
    return repeat_b ? MultiplyAdd<true, false> : MultiplyAdd<false, false>;
  }
  switch (instruction.opcode) {
    case Opcode::kSum:
      return Reduce<SumFunction>;
    case Opcode::kMax:
      return Reduce<MaxFunction>;
#define LODRT_CASE(name, inputs, accepts, formula) \
  case Opcode::k_##name:                           \
    return MapFor<Function_##name, (inputs) == 2>(repeat_a, repeat_b);
      LODRT_ELEMENTWISE_FUNCTIONS(LODRT_CASE)
#undef LODRT_CASE
    default:
      return MapFor<Function_copy, false>(repeat_a, repeat_b);
  }
}

}  // namespace lodrt::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lodrt {

HWY_EXPORT(ChooseCode);

VectorInstruction::Code CodeFor(const Instruction& instruction, int64_t simd_target) {
  return LODRT_FOR_TARGET(ChooseCode, simd_target)(instruction);
}

}  // namespace lodrt
#endif
