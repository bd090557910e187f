#pragma once

#include <cmath>
#include <cstring>
#include <limits>

#include "operators/primitives/portable.h"

// Attention as in FlashAttention (Dao and others, 2022): scores are made a block at a time, used
// and dropped, and the gradient makes them again.
//
// A lane holds a tile of neighbouring rows of one head, say 16 queries, and the rows that they see
// pass by. The tile is stored transposed, as a `Line` for each element of a row. So every loop runs
// along a line, which vectorizes, and each row's sums take their terms in one order. A row that a
// neighbour in the tile sees, but this row does not, has the weight 0; so a NaN value there shows.

// A loop that is unrolled can keep its array in registers. A vectorized loop is unrolled
// afterwards.
#ifdef __CUDACC__
#define LODRT_UNROLL
#else
#define LODRT_UNROLL _Pragma("GCC unroll 4")
#endif

namespace lodrt::kernels {
namespace attention {

// The passing rows whose scores are held at once.
inline constexpr int kBlock = 32;

// One number for each row of a tile.
template <typename T, int N>
struct Line {
  T at[N];
};

// One head of some rows: element e of row r is data[r * stride + e].
template <typename T>
struct Rows {
  T* data;
  int64_t stride, size;

  LODRT_PORTABLE T* operator[](int64_t row) const { return data + row * stride; }
};

// A whole operand, as [rows, heads, size].
template <typename T>
struct Heads {
  T* data;
  int64_t heads, size;

  LODRT_PORTABLE Rows<T> From(int64_t row, int64_t head) const {
    return {data + (row * heads + head) * size, heads * size, size};
  }
};

// Some rows of one sequence, which one team holds for one head. The held row r sees the passing
// rows from r + low to r + high that are also in [begin, end). All count from the batch's start.
struct Span {
  int64_t first, count;
  int64_t low, high;
  int64_t begin, end;
};

// exp(x) for x <= 0, in arithmetic that vectorizes. It keeps NaN, and gives no denormal number.
LODRT_PORTABLE float ExpOfNegative(float x) {
  constexpr float kRounder = 0x1.8p23F + 127;  // Leaves a float's whole part + 127 in its low bits.
  const float rounded = x * 1.44269504F + kRounder;
  const float n = rounded - kRounder;
  const float r = x - n * 0.693145752F - n * 1.42860677e-6F;  // x = n ln 2 + r
  const float tail =
      (((0.00138825102F * r + 0.00836658044F) * r + 0.0416672018F) * r + 0.166665432F) * r +
      0.499999981F;
  uint32_t bits = 0;
  std::memcpy(&bits, &rounded, sizeof(bits));
  bits <<= 23U;
  float result = 0;
  std::memcpy(&result, &bits, sizeof(bits));
  result *= r * r * tail + r + 1;
  // A mask, as the compiler would turn a choice into a branch.
  std::memcpy(&bits, &result, sizeof(bits));
  bits &= static_cast<uint32_t>(x < -87) - 1;
  std::memcpy(&result, &bits, sizeof(bits));
  return result;
}

LODRT_PORTABLE double ExpOfNegative(double x) { return std::exp(x); }

// The sum over i of lines[i] * factors[r * r_step + i * i_step], for kRows values of r, whose sums
// stay in registers. Each sum, times `scale`, replaces out[r] or is added to it.
template <int kRows, bool kAdds, typename T, int N>
LODRT_PORTABLE void MultiplyStrip(Line<T, N>* out, const Line<T, N>* lines, int64_t terms,
                                  const T* factors, int64_t r_step, int64_t i_step, T scale) {
  T sums[kRows][N];
  LODRT_UNROLL
  for (int r = 0; r < kRows; ++r) {
    LODRT_UNROLL
    for (int j = 0; j < N; ++j) sums[r][j] = lines[0].at[j] * factors[r * r_step];
  }
  for (int64_t i = 1; i < terms; ++i) {
    LODRT_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const T factor = factors[r * r_step + i * i_step];
      LODRT_UNROLL
      for (int j = 0; j < N; ++j) sums[r][j] += lines[i].at[j] * factor;
    }
  }
  LODRT_UNROLL
  for (int r = 0; r < kRows; ++r) {
    LODRT_UNROLL
    for (int j = 0; j < N; ++j)
      out[r].at[j] = kAdds ? out[r].at[j] + sums[r][j] * scale : sums[r][j] * scale;
  }
}

// The same for any number of rows. There is at least one term.
template <bool kAdds, typename T, int N>
LODRT_PORTABLE void Multiply(Line<T, N>* out, int64_t rows, const Line<T, N>* lines, int64_t terms,
                             const T* factors, int64_t r_step, int64_t i_step, T scale) {
  int64_t r = 0;
  for (; r + 4 <= rows; r += 4)
    MultiplyStrip<4, kAdds>(out + r, lines, terms, factors + r * r_step, r_step, i_step, scale);
  for (; r < rows; ++r)
    MultiplyStrip<1, kAdds>(out + r, lines, terms, factors + r * r_step, r_step, i_step, scale);
}

// The rows that one lane holds, and its part of the team's scratch.
template <typename T, int N>
class HeldRows {
 public:
  using Lines = Line<T, N>*;

