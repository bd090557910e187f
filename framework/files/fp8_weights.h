#pragma once

#include <map>
#include <string>

#include "framework/ir/program.h"
#include "framework/runtime/tensor_stream.h"

namespace lodrt {

// A float32 weight, as E4M3 codes whose values are to be multiplied by `factor`.
struct Fp8Weight {
  ByteStream codes;
  float factor;
};

// The matrices of products and lookups, by name. Other weights, such as biases or a CRF's
// transitions, are small and may need their precision. A matrix that is not finite is left out too.
// One that the program only ever casts keeps the scale of that cast, and so is rounded just once.
// `program` is pruned for inference.
std::map<std::string, Fp8Weight> EncodeWeights(const Program& program,
                                               const TensorStreams& weights);

// There must be one code for each element of `shape`.
TensorStream DecodeWeight(const Fp8Weight& weight, const Shape& shape);

}  // namespace lodrt
