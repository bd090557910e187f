#include "engine/row_program/vector_instructions.h"

#include <algorithm>

#include "engine/row_program/sweeps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/row_program/vector_instructions.cc"
#include <hwy/foreach_target.h>  // Must come before the next four.

#include "engine/row_program/vector_lines-inl.h"
#include "engine/row_program/vector_reductions-inl.h"
#include "operators/primitives/simd_dispatch.h"
#include "operators/primitives/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lodrt::HWY_NAMESPACE {
namespace {

// `width` is at least kLanes. The last vector overlaps the one before it, so a tail meets the
// same arithmetic as the rest, and nothing is read past the end.
template <typename Function, typename... Readers>
HWY_INLINE void MapLine(float* out, int64_t width, Readers... in) {
  int64_t next = 0;
  for (; next + kBundleLanes <= width; next += kBundleLanes)
    Store(out + next, Function::Apply(in.BundleAt(next)...));
  for (; next < width; next += kLanes) {
    const int64_t i = std::min(next, width - kLanes);
    Store(out + i, Function::Apply(in.VectorAt(i)...));
  }
}

// A line that is narrower than a vector takes one all the same.
HWY_NOINLINE void MapNarrow(Work work, bool repeat_a, bool repeat_b, V (*function)(V, V)) {
  do {
    const V a = repeat_a ? K(*work.a) : LoadFew(work.a, work.width);
    const V b = repeat_b ? K(*work.b) : LoadFew(work.b, work.width);
    StoreFew(work.out, work.width, function(a, b));
  } while (work.NextLine());
}

template <typename Function>
V OnVector(V a, V b) {
  return Function::Apply(a, b);
}

template <typename Function, bool kRepeatA, bool kRepeatB>
HWY_NOINLINE void Map(const VectorInstruction& next, float* const* places, int64_t lines) {
  Work work = Locate(next, places, lines);
  if (work.width < kLanes) return MapNarrow(work, kRepeatA, kRepeatB, OnVector<Function>);
  do {
    MapLine<Function>(work.out, work.width, Reader<kRepeatA>(work.a), Reader<kRepeatB>(work.b));
  } while (work.NextLine());
}

// One line of at most a vector, as in a narrow cell on one sequence, would spend most of its time
// on the start of Map.
template <typename Function, bool kFillsVector>
void MapShort(const VectorInstruction& next, float* const* places, int64_t lines) {
  if (lines > 1) return Map<Function, false, false>(next, places, lines);
  const auto at = [&](const auto& operand) { return places[operand.place] + operand.offset; };
  const auto load = [&](const float* in) {
    return kFillsVector ? Load(in) : LoadFew(in, next.width);
  };
  const V result = Function::Apply(load(at(next.a)), load(at(next.b)));
  kFillsVector ? Store(at(next.out), result) : StoreFew(at(next.out), next.width, result);
}

// Each line of the output is one number, many times over or just once.
template <typename Function>
void Fill(const VectorInstruction& next, float* const* places, int64_t lines) {
  Work work = Locate(next, places, lines);
  do {
    std::fill_n(work.out, work.width, hn::GetLane(OnVector<Function>(K(*work.a), K(*work.b))));
  } while (work.NextLine());
}

// Lines of the output from columns of the input, four by four. Returns how many it has done.
HWY_INLINE int64_t TransposeSquares([[maybe_unused]] const Work& work,
                                    [[maybe_unused]] int64_t in_step) {
#if HWY_TARGET == HWY_SCALAR
  return 0;
#else
  const hn::FixedTag<float, 4> d;
  const int64_t lines = work.width < 4 ? 0 : work.lines / 4 * 4;
  for (int64_t line = 0; line < lines; line += 4) {
    for (int64_t next = 0; next < work.width; next += 4) {
      const int64_t column = std::min(next, work.width - 4);
      const float* in = work.a + column * in_step + line;
      float* out = work.out + line * work.out_stride + column;
      const auto low_even = InterleaveLower(d, LoadU(d, in), LoadU(d, in + 2 * in_step));
      const auto high_even = InterleaveUpper(d, LoadU(d, in), LoadU(d, in + 2 * in_step));
      const auto low_odd = InterleaveLower(d, LoadU(d, in + in_step), LoadU(d, in + 3 * in_step));
      const auto high_odd = InterleaveUpper(d, LoadU(d, in + in_step), LoadU(d, in + 3 * in_step));
      StoreU(InterleaveLower(d, low_even, low_odd), d, out);
      StoreU(InterleaveUpper(d, low_even, low_odd), d, out + work.out_stride);
      StoreU(InterleaveLower(d, high_even, high_odd), d, out + 2 * work.out_stride);
      StoreU(InterleaveUpper(d, high_even, high_odd), d, out + 3 * work.out_stride);
    }
  }
  return lines;
#endif
}

// A transposition, or a copy into or out of columns.
void CopyElements(const VectorInstruction& next, float* const* places, int64_t lines) {
  const int64_t out_step = next.out.step;
  const int64_t in_step = next.a.step;
  const Work work = Locate(next, places, lines);
  int64_t line = out_step == 1 && work.a_stride == 1 ? TransposeSquares(work, in_step) : 0;
  for (; line < lines; ++line) {
    for (int64_t i = 0; i < work.width; ++i)
      work.out[line * work.out_stride + i * out_step] = work.a[line * work.a_stride + i * in_step];
  }
}

struct MultiplyAddFunction {
  template <typename T>
  static HWY_INLINE T Apply(T a, T b, T c) {
    return Add(Mul(a, b), c);
  }
};

template <bool kRepeatB, bool kRepeatC>
void MultiplyAdd(const VectorInstruction& next, float* const* places, int64_t lines) {
  Work work = Locate(next, places, lines);
  const int64_t c_stride = next.c.stride;
  for (const float* c = places[next.c.place] + next.c.offset;; c += c_stride) {
    const Reader<false> a(work.a);
    const Reader<kRepeatB> b(work.b);
    if (const int64_t width = work.width; width < kLanes) {
      const V addend = Reader<kRepeatC>(c).Few(width);
      StoreFew(work.out, width, MultiplyAddFunction::Apply(a.Few(width), b.Few(width), addend));
    } else {
      MapLine<MultiplyAddFunction>(work.out, width, a, b, Reader<kRepeatC>(c));
    }
    if (!work.NextLine()) return;
  }
}

template <typename Function, bool kBinary>
VectorInstruction::Code MapFor(const VectorInstruction& lines) {
  const bool repeat_a = lines.a.step == 0;
  const bool repeat_b = lines.b.step == 0;
  if (repeat_a && repeat_b) return Fill<Function>;
  if constexpr (kBinary) {
    if (repeat_a) return Map<Function, true, false>;
    if (repeat_b) return Map<Function, false, true>;
  }
  if (lines.width > kLanes) return Map<Function, false, false>;
  return lines.width == kLanes ? MapShort<Function, true> : MapShort<Function, false>;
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
};

struct MaxFunction : Function_maximum {
  static constexpr float kIdentity = -std::numeric_limits<float>::infinity();
};

template <typename Function, typename Terms>
VectorInstruction::Code ReduceFor(const Instruction& nest) {
  if (nest.reduced_axis == nest.rank - 1) return ReduceEachLine<Function, Terms>;
  return ReduceAcrossLines<Function, Terms>;
}

}  // namespace

