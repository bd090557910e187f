#pragma once

#include <cmath>

#include "operators/primitives/tile.h"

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

  // Where a row starts in the parameter.
  LODRT_PORTABLE int64_t Target(int64_t row) const { return ids == nullptr ? 0 : ids[row] * width; }
};

// T: the element.
template <typename T>
struct Sgd {
  T* parameter;
  GradientRows<T> gradient;
  const double* rate;
  const double* scale;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t row, const Lanes& lanes) const {
    if (!gradient.IsDue()) return;
    const auto factor = static_cast<T>(*rate * *scale);
    T* target = parameter + gradient.Target(row);
    lanes.ForTiles(gradient.width, [&](int64_t first, int count) {
      tile::Tile<T, Lanes::kTile> weights = {};
      tile::Tile<T, Lanes::kTile> slopes = {};
      tile::Read(weights, target + first, count);
      tile::Read(slopes, gradient.values + row * gradient.width + first, count);
      tile::Apply(
          weights, [=](T w, T g) { return w - factor * g; }, weights, slopes);
      tile::Write(target + first, weights, count);
    });
  }
};
LODRT_FLOAT_KERNELS(Sgd);

// T: the element.
template <typename T>
struct Momentum {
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
    const auto push = [keep = momentum, factor = static_cast<T>(*scale)](T v, T g) {
      return keep * v + factor * g;
    };
    const auto descend = [size = static_cast<T>(*rate)](T w, T v) { return w - size * v; };
    lanes.ForTiles(gradient.width, [&](int64_t first, int count) {
      const int64_t at = gradient.Target(row) + first;
      tile::Tile<T, Lanes::kTile> slopes = {};
      auto speeds = slopes;
      auto weights = slopes;
      tile::Read(slopes, gradient.values + row * gradient.width + first, count);
      tile::Read(speeds, velocity + at, count);
      tile::Read(weights, parameter + at, count);
      tile::Apply(speeds, push, speeds, slopes);
      tile::Write(velocity + at, speeds, count);
      if (nesterov) tile::Apply(speeds, push, speeds, slopes);
      tile::Apply(weights, descend, weights, speeds);
      tile::Write(parameter + at, weights, count);
    });
  }
};
LODRT_FLOAT_KERNELS(Momentum);

// T: the element.
template <typename T>
struct Adagrad {
  T* parameter;
  T* squares;
  GradientRows<T> gradient;
  const double* rate;
  const double* scale;
  double epsilon;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t row, const Lanes& lanes) const {
    if (!gradient.IsDue()) return;
    const auto clip = [factor = static_cast<T>(*scale)](T g) { return factor * g; };
    const auto add_square = [](T total, T g) { return total + g * g; };
    const auto descend = [size = static_cast<T>(*rate), floor = static_cast<T>(epsilon)](T w, T g,
                                                                                         T total) {
      return w - size * g / (std::sqrt(total) + floor);
    };
    lanes.ForTiles(gradient.width, [&](int64_t first, int count) {
      const int64_t at = gradient.Target(row) + first;
      tile::Tile<T, Lanes::kTile> slopes = {};
      auto totals = slopes;
      auto weights = slopes;
      tile::Read(slopes, gradient.values + row * gradient.width + first, count);
      tile::Read(totals, squares + at, count);
      tile::Read(weights, parameter + at, count);
      tile::Apply(slopes, clip, slopes);
      tile::Apply(totals, add_square, totals, slopes);
      tile::Apply(weights, descend, weights, slopes, totals);
      tile::Write(squares + at, totals, count);
      tile::Write(parameter + at, weights, count);
    });
  }
};
LODRT_FLOAT_KERNELS(Adagrad);

// T: the element.
template <typename T>
struct Adam {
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
    const auto blend = [](double beta) {
      return [keep = static_cast<T>(beta), take = static_cast<T>(1 - beta)](T old, T in) {
        return keep * old + take * in;
      };
    };
    lanes.ForTiles(gradient.width, [&](int64_t first, int count) {
      const int64_t at = gradient.Target(row) + first;
      tile::Tile<T, Lanes::kTile> slopes = {};
      auto means = slopes;
      auto squares = slopes;
      auto weights = slopes;
      tile::Read(slopes, gradient.values + row * gradient.width + first, count);
      tile::Read(means, moment1 + at, count);
      tile::Read(squares, moment2 + at, count);
      tile::Read(weights, parameter + at, count);
      tile::Apply(
          slopes, [=](T g) { return factor * g; }, slopes);
      tile::Apply(means, blend(beta1), means, slopes);
      tile::Apply(
          slopes, [](T g) { return g * g; }, slopes);
      tile::Apply(squares, blend(beta2), squares, slopes);
      tile::Apply(
          weights,
          [=](T w, T m, T v) { return kept * w - size * m / (std::sqrt(v * unbias) + floor); },
          weights, means, squares);
      tile::Write(moment1 + at, means, count);
      tile::Write(moment2 + at, squares, count);
      tile::Write(parameter + at, weights, count);
    });
  }
};
LODRT_FLOAT_KERNELS(Adam);

}  // namespace lodrt::kernels
