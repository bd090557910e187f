// The cells of lodrt_cells.py as plain C loops over one sequence, for inference.
//
// They are written as anyone would for one model: sizes are constants, and each state is laid out
// so that the innermost loop is long and needs no sum across a vector. Every function takes its
// arrays in the order in which cell_data.py lists them.

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace {

using Input = const float* __restrict;
using Output = float* __restrict;

constexpr int kHeads = 4;

float Sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
float Tanh(float x) { return 2 * Sigmoid(2 * x) - 1; }

template <int kWidth>
void Lstm(int64_t steps, Output y, Input x, Input w_input, Input w_hidden, Input bias) {
  constexpr int kGates = 4 * kWidth;
  float h[kWidth] = {};
  float c[kWidth] = {};
  for (int64_t t = 0; t < steps; ++t) {
    float gates[kGates];
    for (int j = 0; j < kGates; ++j) gates[j] = bias[j] + x[t] * w_input[j];
    for (int i = 0; i < kWidth; ++i) {
      for (int j = 0; j < kGates; ++j) gates[j] += h[i] * w_hidden[i * kGates + j];
    }
    for (int j = 0; j < kWidth; ++j) {
      c[j] = Sigmoid(gates[kWidth + j]) * c[j] + Sigmoid(gates[j]) * Tanh(gates[2 * kWidth + j]);
      h[j] = Sigmoid(gates[3 * kWidth + j]) * Tanh(c[j]);
      y[t * kWidth + j] = h[j];
    }
  }
}

}  // namespace

extern "C" {

void Mamba(int64_t steps, Output y, Input x, Input delta, Input b, Input c, Input a, Input skip) {
  constexpr int kChannels = 512;
  constexpr int kStates = 16;
  float rates[kStates][kChannels];
  for (int d = 0; d < kChannels; ++d) {
    for (int n = 0; n < kStates; ++n) rates[n][d] = a[d * kStates + n];
  }
  float h[kStates][kChannels] = {};
  for (int64_t t = 0; t < steps; ++t) {
    const int64_t row = t * kChannels;
    for (int d = 0; d < kChannels; ++d) y[row + d] = skip[d] * x[row + d];
    for (int n = 0; n < kStates; ++n) {
      for (int d = 0; d < kChannels; ++d) {
        h[n][d] = std::exp(delta[row + d] * rates[n][d]) * h[n][d] +
                  delta[row + d] * x[row + d] * b[t * kStates + n];
        y[row + d] += h[n][d] * c[t * kStates + n];
      }
    }
  }
}

void GatedDelta(int64_t steps, Output y, Input q, Input k, Input v, Input alpha, Input beta) {
  constexpr int kSize = 64;
  for (int head = 0; head < kHeads; ++head) {
    float s[kSize][kSize] = {};  // By key, then by value.
    for (int64_t t = 0; t < steps; ++t) {
      const int64_t gate = t * kHeads + head;
      const int64_t row = gate * kSize;
      float change[kSize] = {};
      for (int i = 0; i < kSize; ++i) {
        for (int j = 0; j < kSize; ++j) change[j] += k[row + i] * s[i][j];
      }
      for (int j = 0; j < kSize; ++j) {
        change[j] = beta[gate] * (v[row + j] - alpha[gate] * change[j]);
      }
      float out[kSize] = {};
      for (int i = 0; i < kSize; ++i) {
        for (int j = 0; j < kSize; ++j) {
          s[i][j] = alpha[gate] * s[i][j] + k[row + i] * change[j];
          out[j] += q[row + i] * s[i][j];
        }
      }
      std::copy_n(out, kSize, y + row);
    }
  }
}

void Mlstm(int64_t steps, Output y, Input q, Input k, Input v, Input log_input, Input log_forget) {
  constexpr int kKeys = 48;
  constexpr int kValues = 96;
  for (int head = 0; head < kHeads; ++head) {
    float c[kKeys][kValues] = {};
    float n[kKeys] = {};
    float m = 0;
    for (int64_t t = 0; t < steps; ++t) {
      const int64_t gate = t * kHeads + head;
      const float last = m;
      m = std::max(log_forget[gate] + last, log_input[gate]);
      const float input = std::exp(log_input[gate] - m);
      const float forget = std::exp(log_forget[gate] + last - m);
      float total = 0;
      for (int i = 0; i < kKeys; ++i) {
        n[i] = forget * n[i] + input * k[gate * kKeys + i];
        total += n[i] * q[gate * kKeys + i];
      }
      float out[kValues] = {};
      for (int i = 0; i < kKeys; ++i) {
        for (int j = 0; j < kValues; ++j) {
          c[i][j] = forget * c[i][j] + input * k[gate * kKeys + i] * v[gate * kValues + j];
          out[j] += q[gate * kKeys + i] * c[i][j];
        }
      }
      const float divisor = std::max(std::abs(total), std::exp(-m));
      for (int j = 0; j < kValues; ++j) y[gate * kValues + j] = out[j] / divisor;
    }
  }
}

void Rwkv7(int64_t steps, Output y, Input r, Input w, Input k, Input v, Input kappa, Input a) {
  constexpr int kSize = 64;
  for (int head = 0; head < kHeads; ++head) {
    float s[kSize][kSize] = {};  // By key, then by value.
    for (int64_t t = 0; t < steps; ++t) {
      const int64_t row = (t * kHeads + head) * kSize;
      float removed[kSize] = {};
      for (int i = 0; i < kSize; ++i) {
        for (int j = 0; j < kSize; ++j) removed[j] += kappa[row + i] * s[i][j];
      }
      float out[kSize] = {};
      for (int i = 0; i < kSize; ++i) {
        const float rate = a[row + i] * kappa[row + i];
        for (int j = 0; j < kSize; ++j) {
          s[i][j] = w[row + i] * s[i][j] - rate * removed[j] + k[row + i] * v[row + j];
          out[j] += r[row + i] * s[i][j];
        }
      }
      std::copy_n(out, kSize, y + row);
    }
  }
}

void Lstm8(int64_t steps, Output y, Input x, Input w_input, Input w_hidden, Input bias) {
  Lstm<8>(steps, y, x, w_input, w_hidden, bias);
}

void Lstm32(int64_t steps, Output y, Input x, Input w_input, Input w_hidden, Input bias) {
  Lstm<32>(steps, y, x, w_input, w_hidden, bias);
}

}  // extern "C"
