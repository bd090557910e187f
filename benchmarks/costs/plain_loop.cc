// The recurrence h = a * h + x as a plain C loop, for lodrt's engine to be measured against.

#include <cstdint>

// A fixed width and arrays that cannot overlap let the compiler use vectors, as it would for
// anyone who wrote this loop for one model.
constexpr int kWidth = 16;

extern "C" void PlainLoop(const float* __restrict a, const float* __restrict x, int64_t steps,
                          float* __restrict outputs) {
  float h[kWidth] = {};
  for (int64_t step = 0; step < steps; ++step) {
    for (int i = 0; i < kWidth; ++i) {
      h[i] = a[i] * h[i] + x[step * kWidth + i];
      outputs[step * kWidth + i] = h[i];
    }
  }
}
