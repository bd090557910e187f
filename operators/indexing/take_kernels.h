#pragma once

#include "operators/primitives/ids.h"

namespace lodrt::kernels {

// Ties a row of shape [outer, count, inner] to one of [outer, size, inner], by a position along
// the middle axis for each element of the first. An item is one of `outer` in one row.
struct Positions {
  Ids ids;
  int64_t row_stride, outer_stride;
  bool each_inner;  // Otherwise one position serves all of `inner`.
  int64_t outer, count, size, inner;
  FaultSink faults;

  LODRT_PORTABLE int64_t FirstId(int64_t item) const {
    return item / outer * row_stride + item % outer * outer_stride;
  }

  // The position that an id gives, or -1 after a fault.
  LODRT_PORTABLE int64_t Checked(int64_t id) const {
    const int64_t position = ids[id];
    return CheckId(faults, position, size) ? position : -1;
  }

  // Where element (j, i) lies in the item's [size, inner], or -1 after a fault.
  LODRT_PORTABLE int64_t Find(int64_t item, int64_t j, int64_t i) const {
    const int64_t position = Checked(FirstId(item) + (each_inner ? j * inner + i : j));
    return position < 0 ? -1 : position * inner + i;
  }
};

// T: the element.
template <typename T>
struct TakeAlongAxis {
  T* out;
  const T* in;
  int64_t in_stride;
  Positions at;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t item, const Lanes& lanes) const {
    const T* source = in + item / at.outer * in_stride + item % at.outer * at.size * at.inner;
    T* target = out + item * at.count * at.inner;
    const auto take = [&](int64_t element, int64_t from) {
      target[element] = from < 0 ? T{0} : source[from];
    };
    // Along a row's last axis, a division for each element would take longer than the look-up.
    if (at.inner == 1) {
      const int64_t first = at.FirstId(item);
      return lanes.ForEach(at.count, [&](int64_t j) { take(j, at.Checked(first + j)); });
    }
    lanes.ForEach(at.count * at.inner, [&](int64_t element) {
      take(element, at.Find(item, element / at.inner, element % at.inner));
    });
  }
};
LODRT_NUMBER_KERNELS(TakeAlongAxis);
LODRT_KERNEL(TakeAlongAxis<uint8_t>);

// One lane adds all the terms that can meet, in order, so it needs no atomics. T: the element.
template <typename T>
struct AddAlongAxis {
  static constexpr bool kTeam = true;

  T* out;
  const T* in;
  int64_t in_stride;
  Positions at;

  template <typename Team>
  LODRT_PORTABLE void operator()(int64_t item, const Team& team) const {
    const T* source = in + item / at.outer * in_stride + item % at.outer * at.count * at.inner;
    T* target = out + item * at.size * at.inner;
    team.ForEach(at.size * at.inner, [&](int64_t element) { target[element] = 0; });
    team.Sync();
    team.ForEach(at.inner, [&](int64_t i) {
      for (int64_t j = 0; j < at.count; ++j) {
        const int64_t to = at.Find(item, j, i);
        if (to >= 0) target[to] += source[j * at.inner + i];
      }
    });
  }
};
LODRT_FLOAT_KERNELS(AddAlongAxis);

}  // namespace lodrt::kernels