  // The `count` rows from `offset` into the span. Each row has `lines` numbers of scratch.
  LODRT_PORTABLE HeldRows(const Span& span, int64_t offset, int count, std::byte* scratch,
                          int64_t lines)
      : span_(span),
        first_(span.first + offset),
        count_(count),
        free_(reinterpret_cast<Lines>(scratch) + offset / N * lines) {}

  LODRT_PORTABLE int64_t first() const { return first_; }

  LODRT_PORTABLE Lines Take(int64_t lines) { return (free_ += lines) - lines; }

  LODRT_PORTABLE Lines Filled(int64_t lines, T value) {
    Lines out = Take(lines);
    for (int64_t e = 0; e < lines; ++e) {
      for (int j = 0; j < N; ++j) out[e].at[j] = value;
    }
    return out;
  }

  LODRT_PORTABLE Lines Read(const Heads<const T>& operand, int64_t head) {
    const Rows<const T> rows = operand.From(first_, head);
    Lines out = count_ == N ? Take(rows.size) : Filled(rows.size, 0);
    for (int j = 0; j < count_; ++j) {
      for (int64_t e = 0; e < rows.size; ++e) out[e].at[j] = rows[j][e];
    }
    return out;
  }

  LODRT_PORTABLE void Write(const Heads<T>& operand, int64_t head, const Line<T, N>* in) const {
    const Rows<T> rows = operand.From(first_, head);
    for (int j = 0; j < count_; ++j) {
      for (int64_t e = 0; e < rows.size; ++e) rows[j][e] = in[e].at[j];
    }
  }

  // Calls body(row, count) for each block of the passing rows that any of these sees. Blocks lie at
  // fixed places in the sequence, so that a row's result does not depend on its tile.
  template <typename Body>
  LODRT_PORTABLE void ForBlocks(const Body& body) const {
    const int64_t reach = first_ + count_ + span_.high;
    const int64_t end = reach < span_.end ? reach : span_.end;
    int64_t row = first_ + span_.low > span_.begin ? first_ + span_.low : span_.begin;
    while (row < end) {
      const int64_t room = kBlock - (row - span_.begin) % kBlock;
      const int64_t count = room < end - row ? room : end - row;
      body(row, static_cast<int>(count));
      row += count;
    }
  }

  // In the scores of a block, gives the pairs that do not see each other -infinity.
  LODRT_PORTABLE void Mask(Lines block, int64_t row, int count) const {
    for (int i = 0; i < count; ++i) {
      T* scores = block[i].at;
      const int64_t first_seeing = row + i - span_.high - first_;
      const int64_t last_seeing = row + i - span_.low - first_;
      for (int64_t j = 0; j < first_seeing; ++j) scores[j] = kUnseen;
      for (int64_t j = last_seeing + 1; j < N; ++j) scores[j] = kUnseen;
    }
  }

 private:
  static constexpr T kUnseen = -std::numeric_limits<T>::infinity();

