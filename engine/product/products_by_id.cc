// Products around an embedding or a gather, which the CPU takes once for each distinct id among
// their rows. passes/share_products_by_id.cc emits them.
//
// linear_by_id:        packed_linear of an x that is a function of the id. Its bits are the same.
// outer_sum_by_id:     outer_sum(concat(parts), y). For the parts that are functions of the id, it
//                      first adds up the rows of y for each id.
// summed_linear_by_id: packed_linear, for a reader that only adds its rows up by id. The first row
//                      of each id gets the whole sum, and the others get zeros.
// batch_positions:     for the index of a sequence_gather, ids that no two sequences share.

#include <algorithm>
#include <bit>
#include <deque>

#include "framework/ir/op_registry.h"
#include "framework/ir/product.h"
#include "framework/runtime/kernel.h"
#include "operators/primitives/fold_rows.h"
#include "operators/primitives/ids.h"
#include "operators/primitives/running_total.h"

namespace lodrt {
namespace {

// The distinct ids of some rows, numbered as they first occur. So no row's slot is above the row.
class Distinct {
 public:
  Distinct(Ids ids, int64_t rows) : slots_(rows) {
    const int bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(rows))) + 1;
    std::vector<int32_t> table(size_t{1} << bits, -1);
    firsts_.reserve(rows);
    for (int64_t row = 0; row < rows; ++row) {
      size_t at = static_cast<uint64_t>(ids[row]) * 0x9E3779B97F4A7C15U >> (64 - bits);
      while (table[at] >= 0 && ids[firsts_[table[at]]] != ids[row])
        at = (at + 1) & (table.size() - 1);
      if (table[at] < 0) {
        table[at] = static_cast<int32_t>(firsts_.size());
        firsts_.push_back(row);
      }
      slots_[row] = table[at];
    }
  }

  int64_t size() const { return std::ssize(firsts_); }
  int64_t slot(int64_t row) const { return slots_[row]; }
  bool IsFirst(int64_t row) const { return firsts_[slots_[row]] == row; }

  // Otherwise, moving the rows costs more than it saves.
  bool pays() const { return 4 * size() <= 3 * std::ssize(slots_); }

  // One row for each id, in memory that lasts as long as this object.
  View Firsts(View in) {
    const View out = NewRows(in.stride);
    for (int64_t i = 0; i < size(); ++i)
      std::copy_n(in.Row<float>(firsts_[i]), in.stride, out.Row<float>(i));
    return out;
  }
  View Sums(View in, FoldRows add) {
    const View out = NewRows(in.stride);
    std::fill_n(out.Row<float>(0), size() * in.stride, 0.0F);
    add(out.Row<float>(0), in.Row<float>(0), slots_.data(), std::ssize(slots_), in.stride);
    return out;
  }

 private:
  View NewRows(int64_t width) {
    return {buffers_.emplace_back(HostPool().Allocate(size() * width * 4)).get(), width};
  }

  std::vector<int32_t> slots_;
  std::vector<int64_t> firsts_;
  std::vector<Buffer> buffers_;
};

// Calls body(distinct, first row, rows) on pieces that stay in a cache.
void ForPieces(const RowArgs& args, DType dtype, const auto& body) {
  constexpr int64_t kPieceRows = 1024;
  for (int64_t first = 0; first < args.rows; first += kPieceRows) {
    const int64_t rows = std::min(kPieceRows, args.rows - first);
    Distinct distinct({args.in[0].data + first * SizeOf(dtype), dtype}, rows);
    body(distinct, first, rows);
  }
}

View From(View view, int64_t row) { return {view.data + row * view.stride * 4, view.stride}; }

// The kernel of a product that shares nothing, on some of the variables of `spec`.
class UnsharedKernel {
 public:
  UnsharedKernel(const KernelSpec& spec, Vars inputs)
      : op_(Unshared(spec.op, std::move(inputs))),
        compiled_({spec.program, op_, spec.device, spec.settings}) {}

  void Run(const RunContext& context, std::span<const View> in, View out, int64_t rows) const {
    compiled_.RunRows({context, in.first(op_.inputs.size()), {&out, 1}, rows});
  }

 private:
  static Op Unshared(const Op& shared, Vars inputs) {
    ProductKind kind = *shared.def->product;
    kind.sharing = Product::Sharing::kNone;
    Op op;
    op.def = &FindProductOp(kind);
    op.inputs = std::move(inputs);
    op.outputs = shared.outputs;
    op.attrs = shared.attrs;
    op.origin = shared.origin;
    return op;
  }

  const Op op_;
  const CompiledOp compiled_;
};

