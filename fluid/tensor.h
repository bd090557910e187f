#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "framework/ir/program.h"

namespace lodrt::fluid {

class Translator;
struct Recipe;
struct Tensor;

// A dim that only the run knows.
inline constexpr int64_t kUnknown = -1;

// An element of a small integer tensor, such as a shape: a number, or an unknown dim of a tensor.
struct Size {
  int64_t value = kUnknown;
  std::shared_ptr<const Tensor> of = nullptr;
  int axis = 0;
};

// What a Fluid variable holds at one point of its program. Fluid's tensor lies in ours in one of
// three ways, which differ in how many of its leading dims are not in the row shape:
//   rowless  [3, 4]        a weight or a counter, whole
//   rows     [?, 4]        one row for each entry of dim 0
//   padded   [?, ?, 4]     dim 1 is one more LoD level, whose sequences are equally long
// Where Fluid drops a LoD we keep it, so that rows still belong to their samples. Those hidden
// levels come first, then the `levels` that Fluid sees. An array is described by its elements.
struct Tensor {
  VarType type;
  Var var = kNoVar;  // Or none yet, if there is a recipe.
  int levels = 0;
  bool padded = false;

  int64_t rows = kUnknown;   // Dim 0, if an input's declaration fixes it.
  int64_t group = kUnknown;  // The rows in each innermost sequence, if a reshape made that level.
  std::string input = {};    // The input that it has its rows and its LoD from.
  std::optional<std::vector<Size>> sizes = std::nullopt;  // Its elements, if they are known.
  std::optional<double> filled_with = std::nullopt;       // If it is a constant of one value.
  std::shared_ptr<const Recipe> recipe = nullptr;

  bool has_rows() const { return type.has_rows(); }
  int lead() const { return has_rows() ? 1 + padded : 0; }
  int rank() const { return lead() + static_cast<int>(type.shape.size()); }
  int hidden() const { return has_rows() ? type.depth - levels - padded : 0; }

  Shape dims() const {
    Shape all(lead(), kUnknown);
    all.insert(all.end(), type.shape.begin(), type.shape.end());
    return all;
  }
};

// A value that is emitted only if something reads it. DynamicRNN prepares its loop with operators
// that our engine does not need, and that a step may not hold. Their recipes also record the data
// flow by which that loop is recognised.
struct Recipe {
  enum class Kind {
    kOther,
    kLongest,     // of {table}: its number of steps
    kHasSteps,    // of {table}: 0 < that number
    kSteps,       // of {x, table}: the array of x's steps
    kFirstStep,   // element 0 of such an array
    kRanked,      // of {x, table}: x in rank order
    kFill,        // of {row}: that rowless row, many times
    kOneElement,  // of {x}: an array that holds just x
    kParents,     // of {x}: the row that each of a beam search's candidates x continues
    kTimeMajor,   // of {x}: x with its first two dims swapped
  };

  Kind kind;
  std::vector<Tensor> of;
  std::function<Var(Translator&)> emit;
};

inline Tensor Deferred(Tensor model, Recipe recipe) {
  model.var = kNoVar;
  model.sizes.reset();
  model.filled_with.reset();
  model.recipe = std::make_shared<const Recipe>(std::move(recipe));
  return model;
}

inline bool MadeAs(const Tensor& x, Recipe::Kind kind) {
  return x.recipe && x.recipe->kind == kind;
}

inline bool IsZero(const Tensor& x) {
  return x.sizes && x.sizes->size() == 1 && x.sizes->front().value == 0;
}

}  // namespace lodrt::fluid
