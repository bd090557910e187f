#pragma once

#include <map>
#include <string>

#include "framework/ir/program.h"
#include "framework/runtime/state_store.h"

namespace lodrt {

// A float32 weight, as E4M3 codes whose values are to be multiplied by `factor`.
struct Fp8Weight {
  std::string codes;
  float factor;
};

// The matrices of products and lookups, by name. Other weights, such as biases or a CRF's
// transitions, are small and may need their precision. A matrix that is not finite is left out too.
// One that the program only ever casts keeps the scale of that cast, and so is rounded just once.
// `program` is pruned for inference, and `weights` are its host tensors.
std::map<std::string, Fp8Weight> EncodeWeights(const Program& program, const StateDict& weights);

// There must be one code for each element of `shape`.
LoDTensor DecodeWeight(const Fp8Weight& weight, const Shape& shape);

}  // namespace lodrt
