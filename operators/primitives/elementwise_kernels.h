#pragma once

#include <type_traits>

#include "operators/primitives/broadcast.h"
#include "operators/primitives/elementwise_table.h"
#include "operators/primitives/scalar_math.h"
#include "operators/primitives/tile.h"

namespace lodrt::kernels {

// out = opcode(in_a, in_b), for a copy or a function of the table. One switch serves a whole tile.
// T, N: as in Tile.
template <typename T, int N>
LODRT_PORTABLE void ApplyOpcode(tile::Tile<T, N>& out, Opcode opcode, const tile::Tile<T, N>& in_a,
                                const tile::Tile<T, N>& in_b) {
  using namespace scalar_math;
  constexpr bool kFloats = std::is_floating_point_v<T>;
  constexpr bool kNumbers = sizeof(T) > 1;
  using K = T;
  switch (opcode) {
#define LODRT_CASE(name, inputs, accepts, formula)                             \
  case Opcode::k_##name:                                                       \
    if constexpr (accepts)                                                     \
      tile::Apply(                                                             \
          out, [](T a, [[maybe_unused]] T b) { return formula; }, in_a, in_b); \
    break;
    LODRT_ELEMENTWISE_FUNCTIONS(LODRT_CASE)  // NOLINT(bugprone-branch-clone)
#undef LODRT_CASE
    default:
      out = in_a;
  }
}

// Applies `opcode` along one run of `length` elements. `out` may be an input that does not repeat.
// T: the element. Lanes: as in portable.h.
template <typename T, typename Lanes>
LODRT_PORTABLE void MapRun(T* out, Opcode opcode, const T* in_a, bool repeat_a, const T* in_b,
                           bool repeat_b, int64_t length, const Lanes& lanes) {
  lanes.ForTiles(length, [&](int64_t first, int count) {
    tile::Tile<T, Lanes::kTile> a;
    tile::Tile<T, Lanes::kTile> b;
    tile::Init(a, T{1});
    tile::Init(b, T{1});
    tile::ReadBroadcast(a, in_a, repeat_a, first, count);
    tile::ReadBroadcast(b, in_b, repeat_b, first, count);
    ApplyOpcode(a, opcode, a, b);
    tile::Write(out + first, a, count);
  });
}

// One elementwise operator on broadcast rows. An item is one run of one row.
// T: the element; a byte can only be copied.
template <typename T>
struct Elementwise {
  Opcode opcode;
  T* out;
  const T* a;
  const T* b;
  int64_t a_stride, b_stride;
  Broadcast layout;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t item, const Lanes& lanes) const {
    const int64_t row = layout.runs() == 1 ? item : item / layout.runs();
    const int64_t run = item - row * layout.runs();
    MapRun(out + item * layout.run_length(), opcode, a + row * a_stride + layout.Start(0, run),
           layout.Repeats(0), b + row * b_stride + layout.Start(1, run), layout.Repeats(1),
           layout.run_length(), lanes);
  }
};
LODRT_NUMBER_KERNELS(Elementwise);
LODRT_KERNEL(Elementwise<uint8_t>);

}  // namespace lodrt::kernels
