// conv_weights_grad, sequence_conv_weights_grad: the gradient on the weights of a convolution, from
// its input x and the gradient on its result.

#include <algorithm>

#include "operators/convolution/convolution_kernels.h"
#include "operators/convolution/tap_walk.h"
#include "operators/expr.h"
#include "operators/primitives/launch.h"
#include "operators/primitives/running_total.h"
#include "operators/products/product_shape.h"

namespace lodrt {
namespace {

void Infer(InferContext& ctx) {
  const Sliding sliding = InferSliding(ctx);
  const VarType& x = ctx.In(0);
  const VarType& gradient = ctx.In(1);
  const int64_t groups = ctx.op().Int("groups");
  const bool has_rows_of_result =
      sliding.is_along_sequences() ? gradient.depth > sliding.level() : gradient.depth == x.depth;
  LODRT_REQUIRE(has_rows_of_result && !gradient.shape.empty() && gradient.width() > 0 &&
                    gradient.shape == sliding.Result(x, gradient.shape.back()).shape &&
                    groups >= 1 && x.shape.back() % groups == 0 &&
                    gradient.shape.back() % groups == 0,
                "{} is not the gradient of a convolution of {}.", ctx.Describe(1), ctx.Describe(0));
  Shape shape = ctx.op().Ints("sizes");
  shape.insert(shape.end(), {x.shape.back() / groups, gradient.shape.back()});
  ctx.Output({x.dtype, shape});
}

class WeightGradient {
 public:
  explicit WeightGradient(const KernelSpec& spec)
      : conv_(spec.op.attrs, spec.In(0).shape, spec.In(1).shape), sum_(spec.Out()) {
    if (spec.device.kind() != DeviceKind::kCpu || !spec.settings.optimize ||
        !HasTunedProduct(sum_.dtype))
      return;
    walk_.emplace(conv_);
    add_depthwise_ = ConvolutionKernelsFor(spec.settings.simd).add_depthwise_gradient;
    add_outer_sum_ = ProductKernelsFor(spec.settings.simd).add_outer_sum;
  }

  const Convolution& conv() const { return conv_; }

  // Adds the terms of `rows` output rows of `grid` to `out`.
  void Add(const RunContext& context, const kernels::Grid& grid, int64_t rows, std::byte* out,
           const std::byte* x, const std::byte* gradient) const {
    VisitFloat(sum_.dtype, [&]<typename T>() {
      const kernels::AddWeightGradient<T> job{grid,
                                              conv_.channels,
                                              reinterpret_cast<T*>(out),
                                              reinterpret_cast<const T*>(x),
                                              reinterpret_cast<const T*>(gradient),
                                              rows * grid.out_positions()};
      if constexpr (std::is_same_v<T, float>) {
        if (walk_) return AddOnThreads(context, job, rows);
      }
      const int64_t width = conv_.channels.all_outputs();
      ForRows(context, {sum_.width() / width, width, 16 * job.positions}, job);
    });
  }

 private:
  using Job = kernels::AddWeightGradient<float>;

  // The longest run of inputs that is gathered at once.
  static constexpr int64_t kMaxGathered = 384;

  // Each thread adds up its own rows, and the sums then meet in a fixed order.
  void AddOnThreads(const RunContext& context, const Job& job, int64_t rows) const {
    const int parts = context.ThreadsFor(rows, conv_.row_cost() / conv_.images());
    std::vector<LoDTensor> sums;
    for (int part = 1; part < parts; ++part)
      sums.push_back(context.device.Zeros(sum_.dtype, sum_.shape, kRowless));
    const RunContext share = context.Share(context.threads);
    const auto task = [&](int part) {
      Job own = job;
      if (part > 0) own.out = sums[part - 1].data<float>();
      AddRows(share, own, rows * part / parts, rows * (part + 1) / parts);
    };
    parts == 1 ? task(0) : RunTasks(parts, context.run_threads, std::cref(task));
    for (const LoDTensor& sum : sums)
      Accumulate(context, reinterpret_cast<std::byte*>(job.out), sum.data(), sum_.dtype,
                 sum.size());
  }

  void AddRows(const RunContext& context, const Job& job, int64_t begin, int64_t end) const {
    const int64_t row_floats = job.grid.out_positions() * job.channels.all_outputs();
    const int64_t block = RowsOfBlock(row_floats);
    RunningTotal total(context, reinterpret_cast<std::byte*>(job.out), sum_.dtype, sum_.width());
    for (int64_t first = begin; first < end; first += block) {
      const float* gradient = job.gradient + first * row_floats;
      walk_->Walk(job.grid, first, std::min(end, first + block), [&](const Patches& patches) {
        CheckInterrupt();
        total.MakeRoomFor(1);
        if (!job.channels.is_depthwise()) return AddDense(job, gradient, patches);
        add_depthwise_(patches, job.out, job.in, gradient, job.channels.groups);
      });
    }
    total.Settle();
  }

