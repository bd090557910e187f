#pragma once

#include <cstddef>

#include "operators/primitives/ids.h"
#include "operators/structured/wide_probability.h"

namespace lodrt::kernels {

// The alignments of one sequence for each team. A state is a place in "blank, label, blank, ...,
// blank". The lanes share the states, and meet after every frame. T: the element of the scores.
template <typename T>
struct Ctc {
  using Probability = WideProbability;
  static constexpr bool kTeam = true;
  static constexpr bool kVectorizes = true;
  static constexpr int64_t kScratchPerState = 3 * 8 + 2 * sizeof(Probability);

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
  Probability* history;
  const int64_t* history_offsets;

  // One sequence, over the team's scratch.
  struct Lattice {
    const T* scores;
    int64_t classes, frames, size;
    int64_t* states;     // The class of each.
    int64_t* next_same;  // The next state with that class, or `size`.
    double* shares;
    Probability* rows[2];

    LODRT_PORTABLE Probability Score(int64_t frame, int64_t s) const {
      return Probability::FromLog(scores[frame * classes + states[s]]);
    }

    // A blank can be left out, unless it parts two equal labels.
    LODRT_PORTABLE bool CanSkipTo(int64_t s) const {
      return s >= 2 && s < size && states[s] != states[s - 2];
    }
  };

  template <typename Team>
  LODRT_PORTABLE void operator()(int64_t sequence, const Team& team) const {
    const Lattice lattice = Start(sequence, team);
    Probability* saved = weights == nullptr ? nullptr : history + history_offsets[sequence];
    const Probability total = Forward(lattice, saved, team);
    if (weights == nullptr) {
      const bool zero = zero_infinity && total.IsZero();
      if (team.leads()) out[sequence] = zero ? 0 : static_cast<T>(-total.Log());
    } else if (!total.IsZero()) {
      Backward(out + frame_offsets[sequence] * classes, lattice, saved, total, weights[sequence],
               team);
    }
  }

  template <typename Team>
  LODRT_PORTABLE Lattice Start(int64_t sequence, const Team& team) const {
    const int64_t size = 2 * (label_offsets[sequence + 1] - label_offsets[sequence]) + 1;
    auto* integers = reinterpret_cast<int64_t*>(team.scratch);
    auto* shares = reinterpret_cast<double*>(integers + 2 * size);
    auto* rows = reinterpret_cast<Probability*>(shares + size);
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
            shares,
            {rows, rows + size}};
  }

  // The probability of the labels. `saved`, if given, gets that of every frame and state.
  template <typename Team>
  LODRT_PORTABLE Probability Forward(const Lattice& lattice, Probability* saved,
                                     const Team& team) const {
    Probability* reach = lattice.rows[0];
    team.ForEach(lattice.size,
                 [&](int64_t s) { reach[s] = s == 0 ? Probability::One() : Probability::Zero(); });
    team.Sync();
    for (int64_t frame = 0; frame < lattice.frames; ++frame) {
      Probability* next =
          saved != nullptr ? saved + frame * lattice.size : lattice.rows[(frame + 1) % 2];
      const Probability of_blank = lattice.Score(frame, 0);
      team.ForEach(lattice.size, [&](int64_t s) {
        Probability sum = reach[s];
        if (s > 0) sum = sum + reach[s - 1];
        if (lattice.CanSkipTo(s)) sum = sum + reach[s - 2];
        next[s] = sum * (s % 2 == 0 ? of_blank : lattice.Score(frame, s));
      });
      team.Sync();
      reach = next;
    }
    return lattice.size == 1 ? reach[0] : reach[lattice.size - 1] + reach[lattice.size - 2];
  }

  // Gives each class and frame minus `weight` times the share of the alignments that pass there.
  template <typename Team>
  LODRT_PORTABLE void Backward(T* gradient, const Lattice& lattice, const Probability* saved,
                               Probability total, double weight, const Team& team) const {
    const int64_t size = lattice.size;
    Probability* rest = lattice.rows[0];  // Of finishing from a state, after its frame.
    Probability* scored = lattice.rows[1];
    double* shares = lattice.shares;
    team.Sync();
    // The first state of each class adds up the others, so no two lanes write one element. The
    // later ones hold their link negated.
    team.ForEach(size, [&](int64_t s) {
      int64_t next = s + 1;
      while (next < size && lattice.states[next] != lattice.states[s]) ++next;
      int64_t earlier = s - 1;
      while (earlier >= 0 && lattice.states[earlier] != lattice.states[s]) --earlier;
      lattice.next_same[s] = earlier < 0 ? next : -next;
      rest[s] = s + 2 >= size ? Probability::One() : Probability::Zero();
    });
    for (int64_t frame = lattice.frames - 1; frame >= 0; --frame) {
      const Probability of_blank = lattice.Score(frame, 0);
      team.ForEach(size, [&](int64_t s) {
        shares[s] = (saved[frame * size + s] * rest[s]).Over(total);
        scored[s] = rest[s] * (s % 2 == 0 ? of_blank : lattice.Score(frame, s));
      });
      team.Sync();
      team.ForEach(size, [&](int64_t s) {
        Probability onward = scored[s];
        if (s + 1 < size) onward = onward + scored[s + 1];
        if (lattice.CanSkipTo(s + 2)) onward = onward + scored[s + 2];
        rest[s] = onward;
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
