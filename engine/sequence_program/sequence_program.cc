// sequence_program: as sequence_program.h describes. fuse_sequences.cc makes it.
// fold_rows:        within it, the sum or the max of all rows; zeros if there are none.

#include "engine/sequence_program/sequence_program.h"

#include <algorithm>

#include "framework/ir/op_registry.h"
#include "operators/primitives/fold_rows.h"
#include "operators/primitives/segmented_reduce.h"

namespace lodrt {
namespace {

class SequencePlan {
 public:
  explicit SequencePlan(const KernelSpec& spec)
      : sequence_(SequenceProgramOf(spec.op)),
        program_(sequence_.graph.program),
        level_(spec.In(0).depth - 1) {
    for (const auto& op : program_.ops) {
      ops_.emplace_back(KernelSpec{program_, *op, spec.device, spec.settings});
      row_cost_ += ops_.back().row_cost();
      for (const Var var : op->outputs) {
        if (std::ranges::count(sequence_.graph.results, var) == 0) temporaries_.push_back(var);
      }
    }
  }

  void Run(const KernelArgs& args) const {
    const LoDTensor& model = args.In(0);
    const LoD outer = model.lod().Outer(level_);
    const int64_t sequences = model.NumEntries(level_);
    std::vector<Place> places(program_.vars.size());
    const auto place = [&](Var var, const LoDTensor& tensor) {
      const int64_t bytes = tensor.has_rows() ? tensor.row_bytes() : 0;
      const bool by_row = program_.Type(var).has_rows();
      places[var] = {
          {tensor.data(), by_row ? tensor.width() : 0}, by_row ? bytes : 0, by_row ? 0 : bytes};
    };
    for (size_t i = 0; i < sequence_.arguments.size(); ++i) {
      const LoDTensor& in = args.In(i);
      const LoD& wanted = in.depth() == level_ ? outer : model.lod();
      LODRT_REQUIRE(!in.has_rows() || in.lod() == wanted,
                    "\"{}\" and \"{}\" have different LoDs, {}. Their rows pair up only if every "
                    "sequence has the same length in both.",
                    args.InputName(0), args.InputName(i), wanted.DescribeDifference(in.lod()));
      if (sequence_.arguments[i] != kNoVar) place(sequence_.arguments[i], in);
    }
    for (size_t i = 0; i < args.op.outputs.size(); ++i) {
      const Var var = sequence_.graph.results[i];
      place(var, program_.Type(var).has_rows() ? args.Allocate(model.rows(), model.lod(), i)
                                               : args.Allocate(sequences, outer, i));
    }
    const int64_t cost = row_cost_ * (1 + model.rows() / std::max<int64_t>(sequences, 1));
    args.context.ParallelFor(sequences, cost, [&](int64_t begin, int64_t end) {
      const auto offsets = std::span(model.lod()[level_]).subspan(begin, end - begin + 1);
      RunSequences({args.context.device, 1, args.context.run_threads, nullptr, args.context.isa},
                   places, begin, offsets);
    });
  }

 private:
  struct Place {
    View view;
    int64_t bytes_by_row = 0;
    int64_t bytes_by_sequence = 0;
  };

  void RunSequences(const RunContext& context, std::vector<Place> places, int64_t sequence,
                    std::span<const int64_t> offsets) const {
    int64_t longest = 1;
    for (size_t i = 1; i < offsets.size(); ++i)
      longest = std::max(longest, offsets[i] - offsets[i - 1]);
    const auto bytes = [&](Var var) {
      const VarType& type = program_.Type(var);
      return RoundUp(LoDTensor::BytesFor(type.dtype, type.shape, type.has_rows() ? longest : 1),
                     kAlignment);
    };
    int64_t total = 0;
    for (const Var var : temporaries_) total = std::min(total + bytes(var), INT64_MAX / 2);
    const Buffer workspace = context.device.pool().Allocate(total);
    std::byte* next = workspace.get();
    for (const Var var : temporaries_) {
      places[var].view = {next, program_.Type(var).has_rows() ? program_.Type(var).width() : 0};
      next += bytes(var);
    }

    std::vector<View> views;
    for (size_t i = 0; i + 1 < offsets.size(); ++i, ++sequence) {
      for (const CompiledOp& compiled : ops_) {
        const Op& op = compiled.op();
        views.clear();
        bool by_row = false;
        for (const Vars* vars : {&op.inputs, &op.outputs}) {
          for (const Var var : *vars) {
            const Place& at = places[var];
            by_row |= at.view.stride != 0;
            views.push_back(
                {at.view.data + offsets[i] * at.bytes_by_row + sequence * at.bytes_by_sequence,
                 at.view.stride});
          }
        }
        const int64_t rows = by_row ? offsets[i + 1] - offsets[i] : 1;
        const std::span<const View> all = views;
        if (rows > 0 || views.back().stride == 0)
          compiled.RunRows(
              {context, all.first(op.inputs.size()), all.subspan(op.inputs.size()), rows});
      }
    }
  }

  const SequenceProgram& sequence_;
  const Program& program_;
  const int level_;
  std::vector<CompiledOp> ops_;
  Vars temporaries_;
  int64_t row_cost_ = 1;
};

Kernel MakeSequenceKernel(const KernelSpec& spec) {
  return [plan = std::make_shared<const SequencePlan>(spec)](const KernelArgs& args) {
    plan->Run(args);
  };
}

RowKernel MakeFold(const KernelSpec& spec) {
  const RowFolds folds = RowFoldsFor(spec.settings.simd);
  return [fold = spec.op.String("kind") == "sum" ? folds.add : folds.maximum,
          width = spec.Out().width()](const RowArgs& args) {
    // In pieces, as SegmentedReduce does, so that a long sum keeps its precision.
    constexpr int64_t kPieceRows = PieceRows(DeviceKind::kCpu);
    auto* out = args.out[0].Row<float>(0);
    if (args.rows == 0) std::fill_n(out, width, 0.0F);
    for (int64_t first = 0; first < args.rows; first += kPieceRows) {
      float* piece = first == 0 ? out : reinterpret_cast<float*>(ThreadScratch(4 * width));
      std::copy_n(args.in[0].Row<float>(first), width, piece);
      fold(piece, args.in[0].Row<float>(first + 1), nullptr,
           std::min(kPieceRows, args.rows - first) - 1, width);
      if (first > 0) fold(out, piece, nullptr, 1, width);
    }
  };
}

const auto kProgram = DefineOp("sequence_program").Internal().PlannedKernel(MakeSequenceKernel);

const auto kFold = DefineOp("fold_rows")
                       .Internal()
                       .Input("x")
                       .Attr("kind", AttrKind::kString)
                       .Infer([](InferContext& ctx) { ctx.Output(ctx.In(0).WithDepth(kRowless)); })
                       .RowKernel(MakeFold);

}  // namespace
}  // namespace lodrt
