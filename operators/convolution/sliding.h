#pragma once

#include <optional>
#include <string>

#include "framework/ir/op_registry.h"
#include "framework/ir/time_dependence.h"
#include "operators/convolution/grid.h"
#include "operators/primitives/move.h"

// What convolutions and pools share on the host: their attributes, shapes and lengths.
//
// `sizes`, `strides` and `dilations` have a number for each axis of the window, and `padding` has
// two: before and after. Those axes are the ones just before the row's last. If the operator has a
// `level`, the window's first axis runs along the rows under each sequence of that level.
namespace lodrt {

class Sliding {
 public:
  // For an input with that row shape. Throws unless the attributes fit it.
  Sliding(const Attrs& attrs, const Shape& row);

  // It has no sequences yet.
  const kernels::Grid& grid() const { return grid_; }

  // A window within rows leaves their further axes alone, so a row is this many rows of the grid.
  int64_t images() const { return images_; }

  bool is_along_sequences() const { return level_.has_value(); }
  int level() const { return *level_; }

  // Whether every sequence gives as many rows as it has. The result then keeps the finer levels.
  bool keeps_lengths() const;

  VarType Result(const VarType& x, int64_t channels) const;

  // For an operator along sequences that has these attributes, and takes bounds.
  static TimeDependence AlongTime(const Program& program, const Op& op);

 private:
  kernels::Grid grid_;
  int64_t images_ = 1;
  std::optional<int> level_;
  Shape positions_;  // The row shape of the result, without its channels.
};

// The grid that leads from the outputs of `grid` back to its inputs.
kernels::Grid Reversed(kernels::Grid grid);

// The grid of one run along sequences, with the offsets that it points to.
class SequenceGrid {
 public:
  // The rows that the window gives on x. `bounds` are none, or a start and a stop for each
  // sequence, to which its result is cut.
  SequenceGrid(const KernelArgs& args, const Sliding& sliding, const LoDTensor& x,
               std::span<const Var> bounds = {});

  // With the rows and the LoD of `result`.
  SequenceGrid(const KernelArgs& args, const Sliding& sliding, const LoDTensor& x,
               const LoDTensor& result);

  // Its offsets are where the run's kernels can read them.
  const kernels::Grid& grid() const { return grid_; }
  int64_t rows() const { return out_offsets_.back(); }
  const LoD& lod() const { return lod_; }

 private:
  void Upload(const Device& device);

  kernels::Grid grid_;
  LoD lod_;
  Offsets in_offsets_, out_offsets_;
  std::vector<int64_t> starts_;
  std::vector<DeviceIndex> on_device_;
};

// Starts an operator with the attributes above.
DefineOp DefineSliding(const std::string& type, bool along_sequences);

// Resolves the operator's `level`, if it has one, and checks the other attributes against input 0.
Sliding InferSliding(InferContext& ctx);

// The inputs from `first` on, if there are any, are bounds: a start and a stop for each sequence.
// The result then has only those rows, which is how a stream skips the ones that it has given.
void CheckBounds(const InferContext& ctx, size_t first);
void RefuseGradientWithBounds(const Op& op, size_t first);

}  // namespace lodrt
