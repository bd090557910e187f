// packed_conv, packed_sequence_conv: a float32 convolution on the CPU's tuned kernels.
// pack_filters: its weights and its bias, in their layout. The executor keeps that result until the
//               weights change.
// pack_narrow_filters: the same in int8 or bf16, with the bias after the last panel.
// conv_program, sequence_conv_program: the same with a row program behind it, as in packed_conv.h.

#include "engine/product/packed_conv.h"

#include <algorithm>

#include "engine/product/narrow_operands.h"
#include "operators/convolution/tap_walk.h"
#include "operators/products/mirrored_filters.h"
#include "operators/products/narrow_packing.h"
#include "platform/interrupt.h"

namespace lodrt {
namespace {

// Filter banks read one signal. Weights can change, so only their packing tells if they mirror.
bool MayMirror(const kernels::Channels& channels, int64_t k) {
  return channels.all_inputs() == 1 && MirroredFilters::IsWorthTrying(k, channels.outputs);
}

// The weights as a matrix of k lines for each group.
struct Filters {
  Filters(const Shape& weights, int64_t groups)
      : channels{groups, weights[weights.size() - 2], weights.back() / groups},
        k(NumElements(weights) / weights.back()) {}

  // Depthwise filters stay as they are, with the bias as one more line. Those that may mirror are
  // followed by their MirroredFilters.
  Shape PackedShape() const {
    if (channels.is_depthwise()) return {k + 1, channels.groups};
    if (channels.is_narrow()) return {channels.all_outputs(), k + 1};
    return {channels.groups * NumPanels(channels.outputs) * PanelStride(k) +
            (MayMirror(channels, k) ? MirroredFilters::PackedSize(k, channels.outputs) : 0)};
  }

  // In words.
  int64_t NarrowGroupSize(Precision precision) const {
    return NumPanels(channels.outputs) * PanelStride(k, precision);
  }

  kernels::Channels channels;
  int64_t k;
};

Kernel MakePack(const KernelSpec& spec) {
  return [filters = Filters(spec.In(0).shape, spec.op.Int("groups")),
          kernels = ProductKernelsFor(spec.settings.simd)](const KernelArgs& args) {
    auto* packed = args.Allocate(kRowless).data<float>();
    const auto* weights = args.In(0).data<float>();
    const auto* bias = args.In(1).data<float>();
    const auto [groups, inputs, n] = filters.channels;
    if (filters.channels.is_depthwise()) {
      std::copy_n(bias, groups, std::copy_n(weights, filters.k * groups, packed));
      return;
    }
    if (filters.channels.is_narrow()) {
      for (int64_t column = 0; column < groups * n; ++column) {
        for (int64_t i = 0; i < filters.k; ++i) *packed++ = weights[i * groups * n + column];
        *packed++ = bias[column];
      }
      return;
    }
    for (int64_t group = 0; group < groups; ++group) {
      packed = PackFilters(kernels, packed, weights + group * n, bias + group * n, filters.k, n,
                           groups * n);
    }
    if (MayMirror(filters.channels, filters.k))
      MirroredFilters::Pack(kernels, packed, weights, bias, filters.k, n);
  };
}

void InferNarrowPack(InferContext& ctx) {
  const Filters filters(ctx.In(0).shape, ctx.op().Int("groups"));
  const int64_t group = filters.NarrowGroupSize(ParsePrecision(ctx.op().String("precision")));
  ctx.Output(DType::kFloat32, {filters.channels.groups * group + ctx.In(1).width()});
}

void PackNarrowFilters(const KernelArgs& args) {
  const LoDTensor& packed = args.Allocate(kRowless);
  const LoDTensor& weights = args.In(0);
  const LoDTensor& bias = args.In(1);
  PackNarrow(packed.data<float>(),
             Narrow(StreamOf(Cpu(), weights), ParsePrecision(args.op.String("precision")),
                    std::ssize(weights.shape()) - 1),
             args.op.Int("groups"));
  std::copy_n(bias.data<float>(), bias.width(),
              packed.data<float>() + packed.width() - bias.width());
}

class PackedConvolution {
 public:
  explicit PackedConvolution(const KernelSpec& spec)
      : body_(dynamic_cast<const ConvProgram*>(spec.op.fused.get())),
        conv_(body_ != nullptr ? body_->attrs : spec.op.attrs, spec.In(0).shape,
              body_ != nullptr ? body_->shape : spec.Out().shape),
        walk_(conv_),
        kernels_(ConvolutionKernelsFor(spec.settings.simd)),
        precision_(PrecisionOfPacked(spec.program, spec.op.inputs[1])),
        multiply_(ProductKernelFor(spec, spec.op.inputs[1])),
        num_inputs_(body_ != nullptr ? body_->num_inputs : spec.op.inputs.size()) {
    if (body_ != nullptr)
      epilogue_.emplace(KernelSpec{spec.program, body_->epilogue, spec.device, spec.settings});
  }

