#pragma once

#include <cmath>
#include <cstddef>
#include <limits>

#include "operators/primitives/ids.h"

// Each team takes one sequence. Its lanes share the tags, and a lane has the same tags in every
// loop over them. All sums are doubles. T: the element of the scores.
namespace lodrt::kernels {

// The scores of a batch of chains.
template <typename T>
struct CrfScores {
  static constexpr double kNever = -std::numeric_limits<double>::infinity();

  const T* emissions;
  const int64_t* offsets;
  const T* transition;
  int64_t tags;

  LODRT_PORTABLE double Emit(int64_t row, int64_t tag) const { return emissions[row * tags + tag]; }
  LODRT_PORTABLE double Start(int64_t tag) const { return transition[tag]; }
  LODRT_PORTABLE double End(int64_t tag) const { return transition[tags + tag]; }
  LODRT_PORTABLE double Move(int64_t from, int64_t to) const {
    return transition[(2 + from) * tags + to];
  }

  // The largest term(tag), or 0 if none is above -infinity. So it is safe to subtract.
  template <typename Term>
  LODRT_PORTABLE double Peak(const Term& term) const {
    double peak = kNever;
    for (int64_t tag = 0; tag < tags; ++tag) peak = term(tag) > peak ? term(tag) : peak;
    return peak == kNever ? 0 : peak;
  }

  template <typename Term>
  LODRT_PORTABLE double LogSumExp(const Term& term) const {
    const double peak = Peak(term);
    double sum = 0;
    for (int64_t tag = 0; tag < tags; ++tag) sum += std::exp(term(tag) - peak);
    return peak + std::log(sum);
  }

  // The lowest tag with the largest term(tag).
  template <typename Term>
  LODRT_PORTABLE int64_t Best(const Term& term) const {
    int64_t best = 0;
    double peak = kNever;
    for (int64_t tag = 0; tag < tags; ++tag) {
      if (const double value = term(tag); value > peak) {
        best = tag;
        peak = value;
      }
    }
    return best;
  }
};

// exp(Move(from, to) - peaks[to]) for all pairs, so that a step needs only a product with them.
struct CrfFactors {
  double* peaks;
  double* by_source;  // [from][to]
  double* by_target;  // [to][from]
};

template <typename T>
struct CrfFactorize {
  CrfFactors out;
  CrfScores<T> scores;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t to, const Lanes& lanes) const {
    const double peak = scores.Peak([&](int64_t from) { return scores.Move(from, to); });
    lanes.ForEach(scores.tags, [&](int64_t from) {
      const double factor = std::exp(scores.Move(from, to) - peak);
      out.by_source[from * scores.tags + to] = factor;
      out.by_target[to * scores.tags + from] = factor;
      if (from == 0) out.peaks[to] = peak;
    });
  }
};
LODRT_FLOAT_KERNELS(CrfFactorize);

// The forward algorithm and, with `weights`, its reverse sweep. Scores stay logarithms between the
// steps, so a path that falls far behind can still win later.
template <typename T>
struct Crf {
  static constexpr bool kTeam = true;
  static constexpr double kNever = CrfScores<T>::kNever;

  // Terms that underflowed cannot matter to a sum above this. A smaller sum is redone in
  // logarithms.
  static constexpr double kSafeSum = 1e-250;

  // What one step knows of each tag.
  struct Step {
    static constexpr int64_t kArrays = 3;

    double* inflow;  // The product of the previous step's `odds` and the factors.
    double* score;   // The log of the summed paths that end in it, less the step's largest.
    double* odds;    // exp(score).

    LODRT_PORTABLE Step(double* steps, int64_t index, int64_t tags)
        : inflow(steps + index * kArrays * tags), score(inflow + tags), odds(score + tags) {}
  };

  static int64_t ScratchBytes(int64_t tags, bool gradient) {
    return (gradient ? 3 + tags : 1 + 2 * Step::kArrays) * tags * int64_t{sizeof(double)};
  }

  CrfScores<T> scores;
  CrfFactors factors;
  Ids labels;
  FaultSink bad_label;
  T* losses;

