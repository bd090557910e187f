#pragma once

#include "fluid/translator.h"

// Moves between the ways in which a Fluid tensor lies in ours (tensor.h). Those that treat the
// batch as a whole emit an operator that mixes samples, so a model knows that it depends on its
// batch.
namespace lodrt::fluid {

// In the dims that Reshape takes: the unknown dim that x has in this place.
inline constexpr int64_t kSame = -2;

inline Attrs On(int64_t axis) { return {{"axis", axis}}; }

// These two emit nothing if x is so already.
Expr Shaped(const Expr& x, const Shape& row_shape);
Expr Cast(const Expr& x, DType dtype);

// A rowless tensor of `values`, or filled with the one that there is. Integers drop the fraction.
Expr Constant(Translator& t, DType dtype, const std::vector<double>& values, const Shape& shape);

// x as a rowless tensor. The run checks that it has `rows` rows, by default those it was declared
// with. Throws if that number is unknown.
Tensor Whole(Translator& t, const Tensor& x, int64_t rows = kUnknown);

// The input in `slot`, whole and in that shape.
Expr Weight(Translator& t, std::string_view slot, const Shape& shape);

// x with a row for each entry of dim 0, and with dim 1 in the row.
Tensor Rows(Translator& t, const Tensor& x);

// x with dim 1 as a level.
Tensor Padded(Translator& t, const Tensor& x);

// An axis of x, counted from the front.
int Axis(const Tensor& x, int64_t axis, int spare = 0);

// The same, counted within a row. If the row lacks it, x becomes whole.
int64_t RowAxis(Translator& t, Tensor& x, int64_t axis);

// An int64 row for each sequence of our level `level`, the innermost by default: its length.
Tensor Lengths(Translator& t, const Tensor& x, std::optional<int> level = std::nullopt);

// A tensor with one row for each entry of x's dim 0.
Tensor Entries(Translator& t, const Tensor& x);

// The rowless [1] number of rows of x.
Expr RowCount(const Expr& x);

// x without its `count` coarsest levels, and all that is left as the one sequence of a new level.
Expr Ungrouped(Expr x, int count);
Expr OneSequence(const Expr& x);

// The same value, marked as one that a sample's neighbours may change.
Expr MarkMixed(const Expr& x);

// The rows 0, 1, ... up to the rowless int64 [1] `count`.
Expr CountTo(const Expr& count);

// The rows of x that `index` names, counted over the whole batch, under the LoD of `index`.
Expr PickRows(const Expr& x, const Expr& index);

// Returns our level for the innermost one that Fluid sees. Throws unless it sees `levels`.
int RequireLevels(Translator& t, const Tensor& x, int levels = 1);

// x under the LoD of `like`, which has as many rows. Fluid pairs rows by their position alone.
Tensor Pair(Translator& t, const Tensor& x, const Tensor& like);

// Each row or sequence of x, once for each entry of a sequence of `like`, at our level `level`.
Tensor Expand(Translator& t, const Tensor& x, const Tensor& like, int level);

// Lays out tensors of one rank so that a row-wise operator can take them all. Returns a model for
// its result, which has the LoD of the first.
Tensor Unify(Translator& t, std::vector<Tensor>& all);

// x with its first two dims swapped. Where those are a batch and its steps, the result is
// time-major, and it is made only if something other than a swap back reads it.
Tensor Swapped(Translator& t, const Tensor& x);

// The tensor in that slot, which is not made yet if it is time-major.
Tensor LazyIn(Translator& t, std::string_view slot);

// Fluid's reshape. `dims` may hold kSame, and one -1 for the dim that is left to infer.
Tensor Reshape(Translator& t, Tensor x, Shape dims);

// The dims of x, for Reshape.
Shape OwnDims(const Tensor& x);

// The elements of x, which must not depend on the run, but for the dims of other tensors.
const std::vector<Size>& SizesOf(const Tensor& x);

// An attribute that the operator may take from a tensor, or from a list of them, instead.
std::vector<Size> SizesFrom(Translator& t, std::string_view attribute, std::string_view tensor,
                            std::string_view list = {});
std::vector<int64_t> Numbers(const std::vector<Size>& sizes);
int64_t NumberFrom(Translator& t, std::string_view attribute, std::string_view tensor,
                   int64_t absent);

// A rowless tensor with these elements.
Tensor OfSizes(std::vector<Size> sizes, DType dtype);

}  // namespace lodrt::fluid