  void RunWithinRows(const RowArgs& args) const { Run(args, conv_.grid()); }

  void RunAlongSequences(const KernelArgs& args) const {
    const SequenceGrid grid =
        GridOf(args, conv_, std::span(args.op.inputs).first(num_inputs_).subspan(2));
    std::vector<View> in;
    std::vector<View> out;
    in.reserve(args.op.inputs.size());
    out.reserve(args.op.outputs.size());
    for (size_t i = 0; i < args.op.inputs.size(); ++i) in.push_back(View::Of(args.In(i)));
    for (size_t i = 0; i < args.op.outputs.size(); ++i)
      out.push_back(View::Of(args.Allocate(grid.rows(), grid.lod(), i)));
    Run({args.context, in, out, grid.rows()}, grid.grid());
  }

 private:
  void Run(const RowArgs& args, const kernels::Grid& grid) const {
    const int64_t width = conv_.images() * grid.out_positions() * conv_.channels.all_outputs();
    const int64_t block = RowsOfBlock(width);
    args.context.ParallelFor(args.rows, conv_.row_cost(), [&](int64_t begin, int64_t end) {
      // The row program takes the thread's scratch for itself.
      thread_local std::vector<float> buffer;
      if (epilogue_)
        buffer.resize(std::max<size_t>(buffer.size(), std::min(block, end - begin) * width));
      for (int64_t first = begin; first < end; first += block) {
        CheckInterrupt();
        const int64_t rows = std::min(block, end - first);
        float* const out = epilogue_ ? buffer.data() : args.out[0].Row<float>(0) + first * width;
        const auto multiply = [&](const Patches& patches) {
          Multiply(patches, out, args.in[0].Row<float>(0), args.in[1].Row<float>(0));
        };
        walk_.Walk(grid, first * conv_.images(), (first + rows) * conv_.images(),
                   std::cref(multiply));
        if (epilogue_) RunEpilogue(args, {reinterpret_cast<std::byte*>(out), width}, first, rows);
      }
    });
  }

  void Multiply(const Patches& patches, float* out, const float* x, const float* packed) const {
    const auto [groups, inputs, outputs] = conv_.channels;
    const int64_t k = conv_.grid().taps() * inputs;
    if (precision_ != Precision::kFloat32) return MultiplyNarrow(patches, out, x, packed);
    if (conv_.channels.is_depthwise())
      return kernels_.convolve_depthwise(patches, out, x, packed, packed + k * groups, groups);
    const bool narrow = conv_.channels.is_narrow();
    const auto convolve = narrow ? kernels_.convolve_narrow : kernels_.convolve;
    const int64_t each = narrow ? outputs * (k + 1) : NumPanels(outputs) * PanelStride(k);
    // A patch of a transposed convolution has few of the taps, and folding would fill in the rest.
    if (MayMirror(conv_.channels, k) &&
        std::ranges::none_of(conv_.grid().axes, &kernels::Axis::transposed)) {
      if (const MirroredFilters mirrored(packed + each); mirrored.were_found())
        return mirrored.Convolve(kernels_, patches, out, x);
    }
    for (int64_t group = 0; group < groups; ++group)
      convolve(patches, out + group * outputs, x + group * inputs, packed + group * each, k,
               outputs);
  }