template <bool kSums>
RowKernel MakeLinear(const KernelSpec& spec) {
  const Vars inputs(spec.op.inputs.begin() + 1, spec.op.inputs.end());
  return
      [product = std::make_shared<const UnsharedKernel>(spec, inputs),
       add = RowFoldsFor(spec.settings.simd).add, dtype = spec.In(0).dtype](const RowArgs& args) {
        ForPieces(args, dtype, [&](Distinct& distinct, int64_t first, int64_t rows) {
          const View out = From(args.out[0], first);
          std::array in = {From(args.in[1], first), args.in[2], args.in.back()};
          if (!distinct.pays()) return product->Run(args.context, in, out, rows);
          in[0] = kSums ? distinct.Sums(in[0], add) : distinct.Firsts(in[0]);
          product->Run(args.context, in, out, distinct.size());
          // Backwards, so that no result is overwritten before its last reader.
          for (int64_t row = rows; row-- > 0;) {
            if (kSums && !distinct.IsFirst(row)) {
              std::fill_n(out.Row<float>(row), out.stride, 0.0F);
            } else if (distinct.slot(row) != row) {
              std::copy_n(out.Row<float>(distinct.slot(row)), out.stride, out.Row<float>(row));
            }
          }
        });
      };
}

RowKernel MakeOuterSum(const KernelSpec& spec) {
  auto products = std::make_shared<std::deque<UnsharedKernel>>();
  for (size_t i = 2; i < spec.op.inputs.size(); ++i)
    products->emplace_back(spec, Vars{spec.op.inputs[i], spec.op.inputs[1]});
  const auto add_block = [products, &by_id = spec.op.Ints("by_id"),
                          add = RowFoldsFor(spec.settings.simd).add,
                          dtype = spec.In(0).dtype](const RowArgs& args) {
    ForPieces(args, dtype, [&](Distinct& distinct, int64_t first, int64_t rows) {
      const View y = From(args.in[1], first);
      const View sums = distinct.pays() ? distinct.Sums(y, add) : y;
      View out = args.out[0];
      for (size_t i = 0; i < by_id.size(); ++i) {
        const View x = From(args.in[2 + i], first);
        if (by_id[i] != 0 && distinct.pays()) {
          (*products)[i].Run(args.context, std::array{distinct.Firsts(x), sums}, out,
                             distinct.size());
        } else {
          (*products)[i].Run(args.context, std::array{x, y}, out, rows);
        }
        out.data += x.stride * y.stride * 4;
      }
    });
  };
  return SumInBlocks(spec, 1, add_block);
}

void InferOuterSum(InferContext& ctx) {
  int64_t width = 0;
  for (size_t i = 2; i < ctx.num_inputs(); ++i) width += ctx.In(i).width();
  ctx.Output(DType::kFloat32, {width, ctx.In(1).width()});
}

DefineOp DefineLinear(const char* type, Product::Sharing sharing) {
  return DefineOp(type)
      .Internal()
      .Product({Product::Form::kLinear, Product::Format::kPacked, sharing})
      .Input("ids", kIntegers)
      .Input("x")
      .Input("packed")
      .Input("addend", kOptional)
      .Attr("shape", AttrKind::kInts)
      .Infer([](InferContext& ctx) { ctx.Output(DType::kFloat32, ctx.op().Ints("shape")); })
      .RowCost([](const KernelSpec& spec) { return spec.In(1).width() * spec.Out().width(); });
}

void NumberPositions(const KernelArgs& args) {
  const LoDTensor& index = args.In(0);
  const Offsets& offsets = index.lod()[index.depth() - 1];
  const Ids positions{index.data(), index.dtype()};
  auto* out = args.Allocate(index.rows(), index.lod()).data<uint64_t>();
  for (size_t i = 0; i + 1 < offsets.size(); ++i) {
    for (int64_t row = offsets[i]; row < offsets[i + 1]; ++row)
      out[row] = static_cast<uint64_t>(positions[row]) * offsets.size() + i;
  }
}

const auto kPositions = DefineOp("batch_positions")
                            .Internal()
                            .Input("index", kIntegers)
                            .Infer([](InferContext& ctx) {
                              ctx.Output({DType::kInt64, {}, ctx.In(0).depth});
                            })
                            .Kernel(NumberPositions);

const auto kLinear =
    DefineLinear("linear_by_id", Product::Sharing::kById).RowKernel(MakeLinear<false>);
const auto kSummedLinear =
    DefineLinear("summed_linear_by_id", Product::Sharing::kSummedById).RowKernel(MakeLinear<true>);

const auto kOuterSum =
    DefineOp("outer_sum_by_id")
        .Internal()
        .Product({Product::Form::kOuterSum, Product::Format::kPlain, Product::Sharing::kById})
        .Input("ids", kIntegers)
        .Input("y")
        .Input("parts", kRepeated)
        .Attr("by_id", AttrKind::kInts)
        .Infer(InferOuterSum)
        .RowCost([](const KernelSpec& spec) { return spec.Out().width(); })
        .RowKernel(MakeOuterSum);

}  // namespace
}  // namespace lodrt
