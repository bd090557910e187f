// edit_distance: for each sequence of `level`, the fewest insertions, deletions and substitutions
// of its items that turn a into b. An item is a row or, above the innermost level, a whole
// sequence. With `normalized`, it is divided by the number of items in b, or by 1 if there are
// none.
//   [[1 2 3] []] and [[1 3] [4]] -> 1, 1

#include <map>
#include <optional>

#include "framework/ir/op_registry.h"
#include "framework/ir/time_dependence.h"
#include "operators/primitives/launch.h"
#include "operators/primitives/move.h"
#include "operators/structured/edit_distance_kernels.h"

namespace lodrt {
namespace {

// Numbers each way to group an item's rows, which is the lengths of all sequences within it.
using Forms = std::map<Indices, int64_t>;

// The items of one input, on the device.
class Items {
 public:
  Items(const Device& device, const LoDTensor& ids, int level, Forms& known)
      : ids_(ids), offsets_(device, ids.lod()[level]) {
    if (level + 1 == ids.depth() && ids.width() == 1) return;
    for (int64_t item = 0; item < ids.NumEntries(level + 1); ++item) {
      Indices lengths;
      int64_t begin = item;
      int64_t end = item + 1;
      for (int finer = level + 1; finer < ids.depth(); ++finer) {
        const Offsets& offsets = ids.lod()[finer];
        for (int64_t i = begin; i < end; ++i) lengths.push_back(offsets[i + 1] - offsets[i]);
        begin = offsets[begin];
        end = offsets[end];
      }
      host_starts_.push_back(end * ids.width());
      host_forms_.push_back(known.try_emplace(std::move(lengths), std::ssize(known)).first->second);
    }
    starts_.emplace(device, host_starts_);
    forms_.emplace(device, host_forms_);
  }

  kernels::EditItems View() const {
    return {{ids_.data(), ids_.dtype()},
            offsets_.data(),
            starts_ ? starts_->data() : nullptr,
            forms_ ? forms_->data() : nullptr};
  }

 private:
  const LoDTensor& ids_;
  Offsets host_starts_ = {0};  // The CPU's kernel reads these two in place.
  Indices host_forms_;
  DeviceIndex offsets_;
  std::optional<DeviceIndex> starts_;
  std::optional<DeviceIndex> forms_;
};

void Infer(InferContext& ctx) {
  const int level = ctx.Level();
  LODRT_REQUIRE(ctx.In(0).depth == ctx.In(1).depth && ctx.In(0).width() == ctx.In(1).width(),
                "{} is {} and {} is {}. They need equally many levels, and rows of one size.",
                ctx.Describe(0), ctx.In(0).ToString(), ctx.Describe(1), ctx.In(1).ToString());
  ctx.Output({ctx.op().Int("normalized") != 0 ? DType::kFloat32 : DType::kInt64, {}, level});
}

void Measure(const KernelArgs& args) {
  const LoDTensor& a = args.In(0);
  const LoDTensor& b = args.In(1);
  const auto level = static_cast<int>(args.op.Int("level"));
  const LoD outer = a.lod().Outer(level);
  const int64_t sequences = a.NumEntries(level);
  LODRT_REQUIRE(b.lod().StartsWith(outer) && b.NumEntries(level) == sequences,
                "\"{}\" and \"{}\" have different outer sequences, {}.", args.InputName(0),
                args.InputName(1), outer.DescribeDifference(b.lod()));

  int64_t cells = 1;  // In the longest diagonal.
  for (int64_t i = 0; i < sequences; ++i) {
    const auto length = [&](const Offsets& offsets) { return offsets[i + 1] - offsets[i]; };
    cells = std::max(cells, 1 + std::min(length(a.lod()[level]), length(b.lod()[level])));
  }
  const int64_t diagonals = 1 + (a.rows() + b.rows()) / std::max<int64_t>(sequences, 1);
  Forms forms;
  const Items a_items(args.context.device, a, level, forms);
  const Items b_items(args.context.device, b, level, forms);
  const LoDTensor& out = args.Allocate(sequences, outer);
  const bool normalized = args.op.Int("normalized") != 0;
  ForRows(args.context,
          {sequences, cells, 16 * diagonals, cells * kernels::EditDistance::kScratchPerCell},
          kernels::EditDistance{normalized ? nullptr : out.data<int64_t>(),
                                normalized ? out.data<float>() : nullptr, a_items.View(),
                                b_items.View()});
}

const auto kEditDistance = DefineOp("edit_distance")
                               .Input("a", kIntegers)
                               .Input("b", kIntegers)
                               .Attr("level", AttrKind::kInt)
                               .Attr("normalized", AttrKind::kInt)
                               .Infer(Infer)
                               .Kernel(Measure);

const bool kAlongTime = DefineTimeDependence("edit_distance", OfInnermostSequences);

}  // namespace
}  // namespace lodrt
