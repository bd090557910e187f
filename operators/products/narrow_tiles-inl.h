// The loops of a narrow product, around a Unit that supplies the one dot-product instruction.
//
// This file has no include guard and no includes. It is included once for each instruction set,
// within a namespace, after narrow_units.h. It uses the compiler's own vectors, as Highway 1.0 has
// no dot products.

template <typename Vector>
[[gnu::always_inline]] inline Vector Load(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof(Vector));
  return vector;
}

// Rounds a row of x to the unit's codes, padded with zeros to whole words.
template <typename Unit>
[[gnu::always_inline]] inline RoundedRow RoundRow(typename Unit::Code* __restrict codes,
                                                  const float* __restrict x, int64_t k,
                                                  int64_t padded) {
  int32_t largest = 0;
  for (int64_t i = 0; i < k; ++i) largest = std::max(largest, MagnitudeBits(x[i]));
  const float scale = Unit::kPrecision == Precision::kInt8 ? Int8Scale(largest) : 1;
  const float inverse = 1 / scale;
  for (int64_t i = 0; i < k; ++i) codes[i] = Unit::Encode(x[i] * inverse);
  for (int64_t i = k; i < padded; ++i) codes[i] = Unit::Encode(0);
  RoundedRow row{largest == 0 ? 0 : scale, 0};
  if constexpr (ArrangesCodes<Unit>) row.first_sum = Unit::Arrange(codes, padded);
  return row;
}

// The tile of kVectors vectors that starts at the first column of a panel.
template <typename Unit, int kRows, int kVectors>
[[gnu::always_inline]] inline void MultiplyTile(const NarrowStrip& s, int64_t panel) {
  using Ints = typename Unit::Ints;
  using Floats = typename Unit::Floats;
  using Sum = typename Unit::Sum;
  const float* const first = s.packed + panel * s.panel_stride;
  const float* const scales = first + s.panel_stride - 2 * kPanelWidth;
  int64_t offsets[kVectors];  // Of each vector, from a line of the first panel.
#pragma GCC unroll 16
  for (int v = 0; v < kVectors; ++v) {
    offsets[v] = v * Unit::kLanes / kPanelWidth * s.panel_stride + v * Unit::kLanes % kPanelWidth;
  }

  // Where the codes of x have an offset, the sums start by taking away all that it will add.
  Sum sums[kRows][kVectors];
#pragma GCC unroll 16
  for (int v = 0; v < kVectors; ++v) {
    Sum start = {};
    if constexpr (Unit::kOffset != 0) {
      if (s.lines > 0) start = Load<Ints>(scales + kPanelWidth + offsets[v]) * -Unit::kOffset;
    }
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      sums[r][v] = start;
      if constexpr (ArrangesCodes<Unit>) sums[r][v] += s.rows[r].first_sum;
    }
  }

  const auto* x = static_cast<const typename Unit::Code*>(s.x);
  const float* const end = first + s.lines * kPanelWidth;
  for (const float* line = first; line != end; line += kPanelWidth) {
    Ints weights[kVectors];
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) weights[v] = Load<Ints>(line + offsets[v]);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      const auto terms = Unit::Broadcast(x + r * s.x_stride);
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) sums[r][v] = Unit::Dot(sums[r][v], terms, weights[v]);
    }
    x += TermsPerWord(Unit::kPrecision);
  }

#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      const int64_t column = panel * kPanelWidth + v * Unit::kLanes;
      Floats result = __builtin_convertvector(sums[r][v], Floats) *
                      Load<Floats>(scales + offsets[v]) * s.rows[r].scale;
      if (s.start != nullptr) result += Load<Floats>(s.start + r * s.start_stride + column);
      std::memcpy(s.out + r * s.out_stride + column, &result, sizeof(Floats));
    }
  }
}

// A tile of few rows is made wide, so that it still has enough independent sums.
template <typename Unit, int kRows, int kPanels = PanelsOfTile<Unit>(kRows)>
[[gnu::noinline]] void MultiplyPanels(const NarrowStrip& strip, int64_t panel, int64_t end) {
  const NarrowStrip s = strip;  // A copy, which the stores cannot alias.
  for (; panel + kPanels <= end; panel += kPanels)
    MultiplyTile<Unit, kRows, kPanels * kPanelWidth / Unit::kLanes>(s, panel);
  if constexpr (kPanels > 1) {
    if (panel < end) MultiplyPanels<Unit, kRows, 1>(strip, panel, end);
  }
}

template <typename Unit, int kRows = Unit::kRows>
void MultiplyRows(const NarrowStrip& strip, int64_t rows, int64_t panels) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return MultiplyRows<Unit, kRows - 1>(strip, rows, panels);
  }
  MultiplyPanels<Unit, kRows>(strip, 0, panels);
}

template <typename Unit>
void RoundRows(void* codes, RoundedRow* rows, const float* x, int64_t m, int64_t k,
               int64_t stride) {
  for (int64_t r = 0; r < m; ++r)
    rows[r] =
        RoundRow<Unit>(static_cast<typename Unit::Code*>(codes) + r * stride, x + r * k, k, stride);
}

template <typename Unit>
void Multiply(const PackedProduct& product) {
  MultiplyInBlocks(product, {Unit::kPrecision, sizeof(typename Unit::Code), Unit::kRows,
                             RoundRows<Unit>, MultiplyRows<Unit>});
}
