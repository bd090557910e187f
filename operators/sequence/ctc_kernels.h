#pragma once

#include <cmath>
#include <cstddef>
#include <limits>

#include "operators/primitives/ids.h"

namespace lodrt::kernels {

// The alignments of one sequence for each team. A state is a place in "blank, label, blank, ...,
// blank". The lanes share the states, and meet after every frame. T: the element of the scores.
template <typename T>
struct Ctc {
  static constexpr bool kTeam = true;
  static constexpr int64_t kScratchPerState = 5 * 8;
  static constexpr double kNever = -std::numeric_limits<double>::infinity();

  T* out;  // The losses or, with `weights`, their gradient, which starts at zero.
  const T* scores;
  const int64_t* frame_offsets;
  Ids labels;
  const int64_t* label_offsets;
  int64_t classes, blank;
  bool zero_infinity;
  FaultSink bad_label, blank_label;

  // For the gradient: that of each loss, and room for every frame and state of every sequence.
  const T* weights;
  double* history;
  const int64_t* history_offsets;

  // One sequence, over the team's scratch.
  struct Lattice {
    const T* scores;
    int64_t classes, frames, size;
    int64_t* states;     // The class of each.
    int64_t* next_same;  // The next state with that class, or `size`.
    double* rows[3];

    LODRT_PORTABLE double Score(int64_t frame, int64_t s) const {
      return scores[frame * classes + states[s]];
    }

    // A blank can be left out, unless it parts two equal labels.
    LODRT_PORTABLE bool CanSkipTo(int64_t s) const {
      return s >= 2 && s < size && states[s] != states[s - 2];
    }
  };

  static LODRT_PORTABLE double LogAdd(double a, double b) {
    const double high = a < b ? b : a;
    const double low = a < b ? a : b;
    // Past this gap, the smaller term is below double precision.
    return low == kNever || high - low > 37 ? high : high + std::log1p(std::exp(low - high));
  }

  template <typename Team>
  LODRT_PORTABLE void operator()(int64_t sequence, const Team& team) const {
    const Lattice lattice = Start(sequence, team);
    double* saved = weights == nullptr ? nullptr : history + history_offsets[sequence];
    const double total = Forward(lattice, saved, team);
    if (weights == nullptr) {
      const bool zero = lattice.frames == 0 || (zero_infinity && total == kNever);
      if (team.leads()) out[sequence] = zero ? 0 : static_cast<T>(-total);
    } else if (total != kNever) {
      Backward(out + frame_offsets[sequence] * classes, lattice, saved, total, weights[sequence],
               team);
    }
  }

  template <typename Team>
  LODRT_PORTABLE Lattice Start(int64_t sequence, const Team& team) const {
    const int64_t size = 2 * (label_offsets[sequence + 1] - label_offsets[sequence]) + 1;
    auto* integers = reinterpret_cast<int64_t*>(team.scratch);
    auto* reals = reinterpret_cast<double*>(integers + 2 * size);
    team.ForEach(size, [&](int64_t s) {
      integers[s] = blank;
      if (s % 2 == 0) return;
      const int64_t label = labels[label_offsets[sequence] + s / 2];
      if (label == blank) Report(blank_label, sequence, label);
      if (CheckId(bad_label, label, classes)) integers[s] = label;
    });
    return {scores + frame_offsets[sequence] * classes,
            classes,
            frame_offsets[sequence + 1] - frame_offsets[sequence],
            size,
            integers,
            integers + size,
            {reals, reals + size, reals + 2 * size}};
  }

  // The log-probability of the labels. `saved`, if given, gets that of every frame and state.
  template <typename Team>
  LODRT_PORTABLE double Forward(const Lattice& lattice, double* saved, const Team& team) const {
    double* reach = lattice.rows[0];
    team.ForEach(lattice.size, [&](int64_t s) { reach[s] = s == 0 ? 0 : kNever; });
    team.Sync();
    for (int64_t frame = 0; frame < lattice.frames; ++frame) {
      double* next =
          saved != nullptr ? saved + frame * lattice.size : lattice.rows[(frame + 1) % 2];
      team.ForEach(lattice.size, [&](int64_t s) {
        const double moved = s == 0                 ? kNever
                             : lattice.CanSkipTo(s) ? LogAdd(reach[s - 1], reach[s - 2])
                                                    : reach[s - 1];
        next[s] = LogAdd(reach[s], moved) + lattice.Score(frame, s);
      });
      team.Sync();
      reach = next;
    }
    return lattice.size == 1 ? reach[0] : LogAdd(reach[lattice.size - 1], reach[lattice.size - 2]);
  }

  // Gives each class and frame minus `weight` times the share of the alignments that pass there.
  template <typename Team>
  LODRT_PORTABLE void Backward(T* gradient, const Lattice& lattice, const double* saved,
                               double total, double weight, const Team& team) const {
    const int64_t size = lattice.size;
    double* rest = lattice.rows[0];  // Of finishing from a state, after its frame.
    double* scored = lattice.rows[1];
    double* shares = lattice.rows[2];
    team.Sync();
    // The first state of each class adds up the others, so no two lanes write one element. The
    // later ones hold their link negated.
    team.ForEach(size, [&](int64_t s) {
      int64_t next = s + 1;
      while (next < size && lattice.states[next] != lattice.states[s]) ++next;
      int64_t earlier = s - 1;
      while (earlier >= 0 && lattice.states[earlier] != lattice.states[s]) --earlier;
      lattice.next_same[s] = earlier < 0 ? next : -next;
      rest[s] = s + 2 >= size ? 0 : kNever;
    });
    for (int64_t frame = lattice.frames - 1; frame >= 0; --frame) {
      team.ForEach(size, [&](int64_t s) {
        const double share = saved[frame * size + s] + rest[s] - total;
        shares[s] = share == kNever ? 0 : std::exp(share);
        scored[s] = rest[s] + lattice.Score(frame, s);
      });
      team.Sync();
      team.ForEach(size, [&](int64_t s) {
        const double moved = s + 1 == size              ? kNever
                             : lattice.CanSkipTo(s + 2) ? LogAdd(scored[s + 1], scored[s + 2])
                                                        : scored[s + 1];
        rest[s] = LogAdd(scored[s], moved);
        if (lattice.next_same[s] < 0) return;
        double sum = shares[s];
        for (int64_t other = lattice.next_same[s]; other < size; other = -lattice.next_same[other])
          sum += shares[other];
        gradient[frame * classes + lattice.states[s]] = static_cast<T>(-weight * sum);
      });
      team.Sync();
    }
  }
};
LODRT_FLOAT_KERNELS(Ctc);

}  // namespace lodrt::kernels