  // Each patch is a row of an ordinary product, with zeros for the taps that it lacks, and so has a
  // scale of its own.
  void MultiplyNarrow(const Patches& patches, float* out, const float* x,
                      const float* packed) const {
    constexpr int64_t kRows = 48;  // At a time, so that they stay in a cache.
    const auto [groups, inputs, n] = conv_.channels;
    const int64_t k = conv_.grid().taps() * inputs;
    const int64_t group_size = NumPanels(n) * PanelStride(k, precision_);
    const int64_t most = std::min(kRows, patches.count);
    thread_local std::vector<float> buffer;  // The product takes the thread's scratch for itself.
    buffer.resize(std::max<size_t>(buffer.size(), most * (k + n)));
    float* const rows = buffer.data();
    float* const results = rows + most * k;
    std::fill_n(rows, most * k, 0.0F);
    for (int64_t group = 0; group < groups; ++group) {
      const float* const bias = packed + groups * group_size + group * n;
      for (int64_t first = 0; first < patches.count; first += kRows) {
        const int64_t m = std::min(kRows, patches.count - first);
        for (int64_t i = 0; i < m; ++i)
          patches.Gather(rows + i * k, x + group * inputs + patches.inputs[first + i]);
        multiply_({results, bias, rows, packed + group * group_size, m, k, n, n, 0});
        for (int64_t i = 0; i < m; ++i)
          std::copy_n(results + i * n, n, out + group * n + patches.outputs[first + i]);
      }
    }
  }

  void RunEpilogue(const RowArgs& args, View result, int64_t first, int64_t rows) const {
    thread_local std::vector<View> views;
    views.assign(args.in.begin() + static_cast<int64_t>(num_inputs_), args.in.end());
    views.insert(views.begin() + static_cast<int64_t>(body_->place), result);
    for (const View& out : args.out)
      views.push_back({reinterpret_cast<std::byte*>(out.Row<float>(first)), out.stride});
    const RunContext alone{args.context.device, 1, 1, nullptr, args.context.isa};
    const std::span<const View> all = views;
    epilogue_->RunRows(
        {alone, all.first(all.size() - args.out.size()), all.last(args.out.size()), rows});
  }

  const ConvProgram* body_;  // Or null.
  Convolution conv_;
  TapWalk walk_;
  ConvolutionKernels kernels_;
  Precision precision_;
  decltype(ProductKernels::multiply) multiply_;
  size_t num_inputs_;
  std::optional<CompiledOp> epilogue_;
};

RowKernel MakeWithinRows(const KernelSpec& spec) {
  return [conv = PackedConvolution(spec)](const RowArgs& args) { conv.RunWithinRows(args); };
}

Kernel MakeAlongSequences(const KernelSpec& spec) {
  return [conv = PackedConvolution(spec)](const KernelArgs& args) { conv.RunAlongSequences(args); };
}

int64_t RowCost(const KernelSpec& spec) {
  if (const auto* body = dynamic_cast<const ConvProgram*>(spec.op.fused.get()))
    return Convolution(body->attrs, spec.In(0).shape, body->shape).row_cost();
  return Convolution(spec.op.attrs, spec.In(0).shape, spec.Out().shape).row_cost();
}

DefineOp DefinePacked(const char* type, bool along_sequences) {
  return DefineConvolution(type, along_sequences)
      .Internal()
      .Input("x")
      .Input("packed")
      .Input("rows", kOptional | kRepeated)
      .Attr("shape", AttrKind::kInts)
      .Attr("depth", AttrKind::kInt)
      .Infer([](InferContext& ctx) {
        ctx.Output(
            {DType::kFloat32, ctx.op().Ints("shape"), static_cast<int>(ctx.op().Int("depth"))});
      })
      .RowCost(RowCost);
}

const std::array kOperators = {
    DefineOp("pack_filters")
        .Internal()
        .Input("weights")
        .Input("bias")
        .Attr("groups", AttrKind::kInt)
        .Infer([](InferContext& ctx) {
          ctx.Output(DType::kFloat32,
                     Filters(ctx.In(0).shape, ctx.op().Int("groups")).PackedShape());
        })
        .PlannedKernel(MakePack),
    DefineOp("pack_narrow_filters")
        .Internal()
        .Input("weights")
        .Input("bias")
        .Attr("groups", AttrKind::kInt)
        .Attr("precision", AttrKind::kString)
        .Infer(InferNarrowPack)
        .Kernel(PackNarrowFilters),
    DefinePacked("packed_conv", false).RowWise().RowKernel(MakeWithinRows),
    DefinePacked("packed_sequence_conv", true).PlannedKernel(MakeAlongSequences),
    DefineOp("conv_program").Internal().RowWise().RowCost(RowCost).RowKernel(MakeWithinRows),
    DefineOp("sequence_conv_program").Internal().RowCost(RowCost).PlannedKernel(MakeAlongSequences),
};

}  // namespace

bool IsPackedConvolution(const Op& op) {
  return op.Is("packed_conv") || op.Is("packed_sequence_conv");
}

}  // namespace lodrt