  // A product for each group and run of taps, on copies of a bounded size.
  void AddDense(const Job& job, const float* gradient, const Patches& patches) const {
    const auto [groups, inputs, outputs] = job.channels;
    const int64_t width = job.channels.all_outputs();
    thread_local std::vector<float> gathered;  // The product takes the thread's scratch for itself.
    gathered.resize(std::max<size_t>(gathered.size(), patches.count * (width + kMaxGathered)));
    float* const y = gathered.data();
    float* const x = y + patches.count * width;
    for (int64_t i = 0; i < patches.count; ++i)
      std::copy_n(gradient + patches.outputs[i], width, y + i * width);

    // Runs that follow each other in the weights share a product, as narrow ones would be slow.
    for (int64_t group = 0; group < groups; ++group) {
      const TapRun* run = patches.taps;
      const TapRun* const last = run + patches.num_taps;
      for (int64_t done = 0; run != last;) {
        const int64_t line = run->weight + done;
        int64_t k = 0;
        for (const TapRun* next = run; next != last && next->weight <= line + k && k < kMaxGathered;
             ++next)
          k = std::min(kMaxGathered, next->weight + next->length - line);
        for (int64_t column = 0; column < k;) {
          const int64_t length = std::min(k - column, run->length - done);
          const float* source = job.in + group * inputs + run->input + done;
          for (int64_t i = 0; i < patches.count; ++i)
            std::copy_n(source + patches.inputs[i], length, x + i * k + column);
          column += length;
          done = (done + length) % run->length;
          if (done == 0) ++run;
        }
        add_outer_sum_({job.out + line * width + group * outputs, x, y + group * outputs,
                        patches.count, k, outputs, width});
      }
    }
  }

  Convolution conv_;
  VarType sum_;
  std::optional<TapWalk> walk_;  // Only for the tuned kernels.
  decltype(ConvolutionKernels::add_depthwise_gradient) add_depthwise_ = nullptr;
  decltype(ProductKernels::add_outer_sum) add_outer_sum_ = nullptr;
};

RowKernel MakeWithinRows(const KernelSpec& spec) {
  return [gradient = WeightGradient(spec)](const RowArgs& args) {
    gradient.Add(args.context, gradient.conv().grid(), args.rows * gradient.conv().images(),
                 args.out[0].data, args.in[0].data, args.in[1].data);
  };
}

Kernel MakeAlongSequences(const KernelSpec& spec) {
  return [gradient = WeightGradient(spec)](const KernelArgs& args) {
    const SequenceGrid grid(args, gradient.conv(), args.In(0), args.In(1));
    const LoDTensor& out = args.Allocate(kRowless);
    args.context.device.Zero(out.data(), out.bytes());
    gradient.Add(args.context, grid.grid(), grid.rows(), out.data(), args.In(0).data(),
                 args.In(1).data());
  };
}

// The result is linear in both inputs, and its gradient stands where the convolution had weights.
void Gradient(const GradContext& g) {
  const Convolution conv(g.op().attrs, g.InputType(0).shape, g.InputType(1).shape);
  const bool along = conv.is_along_sequences();
  g.Add(0, [&] { return GradientOnInput(g, conv, g.Grad(), g.Input(1)); });
  g.Add(1, [&] {
    Vars inputs = {Grad(g), Grad(g).Constant(0, {conv.channels.all_outputs()})};
    if (along) inputs.push_back(g.RowsOf(1));
    return In(g).Apply(along ? "sequence_conv_like" : "conv", inputs, g.op().attrs);
  });
}

DefineOp Define(const char* type, bool along_sequences) {
  return DefineConvolution(type, along_sequences)
      .Input("x", kFloats)
      .Input("gradient", kSameDType)
      .Infer(Infer)
      .Gradient(Gradient)
      .RowCost([](const KernelSpec& spec) {
        return Convolution(spec.op.attrs, spec.In(0).shape, spec.In(1).shape).row_cost();
      });
}

const auto kWithinRows = Define("conv_weights_grad", false).RowSum().RowKernel(MakeWithinRows);
const auto kAlongSequences =
    Define("sequence_conv_weights_grad", true).PlannedKernel(MakeAlongSequences);

}  // namespace
}  // namespace lodrt
