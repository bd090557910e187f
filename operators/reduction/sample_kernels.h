#pragma once

#include <cmath>
#include <cstring>

#include "framework/tensor/philox.h"
#include "operators/primitives/ids.h"
#include "operators/primitives/reduce_ops.h"

namespace lodrt::kernels {

// Draws one class from each list of logits, with a team for each list.
//
// A class gets a whole-number weight, and a rank that is lower for a likelier class. Top-k, top-p
// and the draw then ask one question: how far along some order does a sum reach a goal? Bisection
// answers it with no sort. Sums of whole numbers are exact, so any number of lanes finds the same
// class. T: the element.
template <typename T>
struct Sample {
  static constexpr bool kTeam = true;
  static constexpr bool kVectorizes = true;

  // The weight of the likeliest class. Ranks and sums fit an int64 with up to kMaxClasses.
  static constexpr double kFullWeight = 0x1p38;
  static constexpr int64_t kMaxClasses = int64_t{1} << 24;

  int64_t* out;
  const T* logits;
  Ids seeds, positions;
  int64_t logits_stride, seed_stride, position_stride;
  int64_t lists, classes, position_size;  // In a row.
  int id_bits;                            // That a class's id needs.
  double temperature, top_p;
  int64_t top_k;
  FaultSink faults;

  LODRT_PORTABLE int64_t scratch_bytes() const { return (2 * classes + 1) * 8; }

  template <typename Team>
  LODRT_PORTABLE void operator()(int64_t item, const Team& team) const {
    const int64_t row = item / lists;
    const T* list = logits + row * logits_stride + item % lists * classes;
    const double highest = Reduced<double>(
        team, [&](int64_t i) { return double{list[i]}; }, reduce::maximum());
    if (!(highest > reduce::maximum::Identity<double>())) {
      if (team.leads()) {
        Report(faults, scalar_math::IsNan(highest) ? 1 : 0, 0);
        out[item] = 0;
      }
      return;
    }

    int64_t* weights = reinterpret_cast<int64_t*>(team.scratch) + 1;
    int64_t* ranks = weights + classes;
    team.ForEach(classes, [&](int64_t i) {
      const double gap = list[i] == highest ? 0 : highest - list[i];  // Both may be infinite.
      weights[i] = static_cast<int64_t>(std::exp(-gap / temperature) * kFullWeight);
      ranks[i] = Descending(static_cast<float>(list[i])) << id_bits | i;
    });
    team.Sync();

    const auto weight = [&](int64_t i) { return weights[i]; };
    const auto total = [&] { return Reduced<int64_t>(team, weight, reduce::plus()); };
    const auto keep_likeliest = [&](const auto& measure, int64_t goal) {
      const auto rank = [&](int64_t i) { return ranks[i]; };
      const int64_t last = FirstToReach(team, goal, measure, rank, 32 + id_bits);
      team.ForEach(classes, [&](int64_t i) { weights[i] = ranks[i] <= last ? weights[i] : 0; });
      team.Sync();
    };
    if (top_k < classes) keep_likeliest([](int64_t) { return int64_t{1}; }, top_k);
    if (top_p < 1) keep_likeliest(weight, ShareOf(total(), top_p));

    const auto id = [](int64_t i) { return i; };
    const int64_t goal = ShareOf(total(), Uniform(row, item % lists));
    const int64_t drawn = FirstToReach(team, goal, weight, id, id_bits);
    if (team.leads()) out[item] = drawn;
  }

  // A key of 32 bits that is the lower, the larger `x` is.
  static LODRT_PORTABLE int64_t Descending(float x) {
    uint32_t bits = 0;
    if (x != 0) std::memcpy(&bits, &x, sizeof(bits));
    return x < 0 ? bits : 0x7FFFFFFFU - bits;
  }

  // Rounded up, and from 1 to `total`.
  static LODRT_PORTABLE int64_t ShareOf(int64_t total, double share) {
    const auto part = static_cast<int64_t>(std::ceil(static_cast<double>(total) * share));
    return scalar_math::Minimum(scalar_math::Maximum(part, int64_t{1}), total);
  }

  // From 0 to 1. Saved models pin this function.
  LODRT_PORTABLE double Uniform(int64_t row, int64_t list) const {
    auto key = static_cast<uint64_t>(seeds[row * seed_stride]);
    for (int64_t i = 0; i < position_size; ++i)
      key = DeriveKey(key, positions[row * position_stride + i]);
    return static_cast<double>(DeriveKey(key, list, 1) >> 11U) * 0x1p-53;
  }

  // The least key, of so many bits, up to which the measures of the classes add up to `goal`.
  template <typename Team, typename Measure, typename Key>
  LODRT_PORTABLE int64_t FirstToReach(const Team& team, int64_t goal, const Measure& measure,
                                      const Key& key, int bits) const {
    int64_t found = 0;
    for (int bit = bits - 1; bit >= 0; --bit) {
      const int64_t tried = found | int64_t{1} << bit;
      const auto below = [&](int64_t i) { return measure(i) & -int64_t{key(i) < tried}; };
      if (Reduced<int64_t>(team, below, reduce::plus()) < goal) found = tried;
    }
    return found;
  }

  // A reduction over the classes, which every lane gets.
  template <typename Value, typename Team, typename Term, typename Op>
  LODRT_PORTABLE Value Reduced(const Team& team, const Term& term, Op op) const {
    auto value = Op::template Identity<Value>();
    team.ForEach(classes, [&](int64_t i) { value = op(value, term(i)); });
    value = team.Combine(value, op);
    if (team.leads()) std::memcpy(team.scratch, &value, sizeof(value));
    team.Sync();
    std::memcpy(&value, team.scratch, sizeof(value));
    team.Sync();
    return value;
  }
};
LODRT_FLOAT_KERNELS(Sample);

}  // namespace lodrt::kernels