  Span span_;
  int64_t first_;
  int count_;
  Lines free_;
};

// out[i] = `scale` times the dot product of each held row with passing row i.
template <typename T, int N>
LODRT_PORTABLE void DotProducts(Line<T, N>* out, const Line<T, N>* held,
                                const Rows<const T>& passing, int count, T scale = 1) {
  Multiply<false>(out, count, held, passing.size, passing.data, passing.stride, 1, scale);
}

// Adds `scale` times weights[i] times passing row i to each held row of `out`.
template <typename T, int N>
LODRT_PORTABLE void AddWeighted(Line<T, N>* out, const Line<T, N>* weights,
                                const Rows<const T>& passing, int count, T scale = 1) {
  Multiply<true>(out, passing.size, weights, count, passing.data, 1, passing.stride, scale);
}

// What the team of an item works on. The spans of one head follow each other, as they read the same
// rows.
struct Work {
  const Span* spans;
  int64_t count;

  LODRT_PORTABLE const Span& SpanOf(int64_t item) const { return spans[item % count]; }
  LODRT_PORTABLE int64_t HeadOf(int64_t item) const { return item / count; }
};

}  // namespace attention

// Holds queries while the keys and values pass. T: the element.
template <typename T>
struct SelfAttention {
  static constexpr bool kTeam = true;
  static constexpr bool kVectorizes = true;

  attention::Work work;
  attention::Heads<const T> queries, keys, values;
  attention::Heads<T> out, log_totals;  // The second is the logarithm of the softmax's divisor.
  T scale;

  LODRT_PORTABLE int64_t scratch_lines() const {
    return queries.size + values.size + attention::kBlock + 2;
  }

  template <typename Team>
  LODRT_PORTABLE void operator()(int64_t item, const Team& team) const {
    const attention::Span& span = work.SpanOf(item);
    team.ForTiles(span.count, [&](int64_t offset, int count) {
      Attend<Team::kTile>({span, offset, count, team.scratch, scratch_lines()}, work.HeadOf(item));
    });
    team.Sync();
  }

  // Weights are relative to the highest score so far. When that rises, the sums shrink to match.
  template <int N>
  LODRT_PORTABLE void Attend(attention::HeldRows<T, N> held, int64_t head) const {
    using Line = attention::Line<T, N>;
    const Line* own = held.Read(queries, head);
    Line* sums = held.Filled(values.size, 0);
    Line* weights = held.Take(attention::kBlock);
    Line& highest = *held.Filled(1, std::numeric_limits<T>::lowest());
    Line& total = *held.Filled(1, 0);
    held.ForBlocks([&](int64_t row, int count) {
      attention::DotProducts(weights, own, keys.From(row, head), count, scale);
      held.Mask(weights, row, count);
      Line top = highest;
      for (int i = 0; i < count; ++i) {
        for (int j = 0; j < N; ++j)
          top.at[j] = weights[i].at[j] > top.at[j] ? weights[i].at[j] : top.at[j];
      }
      Line shrink;
      for (int j = 0; j < N; ++j)
        shrink.at[j] = attention::ExpOfNegative(highest.at[j] - top.at[j]);
      highest = top;
      Line added = {};
      for (int i = 0; i < count; ++i) {
        for (int j = 0; j < N; ++j) {
          weights[i].at[j] = attention::ExpOfNegative(weights[i].at[j] - top.at[j]);
          added.at[j] += weights[i].at[j];
        }
      }
      for (int j = 0; j < N; ++j) total.at[j] = total.at[j] * shrink.at[j] + added.at[j];
      for (int64_t e = 0; e < values.size; ++e) {
        for (int j = 0; j < N; ++j) sums[e].at[j] *= shrink.at[j];
      }
      attention::AddWeighted(sums, weights, values.From(row, head), count);
    });
    const Line divisor = total;
    for (int64_t e = 0; e < values.size; ++e) {
      for (int j = 0; j < N; ++j) sums[e].at[j] /= divisor.at[j];
    }
    held.Write(out, head, sums);
    for (int j = 0; j < N; ++j) highest.at[j] += std::log(divisor.at[j]);
    held.Write(log_totals, head, &highest);
  }
};
LODRT_FLOAT_KERNELS(SelfAttention);