  // For the gradient: that of each loss, and room for a Step in every row. Both results start at
  // zero, and that of the transition has a row for each sequence.
  const T* weights;
  double* history;
  T* emission_gradient;
  T* transition_gradient;

  template <typename Team>
  LODRT_PORTABLE void operator()(int64_t sequence, const Team& team) const {
    const int64_t first = scores.offsets[sequence];
    const int64_t end = scores.offsets[sequence + 1];
    const double loss = first == end ? 0 : Forward(first, end, team);
    if (weights == nullptr) {
      if (team.leads()) losses[sequence] = static_cast<T>(loss);
    } else if (first != end && loss != -kNever) {
      Backward(sequence, team);
    }
  }

  LODRT_PORTABLE int64_t Label(int64_t row) const {
    return CheckId(bad_label, labels[row], scores.tags) ? labels[row] : 0;
  }

  LODRT_PORTABLE double LogInflow(const Step& before, int64_t to) const {
    return scores.LogSumExp(
        [&](int64_t from) { return before.score[from] + scores.Move(from, to); });
  }

  LODRT_PORTABLE double LogOutflow(const Step& last) const {
    return scores.LogSumExp([&](int64_t tag) { return last.score[tag] + scores.End(tag); });
  }

  // Every lane returns the loss.
  template <typename Team>
  LODRT_PORTABLE double Forward(int64_t first, int64_t end, const Team& team) const {
    const int64_t tags = scores.tags;
    auto* const raw = reinterpret_cast<double*>(team.scratch);
    const auto step_at = [&](int64_t row) {
      return history != nullptr ? Step(history, row, tags) : Step(raw + tags, row % 2, tags);
    };
    double lead = 0;  // Of the step's best tag over the labelled path. So no large sums cancel.
    for (int64_t row = first; row < end; ++row) {
      const Step step = step_at(row);
      if (row == first) {
        team.ForEach(tags, [&](int64_t to) { raw[to] = scores.Start(to) + scores.Emit(row, to); });
      } else {
        const Step before = step_at(row - 1);
        Flow(step.inflow, before.odds, team);
        team.ForEach(tags, [&](int64_t to) {
          const double sum = step.inflow[to];
          raw[to] = (sum > kSafeSum ? std::log(sum) + factors.peaks[to] : LogInflow(before, to)) +
                    scores.Emit(row, to);
        });
      }
      team.Sync();
      const double peak = scores.Peak([&](int64_t tag) { return raw[tag]; });
      team.ForEach(tags, [&](int64_t tag) {
        step.score[tag] = raw[tag] - peak;
        step.odds[tag] = std::exp(step.score[tag]);
      });
      team.Sync();
      const int64_t label = Label(row);
      const double moved = row == first ? scores.Start(label) : scores.Move(Label(row - 1), label);
      lead += peak - (moved + scores.Emit(row, label));
    }
    lead -= scores.End(Label(end - 1));
    // Where the labels are forbidden, all other paths may be too.
    const double loss = lead == -kNever ? lead : lead + LogOutflow(step_at(end - 1));
    return loss < 0 ? 0 : loss;
  }

  template <typename Team>
  LODRT_PORTABLE void Flow(double* inflow, const double* odds, const Team& team) const {
    const int64_t tags = scores.tags;
    team.ForEach(tags, [&](int64_t to) { inflow[to] = 0; });
    for (int64_t from = 0; from < tags; ++from) {
      const double* const factor = factors.by_source + from * tags;
      const double amount = odds[from];
      team.ForEach(tags, [&](int64_t to) { inflow[to] += amount * factor[to]; });
    }
  }

