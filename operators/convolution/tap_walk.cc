#include "operators/convolution/tap_walk.h"

#include <algorithm>

namespace lodrt {

using kernels::Axis;
using kernels::Grid;

TapWalk::TapWalk(const Convolution& conv) : channels_(conv.channels) {
  const Grid& grid = conv.grid();
  for (int i = 1; i < 3; ++i) {
    AddRuns(in_row_[i - 1], grid.axes[i], grid.in_sizes[i], 0, grid.out_sizes[i]);
    Sort(in_row_[i - 1]);
  }
}

// The outputs whose whole window lies on the inputs make one run or, if transposed, one for each
// phase of the stride. Each of the others is a run of its own.
void TapWalk::AddRuns(Runs& runs, const Axis& axis, int64_t inputs, int64_t begin, int64_t end) {
  const int64_t period = axis.transposed ? axis.stride : 1;
  const int64_t first_whole =
      axis.transposed ? axis.span() - 1 - axis.before : kernels::DivideUp(axis.before, axis.stride);
  const int64_t last_whole =
      axis.transposed ? (inputs - 1) * axis.stride - axis.before
                      : kernels::DivideDown(inputs + axis.before - axis.span(), axis.stride);
  const int64_t low = std::clamp(first_whole, begin, end);
  const int64_t high = std::clamp(last_whole + 1, low, end);
  const auto add = [&](int64_t output, int64_t count) {
    runs.push_back({axis.TapsOf(output, inputs), output, count, period, axis.stride / period});
  };
  for (int64_t output = begin; output < low; ++output) add(output, 1);
  for (int64_t output = low; output < std::min(high, low + period); ++output)
    add(output, kernels::DivideUp(high - output, period));
  for (int64_t output = high; output < end; ++output) add(output, 1);
}

void TapWalk::Sort(Runs& runs) {
  std::ranges::sort(runs, {}, [](const Run& run) {
    return std::tuple(run.taps.first, run.taps.count, run.output);
  });
}

void TapWalk::ForKinds(const Runs& runs, const auto& visit) {
  for (auto first = runs.begin(); first != runs.end();) {
    const auto last = std::find_if(first, runs.end(), [&](const Run& run) {
      return run.taps.first != first->taps.first || run.taps.count != first->taps.count;
    });
    visit(Kind(first, last));
    first = last;
  }
}

void TapWalk::FindRows(Runs& runs, const Grid& grid, int64_t begin, int64_t end) {
  runs.clear();
  if (grid.out_offsets == nullptr) return runs.push_back({{0, 1, begin}, 0, end - begin, 1, 1});
  for (int64_t i = grid.SequenceOf(begin); i < grid.sequences && grid.out_offsets[i] < end; ++i) {
    // Where output 0 of the sequence is, or would be.
    const int64_t origin = grid.out_offsets[i] - (grid.starts != nullptr ? grid.starts[i] : 0);
    const size_t known = runs.size();
    AddRuns(runs, grid.axes[0], grid.in_offsets[i + 1] - grid.in_offsets[i],
            std::max(begin, grid.out_offsets[i]) - origin,
            std::min(end, grid.out_offsets[i + 1]) - origin);
    for (Run& run : std::span(runs).subspan(known)) {
      run.taps.input += grid.in_offsets[i];
      run.output += origin - begin;
    }
  }
  Sort(runs);
}

// Taps that follow each other both in the input and in the weights become one run.
void TapWalk::ListTaps(std::vector<TapRun>& taps, const Grid& grid, Kind a, Kind b, Kind c) const {
  const auto& [rows, lines, columns] = grid.axes;
  const bool dense = channels_.groups == 1;
  const int64_t at_once = dense && columns.input_step == 1 ? c[0].taps.count : 1;
  taps.clear();
  for (int64_t i = 0; i < a[0].taps.count; ++i) {
    for (int64_t j = 0; j < b[0].taps.count; ++j) {
      const int64_t line = i * rows.input_step * grid.in_sizes[1] + j * lines.input_step;
      const int64_t tap_line =
          (a[0].taps.first + i * rows.tap_step) * lines.size + b[0].taps.first + j * lines.tap_step;
      for (int64_t k = 0; k < c[0].taps.count; k += at_once) {
        const int64_t position = line * grid.in_sizes[2] + k * columns.input_step;
        const int64_t tap = tap_line * columns.size + c[0].taps.first + k * columns.tap_step;
        const TapRun next{position * channels_.all_inputs(), tap * channels_.inputs,
                          at_once * channels_.inputs};
        if (dense && !taps.empty() && taps.back().input + taps.back().length == next.input &&
            taps.back().weight + taps.back().length == next.weight) {
          taps.back().length += next.length;
        } else {
          taps.push_back(next);
        }
      }
    }
  }
}

void TapWalk::Walk(const Grid& grid, int64_t begin, int64_t end,
                   const std::function<void(const Patches&)>& visit) const {
  // They only grow, so a loop stops allocating after its first step.
  thread_local Runs rows;
  thread_local std::vector<TapRun> taps;
  int64_t inputs[kMaxPatches];
  int64_t outputs[kMaxPatches];
  int64_t count = 0;
  const auto flush = [&] {
    if (count > 0) visit({inputs, outputs, count, taps.data(), std::ssize(taps)});
    count = 0;
  };
  const auto each = [](Kind kind, const auto& body) {
    for (const Run& run : kind) {
      for (int64_t i = 0; i < run.count; ++i)
        body(run.taps.input + i * run.input_step, run.output + i * run.output_step);
    }
  };
  const auto list = [&](Kind a, Kind b, Kind c) {
    ListTaps(taps, grid, a, b, c);
    each(a, [&](int64_t in_row, int64_t out_row) {
      each(b, [&](int64_t in_line, int64_t out_line) {
        const int64_t in = (in_row * grid.in_sizes[1] + in_line) * grid.in_sizes[2];
        const int64_t out = (out_row * grid.out_sizes[1] + out_line) * grid.out_sizes[2];
        each(c, [&](int64_t in_column, int64_t out_column) {
          inputs[count] = (in + in_column) * channels_.all_inputs();
          outputs[count] = (out + out_column) * channels_.all_outputs();
          if (++count == kMaxPatches) flush();
        });
      });
    });
    flush();
  };

  if (begin == end) return;
  FindRows(rows, grid, begin, end);
  ForKinds(rows, [&](Kind a) {
    ForKinds(in_row_[0], [&](Kind b) { ForKinds(in_row_[1], [&](Kind c) { list(a, b, c); }); });
  });
}

}  // namespace lodrt