// A weight is exp(score - log_total), and the gradient on its score is
// weight * (out_gradient . value - mean), where `means` has each query's weighted mean of those dot
// products. One launch holds queries, and a second holds keys and values. That makes each weight
// twice, but no two lanes add to one element. T: the element.
template <typename T>
struct SelfAttentionGradient {
  static constexpr bool kTeam = true;
  static constexpr bool kVectorizes = true;

  attention::Work work;
  bool holds_queries;
  attention::Heads<const T> queries, keys, values, out_gradient, log_totals, means;
  attention::Heads<T> query_gradient, key_gradient, value_gradient;
  T scale;

  LODRT_PORTABLE int64_t scratch_lines() const {
    return 2 * (queries.size + values.size + attention::kBlock + 1);
  }

  template <typename Team>
  LODRT_PORTABLE void operator()(int64_t item, const Team& team) const {
    const attention::Span& span = work.SpanOf(item);
    team.ForTiles(span.count, [&](int64_t offset, int count) {
      Differentiate<Team::kTile>({span, offset, count, team.scratch, scratch_lines()},
                                 work.HeadOf(item));
    });
    team.Sync();
  }

  template <int N>
  LODRT_PORTABLE void Differentiate(attention::HeldRows<T, N> held, int64_t head) const {
    using Line = attention::Line<T, N>;
    // Scores come from the first pair, and the gradients on the weights from the second.
    const Line* own = held.Read(holds_queries ? queries : keys, head);
    const auto& others = holds_queries ? keys : queries;
    const Line* own_values = held.Read(holds_queries ? out_gradient : values, head);
    const auto& other_values = holds_queries ? values : out_gradient;

    Line* own_gradient = held.Filled(queries.size, 0);
    Line* own_value_gradient = holds_queries ? nullptr : held.Filled(values.size, 0);
    const Line* own_log_totals = holds_queries ? held.Read(log_totals, head) : nullptr;
    const Line* own_means = holds_queries ? held.Read(means, head) : nullptr;
    Line* weights = held.Take(attention::kBlock);
    Line* slopes = held.Take(attention::kBlock);
    held.ForBlocks([&](int64_t row, int count) {
      attention::DotProducts(weights, own, others.From(row, head), count, scale);
      held.Mask(weights, row, count);
      attention::DotProducts(slopes, own_values, other_values.From(row, head), count);
      for (int i = 0; i < count; ++i) {
        if (holds_queries) {
          Weigh<1>(weights[i], slopes[i], own_log_totals->at, own_means->at);
        } else {
          Weigh<0>(weights[i], slopes[i], log_totals.From(row + i, head).data,
                   means.From(row + i, head).data);
        }
      }
      attention::AddWeighted(own_gradient, slopes, others.From(row, head), count, scale);
      if (!holds_queries)
        attention::AddWeighted(own_value_gradient, weights, other_values.From(row, head), count);
    });
    held.Write(holds_queries ? query_gradient : key_gradient, head, own_gradient);
    if (!holds_queries) held.Write(value_gradient, head, own_value_gradient);
  }

  // Turns scores into weights, and the gradients on weights into those on scores. The numbers of
  // the line's queries are kStep apart.
  template <int kStep, int N>
  static LODRT_PORTABLE void Weigh(attention::Line<T, N>& weights, attention::Line<T, N>& slopes,
                                   const T* log_total, const T* mean) {
    T shifted[N];
    T centred[N];
    for (int j = 0; j < N; ++j) {
      shifted[j] = weights.at[j] - log_total[j * kStep];
      centred[j] = slopes.at[j] - mean[j * kStep];
    }
    for (int j = 0; j < N; ++j) shifted[j] = weights.at[j] = attention::ExpOfNegative(shifted[j]);
    for (int j = 0; j < N; ++j) slopes.at[j] = shifted[j] * centred[j];
  }
};
LODRT_FLOAT_KERNELS(SelfAttentionGradient);

}  // namespace lodrt::kernels

#undef LODRT_UNROLL
