#include "operators/products/mirrored_filters.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>
#include <vector>

#include "memory/pool.h"

namespace lodrt {
namespace {

constexpr int64_t kAtOnce = 24;  // Patches, so that their folded forms stay in a cache.

// Where each of them starts, if they are `stride` apart.
std::array<int64_t, kAtOnce> Starts(int64_t stride) {
  std::array<int64_t, kAtOnce> starts;
  for (int64_t i = 0; i < kAtOnce; ++i) starts[i] = i * stride;
  return starts;
}

// A patch that lacks some taps is copied to `spare`, with zeros for those.
const float* WholePatch(const Patches& patches, const float* patch, std::span<float> spare) {
  const std::span taps(patches.taps, patches.num_taps);
  if (taps.size() == 1 && taps[0].length == std::ssize(spare)) return patch + taps[0].input;
  std::ranges::fill(spare, 0.0F);
  patches.Gather(spare.data(), patch);
  return spare.data();
}

// For `count` filters of so many terms, in lines that are `stride` apart. 0 if they are no twins.
float TwinSign(const float* weights, int64_t terms, int64_t count, int64_t stride) {
  const auto are_twins = [&](float sign) {
    for (int64_t term = 0; term < terms; ++term, sign = -sign) {
      const float* const line = weights + term * stride;
      for (int64_t i = 0; i < count; ++i) {
        if (line[count - 1 - i] != sign * line[i]) return false;
      }
    }
    return true;
  };
  if (count < 2 * kPanelWidth) return 0;
  return are_twins(1) ? 1 : are_twins(-1) ? -1 : 0;
}

}  // namespace

int64_t MirroredFilters::PackedSize(int64_t k, int64_t n) {
  return kLayoutFloats + (NumPanels(n) + 1) * PanelStride(k / 2 + 1);
}

MirroredFilters::Layout MirroredFilters::Find(const float* weights, int64_t k, int64_t n) {
  for (const int64_t unpaired : {0, 1}) {
    // The first filter from `column` on that does not mirror with this sign.
    const auto end_of_part = [&](int64_t column, bool negated) {
      for (; column < n; ++column) {
        for (int64_t i = unpaired, j = k - 1; i < j; ++i, --j) {
          const float weight = weights[i * n + column];
          if (weights[j * n + column] != (negated ? -weight : weight)) return column;
        }
      }
      return n;
    };
    for (const bool negated : {false, true}) {
      int64_t split = end_of_part(0, negated);
      // Zeros mirror with either sign, and the first sine of a Fourier transform has only those.
      if (split > n / 2 && end_of_part(n / 2, !negated) == n) split = n / 2;
      if (end_of_part(split, !negated) < n) continue;
      // An infinite weight would meet the zeros that stand for padding.
      if (!std::all_of(weights, weights + k * n, [](float w) { return std::isfinite(w); }))
        return {};
      return {k, unpaired, {Part{0, split, 0, negated, 0}, Part{split, n - split, 0, !negated, 0}}};
    }
  }
  return {};
}

void MirroredFilters::Pack(const ProductKernels& kernels, float* packed, const float* weights,
                           const float* bias, int64_t k, int64_t n) {
  Layout layout = Find(weights, k, n);
  const int64_t terms = layout.terms();
  float* next = packed + kLayoutFloats;
  for (Part& part : layout.parts) {
    const float* const own = weights + part.first;
    part.packed_at = next - packed;
    part.twin_sign = TwinSign(own, terms, part.count, n);
    if (part.twin_sign == 0) {
      next = PackFilters(kernels, next, own, bias + part.first, terms, part.count, n);
      continue;
    }
    // The lines of the even terms, then those of the odd ones, and then a bias of zeros.
    const int64_t half = part.half();
    std::vector<float> sorted((terms + 1) * half);
    for (int64_t term = 0; term < terms; ++term)
      std::copy_n(own + term * n, half,
                  &sorted[(term / 2 + term % 2 * layout.even_terms()) * half]);
    next = PackFilters(kernels, next, sorted.data(), &sorted[terms * half], terms, half, half);
    std::copy_n(bias + part.first, part.count, next);
    next += RoundUp(part.count, kPanelWidth);
  }
  std::memcpy(packed, &layout, sizeof(layout));
}

MirroredFilters::MirroredFilters(const float* packed) : layout_(), packed_(packed) {
  std::memcpy(&layout_, packed, sizeof(layout_));
}

void MirroredFilters::Convolve(const ConvolutionKernels& kernels, const Patches& patches,
                               float* out, const float* x) const {
  const auto& [k, unpaired, parts] = layout_;
  const int64_t terms = layout_.terms();
  const int64_t most = std::min(kAtOnce, patches.count);
  // One spare patch. Then, for each patch, its sums, its differences, and room for ConvolveTwins.
  const int64_t floats = k + most * (3 * terms + 2 * std::max(parts[0].half(), parts[1].half()));
  const std::span spare(reinterpret_cast<float*>(ThreadScratch(floats * int64_t{sizeof(float)})),
                        k);
  float* const sums = spare.data() + k;
  float* const differences = sums + most * terms;
  const std::array rows = Starts(terms);
  const TapRun all{0, 0, terms};

  for (int64_t first = 0; first < patches.count; first += most) {
    const Patches folded{rows.data(), patches.outputs + first,
                         std::min(most, patches.count - first), &all, 1};
    for (int64_t i = 0; i < folded.count; ++i) {
      const float* const patch = WholePatch(patches, x + patches.inputs[first + i], spare);
      // Only the first and the last term can be in no pair. If they are in one, it overwrites them.
      for (const int64_t term : {int64_t{0}, terms - 1})
        sums[rows[i] + term] = differences[rows[i] + term] = patch[term];
      kernels.fold(sums + rows[i] + unpaired, differences + rows[i] + unpaired, patch + unpaired,
                   k - unpaired);
    }
    for (const Part& part : parts) {
      const float* const in = part.subtracts ? differences : sums;
      if (part.twin_sign != 0) {
        ConvolveTwins(kernels, part, folded, out + part.first, in, differences + most * terms);
      } else if (part.count > 0) {
        kernels.convolve(folded, out + part.first, in, packed_ + part.packed_at, terms, part.count);
      }
    }
  }
}

void MirroredFilters::ConvolveTwins(const ConvolutionKernels& kernels, const Part& part,
                                    const Patches& folded, float* out, const float* x,
                                    float* scratch) const {
  const int64_t terms = layout_.terms();
  const int64_t even = layout_.even_terms();
  const int64_t half = part.half();
  const float* const panels = packed_ + part.packed_at;
  float* const half_sums = scratch + folded.count * terms;
  const std::array rows = Starts(2 * half);
  for (const int64_t at : std::span(folded.inputs, folded.count))
    kernels.deinterleave(scratch + at, x + at, terms);
  for (const TapRun run : {TapRun{0, 0, even}, TapRun{even, even, terms - even}}) {
    kernels.convolve({folded.inputs, rows.data(), folded.count, &run, 1},
                     half_sums + (run.input > 0 ? half : 0), scratch, panels, terms, half);
  }
  for (int64_t i = 0; i < folded.count; ++i) {
    kernels.unfold(out + folded.outputs[i], half_sums + rows[i], half_sums + rows[i] + half,
                   panels + NumPanels(half) * PanelStride(terms), part.twin_sign, part.count);
  }
}

}  // namespace lodrt
