#pragma once

#include <cmath>

#include "operators/primitives/portable.h"

// The rate, the scale and the step are read from device memory, so the host never waits for them.
namespace lodrt::kernels {

// A dense gradient as one row, or a sparse one with the parameter's row for each. T: the element.
template <typename T>
struct GradientRows {
  const T* values;
  const int64_t* ids;
  int64_t rows, width;
  const double* due;  // If it is given and 0, the gradient is still being accumulated.

  LODRT_PORTABLE bool IsDue() const { return due == nullptr || *due != 0; }

  // Calls body(at, g) for each element g of a row, where `at` is its place in the parameter.
  template <typename Lanes, typename Body>
  LODRT_PORTABLE void ForEach(int64_t row, const Lanes& lanes, const Body& body) const {
    const int64_t target = ids == nullptr ? 0 : ids[row] * width;
    lanes.ForEach(width, [&](int64_t i) { body(target + i, values[row * width + i]); });
  }
};

// T: the element.
template <typename T>
struct Sgd {
  static constexpr bool kVectorizes = true;

  T* parameter;
  GradientRows<T> gradient;
  const double* rate;
  const double* scale;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t row, const Lanes& lanes) const {
    if (!gradient.IsDue()) return;
    const auto factor = static_cast<T>(*rate * *scale);
    gradient.ForEach(row, lanes, [&](int64_t at, T g) { parameter[at] -= factor * g; });
  }
};
LODRT_FLOAT_KERNELS(Sgd);

// T: the element.
template <typename T>
struct Momentum {
  static constexpr bool kVectorizes = true;

  T* parameter;
  T* velocity;
  GradientRows<T> gradient;
  const double* rate;
  const double* scale;
  T momentum;
  bool nesterov;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t row, const Lanes& lanes) const {
    if (!gradient.IsDue()) return;
    const auto factor = static_cast<T>(*scale);
    const auto size = static_cast<T>(*rate);
    const auto push = [&](int64_t at, T g) {
      return velocity[at] = momentum * velocity[at] + factor * g;
    };
    if (nesterov) {
      gradient.ForEach(row, lanes, [&](int64_t at, T g) {
        parameter[at] -= size * (momentum * push(at, g) + factor * g);
      });
    } else {
      gradient.ForEach(row, lanes, [&](int64_t at, T g) { parameter[at] -= size * push(at, g); });
    }
  }
};
LODRT_FLOAT_KERNELS(Momentum);

// T: the element.
template <typename T>
struct Adagrad {
  static constexpr bool kVectorizes = true;

  T* parameter;
  T* squares;
  GradientRows<T> gradient;
  const double* rate;
  const double* scale;
  double epsilon;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t row, const Lanes& lanes) const {
    if (!gradient.IsDue()) return;
    const auto factor = static_cast<T>(*scale);
    const auto size = static_cast<T>(*rate);
    const auto floor = static_cast<T>(epsilon);
    gradient.ForEach(row, lanes, [&](int64_t at, T unscaled) {
      const T g = factor * unscaled;
      const T total = squares[at] += g * g;
      parameter[at] -= size * g / (std::sqrt(total) + floor);
    });
  }
};
LODRT_FLOAT_KERNELS(Adagrad);

// T: the element.
template <typename T>
struct Adam {
  static constexpr bool kVectorizes = true;

  T* parameter;
  T* moment1;
  T* moment2;
  GradientRows<T> gradient;
  const double* rate;
  const double* scale;
  const double* step;
  double beta1, beta2, epsilon, weight_decay;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t row, const Lanes& lanes) const {
    if (!gradient.IsDue()) return;
    const auto factor = static_cast<T>(*scale);
    const auto kept = static_cast<T>(1 - *rate * weight_decay);
    const auto size = static_cast<T>(*rate / (1 - std::pow(beta1, *step)));
    const auto unbias = static_cast<T>(1 / (1 - std::pow(beta2, *step)));
    const auto floor = static_cast<T>(epsilon);
    const auto blend = [](double beta, T old, T in) {
      return static_cast<T>(beta) * old + static_cast<T>(1 - beta) * in;
    };
    gradient.ForEach(row, lanes, [&](int64_t at, T unscaled) {
      const T g = factor * unscaled;
      const T mean = moment1[at] = blend(beta1, moment1[at], g);
      const T square = moment2[at] = blend(beta2, moment2[at], g * g);
      parameter[at] = kept * parameter[at] - size * mean / (std::sqrt(square * unbias) + floor);
    });
  }
};
LODRT_FLOAT_KERNELS(Adam);

}  // namespace lodrt::kernels
