#pragma once

#include <cmath>

#include "operators/primitives/portable.h"

// The kernels of sequence_norm. They see the elements of a sequence as lines of `width`, which is a
// multiple of the channels, so that even one channel fills a vector. A piece is some such lines.
namespace lodrt::kernels {

struct NormLayout {
  const int64_t* pieces;     // The first element of each, and the end of the last.
  const int64_t* sequences;  // That each piece belongs to.
  const int64_t* firsts;     // The first piece of each sequence, and the end of the last.
  int64_t width;
  int64_t groups, group_size;  // Of the channels.

  LODRT_PORTABLE int64_t GroupOf(int64_t column) const { return column / group_size % groups; }

  // Calls visit(first element, count) for each line of a piece.
  template <typename Visit>
  LODRT_PORTABLE void ForLines(int64_t piece, const Visit& visit) const {
    const int64_t end = pieces[piece + 1];
    for (int64_t at = pieces[piece]; at < end; at += width)
      visit(at, end - at < width ? end - at : width);
  }
};

// For each column of a piece, its sum and its sum of squares. Both are of the distance from the
// first element of its group, so a large mean cannot swallow the variance. T: the element.
template <typename T>
struct NormMoments {
  static constexpr bool kVectorizes = true;

  NormLayout layout;
  double* moments;  // Three lines for each piece: those two, and the element.
  const T* in;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t piece, const Lanes& lanes) const {
    double* const sums = moments + piece * 3 * layout.width;
    double* const squares = sums + layout.width;
    double* const origins = squares + layout.width;
    const T* const start = in + layout.pieces[layout.firsts[layout.sequences[piece]]];
    lanes.ForEach(layout.width, [&](int64_t i) {
      sums[i] = squares[i] = 0;
      origins[i] = start[layout.GroupOf(i) * layout.group_size];
    });
    layout.ForLines(piece, [&](int64_t at, int64_t count) {
      const auto add = [&](int64_t i) {
        const double distance = in[at + i] - origins[i];
        sums[i] += distance;
        squares[i] += distance * distance;
      };
      if (count == layout.width) return lanes.ForEach(count, add);
      // A column must stay with its lane.
      lanes.ForEach(layout.width, [&](int64_t i) { i < count ? add(i) : void(); });
    });
  }
};
LODRT_FLOAT_KERNELS(NormMoments);

// The mean and the scale of each group of a sequence. T: the element.
template <typename T>
struct NormScales {
  NormLayout layout;
  T* scales;
  T* lines;  // Two for each sequence: the mean of each column, and its scale.
  const double* moments;
  double epsilon;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t sequence, const Lanes& lanes) const {
    const int64_t first = layout.firsts[sequence];
    const int64_t end = layout.firsts[sequence + 1];
    const int64_t width = layout.width;
    lanes.ForEach(layout.groups, [&](int64_t group) {
      const auto for_columns = [&](const auto& visit) {
        for (int64_t at = group * layout.group_size; at < width;
             at += layout.groups * layout.group_size) {
          for (int64_t i = 0; i < layout.group_size; ++i) visit(at + i);
        }
      };
      scales[sequence * layout.groups + group] = 0;
      if (first == end) return;
      double sum = 0;
      double squares = 0;
      for (int64_t piece = first; piece < end; ++piece) {
        for_columns([&](int64_t i) {
          sum += moments[piece * 3 * width + i];
          squares += moments[(piece * 3 + 1) * width + i];
        });
      }
      const int64_t count = (layout.pieces[end] - layout.pieces[first]) / layout.groups;
      const double mean = sum / static_cast<double>(count);
      const double variance = squares / static_cast<double>(count) - mean * mean;
      const auto scale = static_cast<T>(1 / std::sqrt((variance < 0 ? 0 : variance) + epsilon));
      scales[sequence * layout.groups + group] = scale;
      for_columns([&](int64_t i) {
        lines[sequence * 2 * width + i] =
            static_cast<T>(mean + moments[(first * 3 + 2) * width + i]);
        lines[(sequence * 2 + 1) * width + i] = scale;
      });
    });
  }
};
LODRT_FLOAT_KERNELS(NormScales);

// An item is a piece. T: the element.
template <typename T>
struct NormApply {
  static constexpr bool kVectorizes = true;

  NormLayout layout;
  T* out;
  const T* in;
  const T* lines;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t piece, const Lanes& lanes) const {
    const T* const means = lines + layout.sequences[piece] * 2 * layout.width;
    const T* const scales = means + layout.width;
    layout.ForLines(piece, [&](int64_t at, int64_t count) {
      lanes.ForEach(count, [&](int64_t i) { out[at + i] = (in[at + i] - means[i]) * scales[i]; });
    });
  }
};
LODRT_FLOAT_KERNELS(NormApply);

}  // namespace lodrt::kernels
