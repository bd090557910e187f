// conv:               a convolution within each row, with the attributes of sliding.h. The weights
//                     have the window's axes, then the inputs of one group, and then all outputs.
// sequence_conv:      the same along sequences. It may take bounds, as sliding.h describes.
//                       [[a b c] [d]] by (u v), causal -> [[av au+bv bu+cv] [dv]]
// sequence_conv_like: with the rows and the LoD of `like`. A stride gives several lengths the same
//                     result, so a gradient needs this to find its way back.

#include "operators/convolution/convolution.h"

#include <algorithm>

#include "operators/convolution/convolution_kernels.h"
#include "operators/expr.h"
#include "operators/primitives/launch.h"

namespace lodrt {
namespace {

constexpr size_t kRowInputs = 3;  // Where the inputs start that say which rows the result has.

// The type of the result, unless later inputs give it other rows.
VarType InferResult(InferContext& ctx) {
  const Sliding sliding = InferSliding(ctx);
  const Shape& weights = ctx.In(1).shape;
  const Shape& sizes = ctx.op().Ints("sizes");
  const int64_t groups = ctx.op().Int("groups");
  const int64_t inputs = ctx.In(0).shape.back();
  LODRT_REQUIRE(groups >= 1 && inputs % groups == 0,
                "{} has {} channels, which do not make {} equal groups.", ctx.Describe(0), inputs,
                groups);
  Shape wanted = sizes;
  wanted.push_back(inputs / groups);
  LODRT_REQUIRE(weights.size() == wanted.size() + 1 &&
                    std::equal(wanted.begin(), wanted.end(), weights.begin()),
                "{} has the shape {}, but must have {} and then an axis for the outputs. The last "
                "of those is the {} channels of {} over the {} groups.",
                ctx.Describe(1), FormatShape(weights), FormatShape(wanted), inputs, ctx.Describe(0),
                groups);
  LODRT_REQUIRE(weights.back() >= 1 && weights.back() % groups == 0,
                "{} has {} outputs, which do not make {} equal groups.", ctx.Describe(1),
                weights.back(), groups);
  LODRT_REQUIRE(ctx.In(2).shape == Shape{weights.back()},
                "{} has the shape {}, but needs one number for each of the {} outputs.",
                ctx.Describe(2), FormatShape(ctx.In(2).shape), weights.back());
  return sliding.Result(ctx.In(0), weights.back());
}

void InferAlongSequences(InferContext& ctx) {
  ctx.Output(InferResult(ctx));
  CheckBounds(ctx, kRowInputs);
}

void InferLike(InferContext& ctx) {
  const VarType result = InferResult(ctx);
  LODRT_REQUIRE(ctx.In(kRowInputs).depth > ctx.op().Int("level"),
                "{} has no sequences of that level.", ctx.Describe(kRowInputs));
  ctx.Output(result.WithDepth(ctx.In(kRowInputs).depth));
}

void Convolve(const RunContext& context, const Convolution& conv, const kernels::Grid& grid,
              DType dtype, int64_t rows, std::byte* out, const std::array<std::byte*, 3>& in) {
  VisitFloat(dtype, [&]<typename T>() {
    const auto typed = [](std::byte* data) { return reinterpret_cast<T*>(data); };
    ForRows(context,
            {rows * grid.out_positions(), conv.channels.all_outputs(),
             grid.taps() * std::min<int64_t>(conv.channels.inputs, 1 << 20)},
            kernels::Convolve<T>{grid, conv.channels, typed(out), typed(in[0]), typed(in[1]),
                                 typed(in[2])});
  });
}

Convolution ConvolutionOf(const KernelSpec& spec) {
  return {spec.op.attrs, spec.In(0).shape, spec.Out().shape};
}

RowKernel MakeWithinRows(const KernelSpec& spec) {
  return [conv = ConvolutionOf(spec), dtype = spec.Out().dtype](const RowArgs& args) {
    Convolve(args.context, conv, conv.grid(), dtype, args.rows * conv.images(), args.out[0].data,
             {args.in[0].data, args.in[1].data, args.in[2].data});
  };
}

Kernel MakeAlongSequences(const KernelSpec& spec) {
  return [conv = ConvolutionOf(spec)](const KernelArgs& args) {
    const SequenceGrid grid = GridOf(args, conv, std::span(args.op.inputs).subspan(kRowInputs));
    const LoDTensor& out = args.Allocate(grid.rows(), grid.lod());
    Convolve(args.context, conv, grid.grid(), out.dtype(), out.rows(), out.data(),
             {args.In(0).data(), args.In(1).data(), args.In(2).data()});
  };
}

// The weights that lead from the outputs of each group back to its inputs.
Expr Swapped(const Expr& weights, const Convolution& conv) {
  const auto [groups, inputs, outputs] = conv.channels;
  Shape shape = weights.type().shape;
  shape[shape.size() - 2] = outputs;
  shape.back() = groups * inputs;
  return weights.Apply("reshape", {}, {{"shape", Shape{-1, inputs, groups, outputs}}})
      .Apply("transpose", {}, {{"axes", Shape{0, 3, 2, 1}}})
      .Apply("reshape", {}, {{"shape", shape}});
}

// The attributes of the convolution that runs the other way. Within a row, its last padding brings
// it back to the size of x, whatever a stride left over.
Attrs Backwards(const Op& op, const Convolution& conv) {
  Attrs attrs = op.attrs;
  attrs["transposed"] = int64_t{op.Int("transposed") == 0};
  auto& padding = std::get<Shape>(attrs["padding"]);
  const kernels::Grid back = Reversed(conv.grid());
  const size_t in_row = padding.size() / 2 - (conv.is_along_sequences() ? 1 : 0);
  for (size_t i = 0; i < in_row; ++i) {
    const kernels::Axis& axis = back.axes[2 - i];
    if (!axis.transposed) continue;
    padding[padding.size() - 1 - 2 * i] = (back.in_sizes[2 - i] - 1) * axis.stride + axis.span() -
                                          axis.before - back.out_sizes[2 - i];
  }
  return attrs;
}

void Gradient(const GradContext& g) {
  const Op& op = g.op();
  RefuseGradientWithBounds(op, kRowInputs);
  const Convolution conv(op.attrs, g.InputType(0).shape, g.OutputType(0).shape);
  const bool along = conv.is_along_sequences();
  g.Add(0, [&] { return GradientOnInput(g, conv, g.Input(1), g.Grad()); });
  g.Add(1, [&] {
    return In(g).Apply(along ? "sequence_conv_weights_grad" : "conv_weights_grad", {Grad(g)},
                       op.attrs);
  });
  // Summing the rows first leaves little to sum within the row. But a step cannot read such a sum.
  const bool rows_first = g.builder().is_root() && g.OutputType(0).has_rows();
  g.Add(2, [&] { return rows_first ? Grad(g).Apply("sum_rows") : Grad(g); });
}

DefineOp Define(const char* type, bool along_sequences) {
  return DefineConvolution(type, along_sequences)
      .Input("x", kFloats)
      .Input("weight", kSameDType | kRowlessOnly)
      .Input("bias", kSameDType | kRowlessOnly)
      .RowCost([](const KernelSpec& spec) { return ConvolutionOf(spec).row_cost(); })
      .Gradient(Gradient);
}

const auto kConv = Define("conv", false)
                       .RowWise()
                       .Infer([](InferContext& ctx) { ctx.Output(InferResult(ctx)); })
                       .RowKernel(MakeWithinRows);

const auto kSequenceConv = Define("sequence_conv", true)
                               .Input("bound", kIntegers | kOptional | kRepeated)
                               .Infer(InferAlongSequences)
                               .PlannedKernel(MakeAlongSequences);

const auto kLike = Define("sequence_conv_like", true)
                       .Input("like", kRowsOnly)
                       .Infer(InferLike)
                       .PlannedKernel(MakeAlongSequences);

const bool kAlongTime = DefineTimeDependence("sequence_conv", Sliding::AlongTime);

}  // namespace

Convolution::Convolution(const Attrs& attrs, const Shape& in, const Shape& out)
    : Sliding(attrs, in) {
  const int64_t groups = std::get<int64_t>(attrs.at("groups"));
  channels = {groups, in.back() / groups, out.back() / groups};
}

int64_t Convolution::row_cost() const {
  double cost = 1;
  for (const int64_t factor :
       {images(), grid().out_positions(), grid().taps(), channels.inputs, channels.all_outputs()})
    cost *= static_cast<double>(factor);
  return static_cast<int64_t>(std::min(cost, 0x1p40));
}

bool IsConvolution(const Op& op) {
  return op.Is("conv") || op.Is("sequence_conv") || op.Is("sequence_conv_like");
}

bool HasConvolutions(const Program& program) {
  bool found = false;
  ForEachOp(program.ops, [&](const Op& op) { found = found || IsConvolution(op); });
  return found;
}

SequenceGrid GridOf(const KernelArgs& args, const Sliding& sliding, std::span<const Var> rows) {
  if (rows.size() == 1) return {args, sliding, args.In(0), args.frame.Tensor(rows[0])};
  return {args, sliding, args.In(0), rows};
}

Var GradientOnInput(const GradContext& g, const Convolution& conv, Var weights, Var gradient) {
  const Expr given(g.builder(), gradient);
  const bool along = conv.is_along_sequences();
  Vars inputs = {Swapped({g.builder(), weights}, conv),
                 given.Constant(0, {conv.channels.all_inputs()})};
  if (along) inputs.push_back(g.RowsOf(0));
  return given.Apply(along ? "sequence_conv_like" : "conv", inputs, Backwards(g.op(), conv));
}

DefineOp DefineConvolution(const std::string& type, bool along_sequences) {
  return DefineSliding(type, along_sequences)
      .Attr("groups", AttrKind::kInt)
      .Attr("transposed", AttrKind::kInt);
}

}  // namespace lodrt
