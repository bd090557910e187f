#include <algorithm>

#include "operators/row_program/row_program.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/row_program/interpreter.cc"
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

// `width` is at least kLanes. The last vector overlaps the one before it, so a tail runs on the
// same code as the rest, and nothing is read past the end.
template <typename Function, bool kRepeatA, bool kRepeatB>
HWY_NOINLINE void MapWide(Work work) {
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

template <typename Function, bool kBinary>
HWY_INLINE void Map(const Work& work, bool repeat_a, bool repeat_b) {
  if (work.width < kLanes)
    return MapNarrow(work, repeat_a, repeat_b, MapWide<Function, false, false>);
  if (repeat_a && repeat_b) return MapWide<Function, true, true>(work);
  if constexpr (kBinary) {
    if (repeat_a) return MapWide<Function, true, false>(work);
    if (repeat_b) return MapWide<Function, false, true>(work);
  }
  MapWide<Function, false, false>(work);
}

// Four running totals hide the latency of `Function`. The order depends on the width alone.
template <typename Function>
HWY_NOINLINE void Reduce(const Work& work, float identity) {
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
  static HWY_INLINE float AcrossLanes(V a) { return hn::GetLane(hn::SumOfLanes(D(), a)); }
};

struct MaxFunction : Function_maximum {
  static HWY_INLINE float AcrossLanes(V a) {
    if (!hn::AllFalse(D(), IsNaN(a))) return std::numeric_limits<float>::quiet_NaN();
    return hn::GetLane(hn::MaxOfLanes(D(), a));
  }
};

HWY_INLINE void Execute(const Instruction& instruction, const Work& work) {
  const bool repeat_a = instruction.a.repeats;
  const bool repeat_b = instruction.b.repeats;
  switch (instruction.opcode) {
    case Opcode::kCopy:
      return Map<Function_copy, false>(work, repeat_a, repeat_b);
    case Opcode::kSum:
      return Reduce<SumFunction>(work, 0);
    case Opcode::kMax:
      return Reduce<MaxFunction>(work, -std::numeric_limits<float>::infinity());
#define LODRT_CASE(name, inputs, accepts, formula) \
  case Opcode::k_##name:                           \
    return Map<Function_##name, (inputs) == 2>(work, repeat_a, repeat_b);
      LODRT_ELEMENTWISE_FUNCTIONS(LODRT_CASE)
#undef LODRT_CASE
  }
}

}  // namespace

void Interpret(const RowProgram& program, const RowArgs& args, int64_t begin, int64_t end) {
  auto* scratch =
      reinterpret_cast<float*>(ThreadScratch(program.scratch_floats * int64_t{sizeof(float)}));
  const View* const views[] = {args.in.data(), args.out.data()};
  for (int64_t first = begin; first < end; first += program.tile_rows) {
    const int64_t rows = std::min(program.tile_rows, end - first);
    const auto address = [&](const Operand& operand) {
      if (operand.space == Space::kScratch) return scratch + operand.offset;
      return views[static_cast<int>(operand.space)][operand.index].Row<float>(first) +
             operand.offset;
    };
    for (const Instruction& next : program.instructions) {
      Execute(next,
              {address(next.out), address(next.a), address(next.b), next.out.stride, next.a.stride,
               next.b.stride, next.flat ? 1 : rows, next.flat ? rows * next.width : next.width});
    }
  }
}

}  // namespace lodrt::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lodrt {

HWY_EXPORT(Interpret);

RowInterpreter InterpreterFor(int64_t simd_target) {
  return LODRT_FOR_TARGET(Interpret, simd_target);
}

}  // namespace lodrt
#endif