  // The gradient on a score is the share of all paths that use it, less 1 if the labels do. Each
  // step hands its tags' shares back in proportion to what flowed in, so none can overflow.
  template <typename Team>
  LODRT_PORTABLE void Backward(int64_t sequence, const Team& team) const {
    const int64_t tags = scores.tags;
    const int64_t first = scores.offsets[sequence];
    const int64_t last = scores.offsets[sequence + 1] - 1;
    const double weight = weights[sequence];
    T* const transition = transition_gradient + sequence * (tags + 2) * tags;
    auto* const shares = reinterpret_cast<double*>(team.scratch);
    const auto shares_at = [&](int64_t row) { return shares + row % 2 * tags; };
    const auto gradient = [&](int64_t row, int64_t tag) {
      return static_cast<T>(weight * (shares_at(row)[tag] - (tag == Label(row) ? 1 : 0)));
    };
    double* const log_inflow = shares + 2 * tags;
    double* const moves = shares + 3 * tags;  // [to][from]

    const Step ending(history, last, tags);
    const double total = LogOutflow(ending);
    team.ForEach(tags, [&](int64_t tag) {
      shares_at(last)[tag] = std::exp(ending.score[tag] + scores.End(tag) - total);
      transition[tags + tag] = gradient(last, tag);
      for (int64_t to = 0; to < tags; ++to) moves[to * tags + tag] = 0;
    });
    for (int64_t row = last; row > first; --row) {
      const Step step(history, row, tags);
      const Step before(history, row - 1, tags);
      const double* const share = shares_at(row);
      double* const earlier = shares_at(row - 1);
      team.ForEach(tags, [&](int64_t tag) {
        emission_gradient[row * tags + tag] = gradient(row, tag);
        if (share[tag] != 0 && !(step.inflow[tag] > kSafeSum))
          log_inflow[tag] = LogInflow(before, tag);
        earlier[tag] = 0;
        if (tag == Label(row - 1)) moves[Label(row) * tags + tag] -= 1;
      });
      team.Sync();
      for (int64_t to = 0; to < tags; ++to) {
        double* const into = moves + to * tags;
        const auto hand_back = [&](int64_t from, double amount) {
          into[from] += amount;
          earlier[from] += amount;
        };
        if (step.inflow[to] > kSafeSum) {
          const double scale = share[to] / step.inflow[to];
          const double* const factor = factors.by_target + to * tags;
          team.ForEach(tags, [&](int64_t from) {
            hand_back(from, scale * before.odds[from] * factor[from]);
          });
        } else if (share[to] != 0) {
          team.ForEach(tags, [&](int64_t from) {
            const double part = before.score[from] + scores.Move(from, to) - log_inflow[to];
            hand_back(from, share[to] * std::exp(part));
          });
        }
      }
      team.Sync();
    }
    team.ForEach(tags, [&](int64_t tag) {
      transition[tag] = emission_gradient[first * tags + tag] = gradient(first, tag);
      for (int64_t to = 0; to < tags; ++to)
        transition[(2 + tag) * tags + to] = static_cast<T>(weight * moves[to * tags + tag]);
    });
  }
};
LODRT_FLOAT_KERNELS(Crf);

// It keeps scores and no back pointers: the steps are then plain maxima, which vectorize, and only
// the pointers along the best path are ever found.
template <typename T>
struct Viterbi {
  static constexpr bool kTeam = true;

  int64_t* out;
  CrfScores<T> scores;
  double* history;  // For every row and tag, the best path that ends there.

  template <typename Team>
  LODRT_PORTABLE void operator()(int64_t sequence, const Team& team) const {
    const int64_t tags = scores.tags;
    const int64_t first = scores.offsets[sequence];
    const int64_t end = scores.offsets[sequence + 1];
    for (int64_t row = first; row < end; ++row) {
      double* const best = history + row * tags;
      team.ForEach(tags, [&](int64_t to) {
        best[to] = row == first ? scores.Start(to) : CrfScores<T>::kNever;
      });
      for (int64_t from = 0; row > first && from < tags; ++from) {
        const double before = best[from - tags];
        team.ForEach(tags, [&](int64_t to) {
          const double moved = before + scores.Move(from, to);
          best[to] = moved > best[to] ? moved : best[to];
        });
      }
      team.ForEach(tags, [&](int64_t to) { best[to] += scores.Emit(row, to); });
      team.Sync();
    }
    if (!team.leads()) return;
    for (int64_t row = end - 1; row >= first; --row) {
      out[row] = scores.Best([&](int64_t tag) {
        return history[row * tags + tag] +
               (row == end - 1 ? scores.End(tag) : scores.Move(tag, out[row + 1]));
      });
    }
  }
};
LODRT_FLOAT_KERNELS(Viterbi);

}  // namespace lodrt::kernels
