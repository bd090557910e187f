#pragma once

#include <cstdint>

#include "operators/primitives/portable.h"

// Which inputs each output of a sliding window reads. Convolutions and pools share this, on both
// devices. A tap is one place of the window. Padding is never stored: a tap that falls on it is
// left out.
namespace lodrt::kernels {

// The quotient, rounded down or up whatever the sign of a. b is positive.
LODRT_PORTABLE int64_t DivideDown(int64_t a, int64_t b) {
  return b == 1 ? a : a >= 0 ? a / b : -((b - 1 - a) / b);
}
LODRT_PORTABLE int64_t DivideUp(int64_t a, int64_t b) { return -DivideDown(-a, b); }

// The taps of one output that meet an input, along one axis. The i-th of them is the tap
// first + i * Axis::tap_step, and it reads the position input + i * Axis::input_step.
struct Taps {
  int64_t first = 0;
  int64_t count = 0;
  int64_t input = 0;
};

// A window along one axis. Tap k of output t reads the input t * stride + k * dilation - before.
// Transposed, inputs and outputs swap their roles in that formula, so padding crops the output.
// The default is an axis that the window leaves alone.
struct Axis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t after = 0;
  bool transposed = false;
  bool rounds_up = false;  // Whether a last window may reach past the padding.
  int64_t tap_step = 1;
  int64_t input_step = 1;

  LODRT_PORTABLE int64_t span() const { return (size - 1) * dilation + 1; }

  // The number of outputs. Padding alone gives none.
  LODRT_PORTABLE int64_t Length(int64_t inputs) const {
    if (inputs == 0) return 0;
    int64_t outputs = 0;
    if (transposed) {
      outputs = (inputs - 1) * stride + span() - before - after;
    } else {
      outputs = DivideDown(inputs + before + after - span() + (rounds_up ? stride - 1 : 0), stride);
      if (!rounds_up || outputs * stride < inputs + before) ++outputs;
    }
    return outputs > 0 ? outputs : 0;
  }

  LODRT_PORTABLE Taps TapsOf(int64_t output, int64_t inputs) const {
    if (!transposed) {
      const int64_t start = output * stride - before;
      const int64_t first = start < 0 ? DivideUp(-start, dilation) : 0;
      const int64_t end = DivideUp(inputs - start, dilation);
      const int64_t count = (end < size ? end : size) - first;
      return count > 0 ? Taps{first, count, start + first * dilation} : Taps{};
    }
    const int64_t place = output + before;
    const int64_t least = DivideUp(place - (inputs - 1) * stride, dilation);
    const int64_t most = DivideDown(place, dilation);
    const int64_t last = most < size ? most : size - 1;
    int64_t tap = least > 0 ? least : 0;
    // With no dilation, the remainder says which tap is the first to meet an input.
    if (dilation == 1 && tap <= last) tap += (place - tap) % stride;
    for (; tap <= last; ++tap) {
      const int64_t reached = place - tap * dilation;
      if (reached % stride == 0) return {tap, (last - tap) / tap_step + 1, reached / stride};
    }
    return {};
  }
};

// A window over three axes, of which the first runs along the rows. The last axis of a row holds
// its channels, and a position is a vector of those. Positions are numbered through all rows.
struct Grid {
  // One output position.
  struct Place {
    int64_t at[3];      // Along each axis. On the first, it counts within the sequence.
    int64_t inputs[3];  // How many there are along each axis.
    int64_t first_row;  // Of the sequence's inputs.
  };

  Axis axes[3];
  int64_t in_sizes[3] = {1, 1, 1};  // The first is 1: a row.
  int64_t out_sizes[3] = {1, 1, 1};

  // The rows of each sequence. For a window within rows they are null, and a row stands alone.
  const int64_t* in_offsets = nullptr;
  const int64_t* out_offsets = nullptr;
  const int64_t* starts = nullptr;  // The number of each sequence's first output, if not 0.
  int64_t sequences = 0;

  LODRT_PORTABLE int64_t in_positions() const { return in_sizes[1] * in_sizes[2]; }
  LODRT_PORTABLE int64_t out_positions() const { return out_sizes[1] * out_sizes[2]; }
  LODRT_PORTABLE int64_t taps() const { return axes[0].size * axes[1].size * axes[2].size; }

  LODRT_PORTABLE int64_t SequenceOf(int64_t out_row) const {
    int64_t low = 0;
    for (int64_t high = sequences; high - low > 1;) {
      const int64_t middle = (low + high) / 2;
      (out_offsets[middle] <= out_row ? low : high) = middle;
    }
    return low;
  }

  LODRT_PORTABLE Place PlaceOf(int64_t position) const {
    const int64_t line = DivideDown(position, out_sizes[2]);
    const int64_t row = DivideDown(line, out_sizes[1]);
    Place place = {{0, line - row * out_sizes[1], position - line * out_sizes[2]},
                   {1, in_sizes[1], in_sizes[2]},
                   row};
    if (out_offsets == nullptr) return place;
    const int64_t sequence = SequenceOf(row);
    place.at[0] = row - out_offsets[sequence] + (starts != nullptr ? starts[sequence] : 0);
    place.first_row = in_offsets[sequence];
    place.inputs[0] = in_offsets[sequence + 1] - place.first_row;
    return place;
  }

  // Calls visit(tap, input position) for the taps that meet an input, in order, until it returns
  // false. Taps are numbered through the whole window.
  template <typename Visit>
  LODRT_PORTABLE void ForTaps(const Place& place, const Visit& visit) const {
    const Taps a = axes[0].TapsOf(place.at[0], place.inputs[0]);
    const Taps b = axes[1].TapsOf(place.at[1], place.inputs[1]);
    const Taps c = axes[2].TapsOf(place.at[2], place.inputs[2]);
    for (int64_t i = 0; i < a.count; ++i) {
      const int64_t row = place.first_row + a.input + i * axes[0].input_step;
      for (int64_t j = 0; j < b.count; ++j) {
        const int64_t line = row * in_sizes[1] + b.input + j * axes[1].input_step;
        const int64_t taps_before =
            ((a.first + i * axes[0].tap_step) * axes[1].size + b.first + j * axes[1].tap_step) *
            axes[2].size;
        for (int64_t k = 0; k < c.count; ++k) {
          if (!visit(taps_before + c.first + k * axes[2].tap_step,
                     line * in_sizes[2] + c.input + k * axes[2].input_step))
            return;
        }
      }
    }
  }
};

// The channels of a convolution. Each of `groups` maps its own `inputs` to its own `outputs`.
struct Channels {
  int64_t groups, inputs, outputs;

  LODRT_PORTABLE int64_t all_inputs() const { return groups * inputs; }
  LODRT_PORTABLE int64_t all_outputs() const { return groups * outputs; }
  bool is_depthwise() const { return groups > 1 && inputs == 1 && outputs == 1; }
  bool is_narrow() const { return outputs <= 4 && inputs >= 8 * outputs; }
};

}  // namespace lodrt::kernels