VectorInstruction::Code ChooseCode(const Instruction& nest, const VectorInstruction& lines) {
  const bool repeat_b = lines.b.step == 0;
  if (nest.adds) {
    if (lines.c.step == 0) return repeat_b ? MultiplyAdd<true, true> : MultiplyAdd<false, true>;
    return repeat_b ? MultiplyAdd<true, false> : MultiplyAdd<false, false>;
  }
  switch (nest.opcode) {
    case Opcode::kSum:
      if (!nest.multiplies) return ReduceFor<SumFunction, Elements>(nest);
      return repeat_b ? ReduceFor<SumFunction, Products<true>>(nest)
                      : ReduceFor<SumFunction, Products<false>>(nest);
    case Opcode::kMax:
      return ReduceFor<MaxFunction, Elements>(nest);
#define LODRT_CASE(name, inputs, accepts, formula) \
  case Opcode::k_##name:                           \
    return MapFor<Function_##name, (inputs) == 2>(lines);
      LODRT_ELEMENTWISE_FUNCTIONS(LODRT_CASE)
#undef LODRT_CASE
    default:
      if (lines.a.step > 1 || lines.out.step > 1) return CopyElements;
      return MapFor<Function_copy, false>(lines);
  }
}

}  // namespace lodrt::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lodrt {

HWY_EXPORT(ChooseCode);

VectorInstruction::Code CodeFor(const Instruction& nest, const VectorInstruction& lines,
                                int64_t simd_target) {
  return LODRT_FOR_TARGET(ChooseCode, simd_target)(nest, lines);
}

}  // namespace lodrt
#endif
