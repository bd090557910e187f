#pragma once

#include <cstddef>
#include <cstdint>

#include "operators/primitives/portable.h"

// Kernels move a tile from memory to registers, compute on it, and move it back. Only the movers
// touch memory, and only they know about boundaries: `count` is how many of the tile's elements
// exist. A read leaves the others as they were, and computations cover the whole tile, so fill a
// tile with a harmless value first. The output comes first, and is always `out`.
namespace lodrt::tile {

// T: the element. N: how many of them one lane holds. The alignment allows 16-byte loads.
template <typename T, int N>
struct alignas(sizeof(T) * N % 16 == 0 ? 16 : alignof(T)) Tile {
  T at[N];
};

// Whether the tile at `in` is whole, and aligned for vector loads. A slice that starts at a LoD
// offset often is not, so this is decided from the pointer. T, N: as in Tile.
template <typename T, int N>
LODRT_PORTABLE bool FitsVectors(const T* in, int count) {
  return count == N && reinterpret_cast<uintptr_t>(in) % alignof(Tile<T, N>) == 0;
}

// Sets every element to `in`. T, N: as in Tile.
template <typename T, int N>
LODRT_PORTABLE void Init(Tile<T, N>& out, T in) {
  for (int i = 0; i < N; ++i) out.at[i] = in;
}

// Reads `count` neighbouring elements. T, N: as in Tile.
template <typename T, int N>
LODRT_PORTABLE void Read(Tile<T, N>& out, const T* in, int count) {
  if (FitsVectors<T, N>(in, count)) {
    out = *reinterpret_cast<const Tile<T, N>*>(in);
    return;
  }
  // A fixed trip count keeps the tile in registers.
  for (int i = 0; i < N; ++i) {
    if (i < count) out.at[i] = in[i];
  }
}

// Reads elements from `first` on of a run, which with `repeats` is the one element at `in`, over
// and over. T, N: as in Tile.
template <typename T, int N>
LODRT_PORTABLE void ReadBroadcast(Tile<T, N>& out, const T* in, bool repeats, int64_t first,
                                  int count) {
  if (repeats) {
    Init(out, *in);
  } else {
    Read(out, in + first, count);
  }
}

// Gathers the terms of a reduction from any layout: element i becomes in(first + i).
// T, N: as in Tile. Source: maps a position to a T, by finding it and perhaps transforming it.
template <typename T, int N, typename Source>
LODRT_PORTABLE void ReadReduce(Tile<T, N>& out, const Source& in, int64_t first, int count) {
  if (count == N) {
    for (int i = 0; i < N; ++i) out.at[i] = in(first + i);
    return;
  }
  for (int i = 0; i < N; ++i) {
    if (i < count) out.at[i] = in(first + i);
  }
}

// Writes `count` neighbouring elements. T, N: as in Tile.
template <typename T, int N>
LODRT_PORTABLE void Write(T* out, const Tile<T, N>& in, int count) {
  if (FitsVectors<T, N>(out, count)) {
    *reinterpret_cast<Tile<T, N>*>(out) = in;
    return;
  }
  for (int i = 0; i < N; ++i) {
    if (i < count) out[i] = in.at[i];
  }
}

// out[i] = function(in[i]...), for any number of inputs, of which `out` may be one.
// Out, In: the element types. N: as in Tile. Function: takes one element of each input.
template <typename Out, int N, typename Function, typename... In>
LODRT_PORTABLE void Apply(Tile<Out, N>& out, const Function& function, const Tile<In, N>&... in) {
  for (int i = 0; i < N; ++i) out.at[i] = function(in.at[i]...);
}

// Folds the tile into `out`, which the caller has started.
// T, N: as in Tile. Op: an operator of reduce_ops.h.
template <typename T, int N, typename Op>
LODRT_PORTABLE void ReduceLocal(T& out, const Tile<T, N>& in, Op op) {
  for (int i = 0; i < N; ++i) out = op(out, in.at[i]);
}

// Folds the `in` of all lanes into the `out` of the lane that leads. The whole team must call it.
// T: the value. Op: an operator of reduce_ops.h. Team: as in portable.h.
template <typename T, typename Op, typename Team>
LODRT_PORTABLE void ReduceBlock(T& out, T in, Op op, const Team& team) {
  out = team.Combine(in, op);
}

// Folds in(0) to in(size - 1), shared among the team, into the `out` of the lane that leads.
// T, Op, Team: as in ReduceBlock. Source: as in ReadReduce.
template <typename T, typename Source, typename Op, typename Team>
LODRT_PORTABLE void Reduce(T& out, const Source& in, int64_t size, Op op, const Team& team) {
  T own = Op::template Identity<T>();
  team.ForTiles(size, [&](int64_t first, int count) {
    Tile<T, Team::kTile> terms;
    Init(terms, Op::template Identity<T>());
    ReadReduce(terms, in, first, count);
    ReduceLocal(own, terms, op);
  });
  ReduceBlock(out, own, op, team);
}

}  // namespace lodrt::tile
