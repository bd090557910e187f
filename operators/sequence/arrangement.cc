#include "operators/sequence/arrangement.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <numeric>

#include "framework/autodiff/autodiff.h"
#include "framework/tensor/rank_table.h"
#include "operators/indexing/embedding_kernels.h"
#include "operators/primitives/segmented_reduce.h"

namespace lodrt {
namespace {

using Run = Arrangement::Run;

// Calls visit(to, from) for each piece that comes from `input`, in the order of the result.
void ForEachPiece(const Arrangement& plan, size_t input, const auto& visit) {
  if (input >= plan.runs.size()) return;
  for (const Run& run : plan.runs[input]) {
    for (int64_t i = 0; i < run.count; ++i) visit(run.to + i, run.from + i * run.step);
  }
}

// On one CPU thread, neighbouring pieces move at once and need no index.
void CopyRuns(std::byte* out, const std::byte* in, std::span<const Run> runs, int64_t bytes) {
  for (const Run& run : runs) {
    const int64_t at_once = run.step == 1 ? run.count : 1;
    for (int64_t i = 0; i < run.count; i += at_once)
      std::memcpy(out + (run.to + i) * bytes, in + (run.from + i * run.step) * bytes,
                  at_once * bytes);
  }
}

void MovePieces(const KernelArgs& args, const Arrangement& plan) {
  const Device& device = args.context.device;
  const LoDTensor& out = args.Allocate(plan.rows, plan.lod);
  if (out.bytes() == 0) return;
  if (plan.has_zeros) device.Zero(out.data(), out.bytes());
  const int64_t bytes = plan.piece_width * SizeOf(out.dtype());
  for (size_t input = 0; input < plan.runs.size(); ++input) {
    int64_t count = 0;
    for (const Run& run : plan.runs[input]) count += run.count;
    if (count == 0) continue;
    if (device.kind() == DeviceKind::kCpu && args.context.ThreadsFor(count, bytes / 4) == 1) {
      CopyRuns(out.data(), args.In(input).data(), plan.runs[input], bytes);
      continue;
    }
    Indices targets(count);
    Indices sources(count);
    int64_t next = 0;
    ForEachPiece(plan, input, [&](int64_t to, int64_t from) {
      targets[next] = to;
      sources[next++] = from;
    });
    const DeviceIndex to(device, targets);
    const DeviceIndex from(device, sources);
    MoveRows(args.context, out.data(), {bytes, to.data()}, args.In(input).data(),
             {bytes, from.data()}, to.size(), bytes);
  }
}

// Each piece of `out` becomes the sum of the gradient over the places that it was moved to.
void SumPieces(const RunContext& context, const LoDTensor& out, const LoDTensor& gradient,
               const Arrangement& plan, size_t input) {
  if (out.bytes() == 0) return;
  Offsets offsets(out.size() / plan.piece_width + 1);
  ForEachPiece(plan, input, [&](int64_t /*to*/, int64_t from) { ++offsets[from + 1]; });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  Indices places(offsets.back());
  Offsets next = offsets;
  ForEachPiece(plan, input, [&](int64_t to, int64_t from) { places[next[from]++] = to; });
  const DeviceIndex order(context.device, places);
  VisitFloat(out.dtype(), [&]<typename T>() {
    SegmentedReduce(
        context, offsets, plan.piece_width,
        kernels::SumById<T>{out.data<T>(), gradient.data<T>(), order.data(), plan.piece_width});
  });
}

// Those of `count` inputs that rows move from.
std::vector<size_t> Sources(const Rearrangement& definition, size_t count) {
  std::vector<size_t> sources = {0};
  for (size_t i = 1; i < count; ++i) {
    const OpDef::Input& slot = definition.inputs[std::min(i, definition.inputs.size() - 1)];
    if ((slot.accepts & kSameDType) != 0) sources.push_back(i);
  }
  return sources;
}

void EmitGradient(const Rearrangement& definition, const GradContext& g) {
  Vars inputs = {g.Grad()};
  for (size_t i = 0; i < g.op().inputs.size(); ++i) inputs.push_back(g.Input(i));
  const Vars gradients = g.builder().EmitAll(definition.type + "_grad", inputs, g.op().attrs);
  const std::vector<size_t> sources = Sources(definition, g.op().inputs.size());
  for (size_t i = 0; i < sources.size(); ++i) g.Add(sources[i], [&] { return gradients[i]; });
}

void InferGradient(const Rearrangement& definition, InferContext& ctx) {
  const Operands operands(ctx, 1);
  LODRT_REQUIRE(ctx.In(0) == definition.infer(operands), "{} is not the gradient of the result.",
                ctx.Describe(0));
  for (const size_t source : Sources(definition, operands.size())) ctx.Output(operands[source]);
}

Kernel MakeGradient(const Rearrangement& definition, const KernelSpec& spec) {
  const auto forward = std::make_shared<Op>();
  forward->inputs.assign(spec.op.inputs.begin() + 1, spec.op.inputs.end());
  forward->attrs = spec.op.attrs;
  return [forward, arrange = definition.arrange,
          sources = Sources(definition, forward->inputs.size())](const KernelArgs& args) {
    const Arrangement plan = arrange({args.context, args.program, *forward, args.frame});
    const LoDTensor& gradient = args.In(0);
    LODRT_REQUIRE(gradient.rows() == plan.rows && gradient.lod() == plan.lod,
                  "\"{}\" does not have the rows of the result.", args.InputName(0));
    for (size_t i = 0; i < sources.size(); ++i) {
      const LoDTensor& source = args.In(sources[i] + 1);
      SumPieces(args.context, args.Allocate(source.rows(), source.lod(), i), gradient, plan,
                sources[i]);
    }
  };
}

void Advance(int64_t& pieces, int64_t count) {
  if (__builtin_add_overflow(pieces, count, &pieces))
    Fail(ErrorKind::kMemory, "the result is too large to allocate.");
}

}  // namespace

void Arrangement::Move(size_t input, int64_t from, int64_t count, int64_t step) {
  if (count == 0) return;
  if (input >= runs.size()) runs.resize(input + 1);
  runs[input].push_back({pieces, from, count, step});
  Advance(pieces, count);
}

void Arrangement::Zeros(int64_t count) {
  has_zeros = has_zeros || count > 0;
  Advance(pieces, count);
}

SequenceWriter::SequenceWriter(const KernelArgs& args, LoD outer, int nested)
    : args_(args),
      result_{.lod = std::move(outer), .piece_width = args.In(0).width()},
      levels_(nested + 1, Offsets{0}) {}

void SequenceWriter::Take(size_t input, int64_t begin, int64_t end) {
  const LoD& lod = args_.In(input).lod();
  entries_ += end - begin;
  for (int i = 1; i < std::ssize(levels_); ++i) {
    const Offsets& source = lod[lod.depth() - static_cast<int>(levels_.size()) + i];
    const int64_t shift = levels_[i].back() - source[begin];
    for (int64_t entry = begin; entry < end; ++entry)
      levels_[i].push_back(source[entry + 1] + shift);
    begin = source[begin];
    end = source[end];
  }
  result_.Move(input, begin, end - begin);
}

void SequenceWriter::TakeRow(size_t input, int64_t row) {
  ++entries_;
  for (size_t i = 1; i < levels_.size(); ++i) levels_[i].push_back(levels_[i].back() + 1);
  result_.Move(input, row, 1);
}

void SequenceWriter::Blank() {
  ++entries_;
  if (levels_.size() == 1) return result_.Zeros(1);
  levels_[1].push_back(levels_[1].back());
}

Arrangement SequenceWriter::Finish() {
  for (Offsets& level : levels_) result_.lod = result_.lod.With(std::move(level));
  result_.rows = result_.pieces;
  return std::move(result_);
}

int Operands::Level(size_t i) const {
  const int level = ResolveLevel(op().Int("level"), (*this)[i].depth, Describe(i));
  ctx_.SetAttr("level", int64_t{level});
  return level;
}

void Operands::Require(size_t i, const Shape& shape, int depth, std::string_view role) const {
  const VarType wanted{(*this)[i].dtype, shape, depth};
  LODRT_REQUIRE((*this)[i] == wanted, "{} is {}, but must hold {}: {}.", Describe(i),
                (*this)[i].ToString(), role, wanted.ToString());
}

void Operands::RequireNumbers(size_t i, int depth, std::string_view role) const {
  Require(i, (*this)[i].width() == 1 ? (*this)[i].shape : Shape(), depth, role);
}

bool DefineRearrangement(const Rearrangement& definition) {
  DefineOp op(definition.type);
  DefineOp gradient(definition.type + "_grad");
  gradient.Input("gradient", kFloats);
  for (DefineOp* each : {&op, &gradient}) {
    for (const OpDef::Input& input : definition.inputs) each->Input(input.name, input.accepts);
    for (const auto& [name, kind] : definition.attrs) each->Attr(name, kind);
  }
  std::vector<size_t> moved = {0};
  for (size_t i = 1; i < definition.inputs.size(); ++i) {
    if ((definition.inputs[i].accepts & kSameDType) != 0) moved.push_back(i);
  }
  op.Moves(std::move(moved))
      .LendsSymbols()
      .Infer([infer = definition.infer](InferContext& ctx) {
        ctx.Output(infer({ctx, 0}));
      })
      .Gradient([definition](const GradContext& g) { EmitGradient(definition, g); })
      .PlannedKernel([arrange = definition.arrange](const KernelSpec&) -> Kernel {
        return [arrange](const KernelArgs& args) { MovePieces(args, arrange(args)); };
      });
  gradient.Infer([definition](InferContext& ctx) { InferGradient(definition, ctx); })
      .PlannedKernel(
          [definition](const KernelSpec& spec) { return MakeGradient(definition, spec); });
  return true;
}

LoD SharedLevels(const KernelArgs& args, int count) {
  const LoDTensor& first = args.In(0);
  LoD outer = first.lod().Outer(count);
  for (size_t i = 1; i < args.op.inputs.size(); ++i) {
    const LoDTensor& other = args.In(i);
    LODRT_REQUIRE(!other.has_rows() || (other.lod().StartsWith(outer) &&
                                        other.NumEntries(count) == first.NumEntries(count)),
                  "\"{}\" and \"{}\" have different outer sequences, {}.", args.InputName(0),
                  args.InputName(i), first.lod().DescribeDifference(other.lod()));
  }
  return outer;
}

VarType Deepened(const VarType& type, int depth) {
  LODRT_REQUIRE(depth <= kMaxLoDDepth, "the result would have {} LoD levels, and the limit is {}.",
                depth, kMaxLoDDepth);
  return type.WithDepth(depth);
}

}  // namespace lodrt
