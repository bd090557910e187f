#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "framework/ir/program.h"
#include "framework/tensor/precision.h"

namespace lodrt {

// The weights of a model that are rounded to a narrow precision. A file stores them so, and the
// products and lookups that read them run in it.
struct NarrowWeights {
  Precision precision = Precision::kFloat32;

  // By name. In int8, each index along that axis has a scale: a column of a product, or a row of a
  // table.
  std::map<std::string, int64_t> axes = {};
};

// What a user asks for, when saving or loading.
struct PrecisionRequest {
  std::optional<Precision> precision = std::nullopt;  // Without one, a file keeps its own.
  std::vector<std::string> keep_float32 = {};         // As KeepInFloat32 takes them.
};

// Whether `op` only moves, scales or adds up `input`. Any other function may magnify its rounding,
// as exp does.
bool IsLinearIn(const Program& program, const Op& op, Var input);

// Whether a product of k terms and n columns gains more than it costs to round its input. It does
// not ask the CPU, so that a model is rounded alike on all.
bool IsWorthNarrowing(int64_t k, int64_t n);

// The same for a convolution, whose weights have their outputs on the last axis.
bool AreFiltersWorthNarrowing(const Shape& weights, int64_t groups);

// The float32 matrices that `program` multiplies or looks up, if that is worth narrowing.
NarrowWeights ChooseNarrowWeights(const Program& program, Precision precision);

// Takes out the weights that `names` mean, each a weight's name or that of a layer: "rnn" means
// "rnn.0.forward.w_input" and the others, unless a weight has that very name. Throws for a name
// that means none of the program's.
void KeepInFloat32(NarrowWeights& narrow, const Program& program,
                   const std::vector<std::string>& names);

// Whether the rowless `var` is made of these weights, and of no other matrix.
bool IsMadeOf(const NarrowWeights& narrow, const Program& program, Var var);

}  // namespace lodrt
