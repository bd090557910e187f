#pragma once

#include "operators/convolution/sliding.h"

namespace lodrt {

// A convolution from rows of one shape to rows of another, by the attributes of its operator.
struct Convolution : Sliding {
  Convolution(const Attrs& attrs, const Shape& in, const Shape& out);

  // Roughly the multiply-adds of one row of the result.
  int64_t row_cost() const;

  kernels::Channels channels;
};

// Whether `op` is a conv, a sequence_conv or a sequence_conv_like. The inputs of each are x, the
// weights, the bias, and then those that say which rows the result has.
bool IsConvolution(const Op& op);
bool HasConvolutions(const Program& program);

// The grid of such an operator along sequences. `rows` are those last inputs.
SequenceGrid GridOf(const KernelArgs& args, const Sliding& sliding, std::span<const Var> rows);

// The gradient on input 0 of g's operator, which is the x of `conv`, if that has these weights and
// this gradient on its result.
Var GradientOnInput(const GradContext& g, const Convolution& conv, Var weights, Var gradient);

// Starts an operator with the attributes of a convolution.
DefineOp DefineConvolution(const std::string& type, bool along_sequences);

}  // namespace lodrt
