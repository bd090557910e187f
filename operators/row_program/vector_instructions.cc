#include "operators/row_program/vector_instructions.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/row_program/vector_instructions.cc"
#include <hwy/foreach_target.h>  // Must come before the next two.

#include "operators/primitives/simd_dispatch.h"
#include "operators/primitives/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lodrt::HWY_NAMESPACE {
namespace {

// One instruction on one tile.
struct Work {
  float* out;
  const float* a;
  const float* b;
  int64_t out_stride, a_stride, b_stride;
  int64_t rows, width;
};

HWY_INLINE Work Locate(const VectorInstruction& next, float* const* places, int64_t rows) {
  return {places[next.out.place] + next.out.offset,
          places[next.a.place] + next.a.offset,
          places[next.b.place] + next.b.offset,
          next.out.stride,
          next.a.stride,
          next.b.stride,
          next.flat ? 1 : rows,
          next.flat ? rows * next.width : next.width};
}

// `width` is at least kLanes. The last vector overlaps the one before it, so a tail runs on the
// same code as the rest, and nothing is read past the end.
template <typename Function, bool kRepeatA, bool kRepeatB>
HWY_INLINE void MapWide(Work work) {
  const int64_t last = work.width - kLanes;
  for (int64_t row = 0; row < work.rows; ++row) {
    const V first_a = K(*work.a);
    const V first_b = K(*work.b);
    for (int64_t next = 0; next < work.width; next += kLanes) {
      const int64_t i = std::min(next, last);
      Store(work.out + i, Function::Apply(kRepeatA ? first_a : Load(work.a + i),
                                          kRepeatB ? first_b : Load(work.b + i)));
    }
    work.out += work.out_stride;
    work.a += work.a_stride;
    work.b += work.b_stride;
  }
}

// Rows narrower than a vector are packed into whole vectors, and unpacked again.
HWY_NOINLINE void MapNarrow(const Work& work, bool repeat_a, bool repeat_b, void (*map)(Work)) {
  constexpr int64_t kCapacity = 8 * kLanes;
  float a[kCapacity];
  float b[kCapacity];
  float out[kCapacity];
  for (int64_t first = 0; first < work.rows;) {
    const int64_t end = std::min(work.rows, first + 8);
    Store(a, K(1));
    Store(b, K(1));
    int64_t count = 0;
    for (int64_t row = first; row < end; ++row) {
      for (int64_t i = 0; i < work.width; ++i, ++count) {
        a[count] = work.a[row * work.a_stride + (repeat_a ? 0 : i)];
        b[count] = work.b[row * work.b_stride + (repeat_b ? 0 : i)];
      }
    }
    map({out, a, b, 0, 0, 0, 1, std::max(count, kLanes)});
    for (count = 0; first < end; ++first) {
      for (int64_t i = 0; i < work.width; ++i) work.out[first * work.out_stride + i] = out[count++];
    }
  }
}

template <typename Function, bool kRepeatA, bool kRepeatB>
void Map(const VectorInstruction& next, float* const* places, int64_t rows) {
  const Work work = Locate(next, places, rows);
  if (work.width >= kLanes) return MapWide<Function, kRepeatA, kRepeatB>(work);
  MapNarrow(Locate(next, places, rows), kRepeatA, kRepeatB, MapWide<Function, false, false>);
}

template <typename Function, bool kBinary>
VectorInstruction::Code MapFor(bool repeat_a, bool repeat_b) {
  if (repeat_a && repeat_b) return Map<Function, true, true>;
  if constexpr (kBinary) {
    if (repeat_a) return Map<Function, true, false>;
    if (repeat_b) return Map<Function, false, true>;
  }
  return Map<Function, false, false>;
}

// Four running totals hide the latency of `Function`. The order depends on the width alone.
template <typename Function>
void Reduce(const VectorInstruction& next, float* const* places, int64_t rows) {
  const Work work = Locate(next, places, rows);
  const float identity = Function::kIdentity;
  for (int64_t row = 0; row < work.rows; ++row) {
    const float* in = work.a + row * work.a_stride;
    V totals[4] = {K(identity), K(identity), K(identity), K(identity)};
    int64_t i = 0;
    for (; i + 4 * kLanes <= work.width; i += 4 * kLanes) {
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) totals[j] = Function::Apply(totals[j], Load(in + i + j * kLanes));
    }
    V total = Function::Apply(Function::Apply(totals[0], totals[1]),
                              Function::Apply(totals[2], totals[3]));
    for (; i + kLanes <= work.width; i += kLanes) total = Function::Apply(total, Load(in + i));
    float result = Function::AcrossLanes(total);
    for (; i < work.width; ++i) result = hn::GetLane(Function::Apply(K(result), K(in[i])));
    work.out[row * work.out_stride] = result;
  }
}

#define LODRT_VECTOR_FUNCTION(name, inputs, accepts, formula)                \
  struct Function_##name {                                                   \
    static HWY_INLINE V Apply(V a, [[maybe_unused]] V b) { return formula; } \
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
