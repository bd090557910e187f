#pragma once

#include <cstdint>

#include "framework/tensor/lod.h"

namespace lodrt {

struct CtcHypothesis {
  Indices labels;
  double score;  // The logarithm of the summed probability of the alignments that the beam kept.
};

struct CtcSearchOptions {
  int64_t classes, blank, beam_size, n_best;
};

// The likeliest labels of one sequence, best first, by prefix beam search (Hannun and others,
// 2014). `scores` has the log-probabilities of `frames` rows. T is float or double.
template <typename T>
CappedVector<CtcHypothesis> SearchCtcPrefixes(const T* scores, int64_t frames,
                                              const CtcSearchOptions& options);

}  // namespace lodrt
