#pragma once

#include "operators/convolution/grid.h"

// The plain kernels of a convolution. On the CPU, float32 has tuned ones instead.
namespace lodrt::kernels {

// An item is one output position. T: the element.
template <typename T>
struct Convolve {
  Grid grid;
  Channels channels;
  T* out;
  const T* in;
  const T* weights;
  const T* bias;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t position, const Lanes& lanes) const {
    const Grid::Place place = grid.PlaceOf(position);
    const int64_t width = channels.all_outputs();
    lanes.ForEach(width, [&](int64_t channel) {
      const T* group = in + channel / channels.outputs * channels.inputs;
      T sum = bias[channel];
      grid.ForTaps(place, [&](int64_t tap, int64_t source) {
        const T* x = group + source * channels.all_inputs();
        const T* column = weights + tap * channels.inputs * width + channel;
        for (int64_t i = 0; i < channels.inputs; ++i) sum += x[i] * column[i * width];
        return true;
      });
      out[position * width + channel] = sum;
    });
  }
};
LODRT_FLOAT_KERNELS(Convolve);

// Adds to the gradient on the weights. An item is one input channel of one tap. T: the element.
template <typename T>
struct AddWeightGradient {
  Grid grid;
  Channels channels;
  T* out;
  const T* in;
  const T* gradient;
  int64_t positions;  // Of the gradient.

  // The input position that `tap` of an output reads, or -1 for padding.
  LODRT_PORTABLE int64_t Source(int64_t position, const int64_t* tap) const {
    const Grid::Place place = grid.PlaceOf(position);
    int64_t source = place.first_row;
    for (int i = 0; i < 3; ++i) {
      const Axis& axis = grid.axes[i];
      const int64_t shift = tap[i] * axis.dilation - axis.before;
      if (axis.transposed && (place.at[i] - shift) % axis.stride != 0) return -1;
      const int64_t at =
          axis.transposed ? (place.at[i] - shift) / axis.stride : place.at[i] * axis.stride + shift;
      if (at < 0 || at >= place.inputs[i]) return -1;
      source = source * grid.in_sizes[i] + at;
    }
    return source;
  }

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t item, const Lanes& lanes) const {
    const int64_t number = item / channels.inputs;
    const int64_t tap[3] = {number / grid.axes[2].size / grid.axes[1].size,
                            number / grid.axes[2].size % grid.axes[1].size,
                            number % grid.axes[2].size};
    const int64_t width = channels.all_outputs();
    lanes.ForEach(width, [&](int64_t channel) {
      const T* x = in + channel / channels.outputs * channels.inputs + item % channels.inputs;
      double sum = 0;
      for (int64_t position = 0; position < positions; ++position) {
        const int64_t source = Source(position, tap);
        if (source >= 0)
          sum += x[source * channels.all_inputs()] * gradient[position * width + channel];
      }
      out[item * width + channel] += static_cast<T>(sum);
    });
  }
};
LODRT_FLOAT_KERNELS(AddWeightGradient);

}  // namespace lodrt::kernels
