// All the steps of a chunk as one persistent kernel, for a step of products and row programs.
//
// A launch takes several microseconds, which is more than a step of a narrow cell. And a product of
// a few rows spends its time on reading the weights. So this kernel reads them once, into the
// registers of as few blocks as can hold them: one for an LSTM of width 64, eight for 256, and 128
// for 1,024. Such a group of blocks takes its own sequences through all the steps, and never waits
// for another group. Values pass between operators through the loop's ordinary slots.

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <optional>

#include "engine/loop/fused_steps.h"
#include "engine/row_program/cuda/row_source.h"
#include "framework/ir/product.h"
#include "operators/primitives/cuda/jit.h"
#include "operators/primitives/cuda/launchers.h"
#include "operators/primitives/move.h"
#include "operators/products/product_shape.h"
#include "platform/cuda/context.h"

namespace lodrt::cuda {
namespace {

// A thread has 255 registers, and the row programs need the rest.
constexpr int64_t kWeightsPerThread = 128;

// They must fit in the 4 KiB of a launch's arguments.
constexpr size_t kMaxOperands = 120;

// A group takes its rows one by one. Past about this many, cuBLAS should be faster, launches
// included. The number is an estimate.
constexpr int64_t kMaxGroupRows = 48;

// As in Group.
constexpr int64_t kArrivalsBytes = 128;

// How the threads of a block share a product, as ResidentProduct takes it.
struct ProductLayout {
  static constexpr int64_t kMaxTileRows = 8;

  ProductLayout(const KernelSpec& spec, int64_t blocks)
      : shape(spec.In(0), spec.Out()),
        transposed(AsProduct(spec.program, spec.op)->transposed),
        columns(RoundUp(Parts(shape.n, blocks), 4)),
        slices(std::clamp<int64_t>(4 * kBlockSize / columns, 1, Parts(shape.k, 4))),
        quads(Parts(shape.k, 4 * slices)),
        floats_per_row(slices * (4 * quads + columns + 4)),
        tile_rows(std::min(kMaxTileRows, kMaxSharedFloats / floats_per_row)) {}

  bool fits() const { return columns <= 4 * kBlockSize && tile_rows > 0; }
  int64_t weights_per_thread() const { return 16 * quads; }

  std::string Type() const {
    return fmt::format("ResidentProduct<{}, {}, {}, {}, {}, {}, {}>", shape.k, shape.n, transposed,
                       columns, slices, quads, tile_rows);
  }

  ProductShape shape;
  bool transposed;
  int64_t columns, slices, quads, floats_per_row, tile_rows;
};

// A float32 product of one vector for each row, onto no sum.
bool IsPlainProduct(const KernelSpec& spec) {
  const std::optional<Product> product = AsProduct(spec.program, spec.op);
  return product && product->IsPlain(Product::Form::kLinear) && !product->has_addend() &&
         product->dtype == DType::kFloat32 && spec.In(0).has_rows() &&
         spec.In(0).shape.size() == 1 && spec.In(0).width() > 0 && spec.Out().width() > 0;
}

// The fewest that hold all the weights of a step, if the GPU has that many.
std::optional<int64_t> BlocksFor(std::span<const KernelSpec> step, int64_t multiprocessors) {
  for (int64_t blocks = 1; blocks <= multiprocessors; ++blocks) {
    bool fits = true;
    int64_t weights = 0;
    for (const KernelSpec& spec : step) {
      if (!IsPlainProduct(spec)) continue;
      const ProductLayout layout(spec, blocks);
      fits &= layout.fits();
      weights += layout.weights_per_thread();
    }
    if (fits && weights <= kWeightsPerThread) return blocks;
  }
  return std::nullopt;
}

struct Source {
  std::string text;
  int64_t shared_floats = 0;
};

std::optional<Source> WriteSource(std::span<const KernelSpec> step, int64_t blocks) {
  Source source;
  std::string programs;
  std::string weights;
  std::string body;
  size_t operands = 0;
  for (size_t i = 0; i < step.size(); ++i) {
    const Op& op = step[i].op;
    if (IsPlainProduct(step[i])) {
      const ProductLayout layout(step[i], blocks);
      weights += fmt::format("const {} product{}(group.Operand({}), group.member());\n",
                             layout.Type(), i, operands + 1);
      body += fmt::format("product{}(group.Operand({}), group.Operand({}), group.rows());\n", i,
                          operands, operands + 2);
      source.shared_floats =
          std::max(source.shared_floats, layout.tile_rows * layout.floats_per_row);
    } else {
      if (!op.Is("row_program") || !step[i].Out().has_rows()) return std::nullopt;
      const auto program = WriteRowSource(RowProgramOf(op), fmt::format("Program{}", i));
      if (!program) return std::nullopt;
      programs += program->text;
      body += fmt::format("group.RunProgram<Program{}>({});\n", i, operands);
      source.shared_floats = std::max(source.shared_floats, program->shared_floats);
    }
    // A row stays with one block from one row program to the next, but a product involves them all.
    const bool crosses_blocks =
        IsPlainProduct(step[i]) || IsPlainProduct(step[(i + 1) % step.size()]);
    body += crosses_blocks ? "group.Sync();\n" : "__syncthreads();\n";
    operands += op.inputs.size() + op.outputs.size();
  }
  if (operands > kMaxOperands) return std::nullopt;
  source.text = fmt::format(
      "#include \"engine/loop/cuda/persistent_steps.cuh\"\n"
      "using namespace lodrt::jit;\n"
      "{0}"
      "extern \"C\" __global__ void __launch_bounds__(kBlockSize, 1)\n"
      "Run(const __grid_constant__ StepArguments<{1}> arguments) {{\n"
      "Group<{2}, {1}> group(arguments);\n"
      "{3}"
      "while (group.NextStep()) {{\n{4}}}\n}}\n",
      programs, operands, blocks, weights, body);
  return source;
}

class PersistentSteps final : public FusedSteps {
 public:
  static std::unique_ptr<const FusedSteps> Fuse(std::span<const KernelSpec> step) {
    if (!step[0].settings.cuda_jit || step.size() > kMaxOperands) return nullptr;
    const int64_t multiprocessors = Context().Multiprocessors();
    const std::optional<int64_t> blocks = BlocksFor(step, multiprocessors);
    std::optional<Source> source = blocks ? WriteSource(step, *blocks) : std::nullopt;
    if (!source) return nullptr;
    return std::make_unique<PersistentSteps>(std::move(*source), *blocks, multiprocessors);
  }

  PersistentSteps(Source source, int64_t blocks, int64_t multiprocessors)
      : kernel_(std::move(source.text)),
        shared_floats_(source.shared_floats),
        blocks_(blocks),
        multiprocessors_(multiprocessors) {}

  bool Pays(const RunContext& /*context*/, int64_t rows) const override {
    return rows <= kMaxGroupRows * MaxGroups();
  }

  void Run(const RunContext& context, std::span<const StepOperand> operands,
           std::span<const int64_t> batch_sizes) const override {
    const Device& device = context.device;
    const int64_t groups = std::min(batch_sizes.front(), MaxGroups());
    const DeviceIndex sizes(device, batch_sizes);
    Buffer arrivals;
    if (blocks_ > 1) {
      arrivals = device.pool().Allocate(groups * kArrivalsBytes);
      device.Zero(arrivals.get(), groups * kArrivalsBytes);
    }
    // As StepArguments has them. The launch copies only the operands that it has.
    struct {
      const int64_t* batch_sizes;
      int64_t steps;
      std::byte* arrivals;
      StepOperand operands[kMaxOperands];
    } arguments{sizes.data(), sizes.size(), arrivals.get(), {}};
    std::ranges::copy(operands, arguments.operands);
    kernel_.Launch({groups * blocks_, shared_floats_, /*cooperative=*/blocks_ > 1}, &arguments);
  }

 private:
  // A block fills a multiprocessor's registers, so a loop leaves room for the one beside it.
  int64_t MaxGroups() const {
    return std::max<int64_t>(1, multiprocessors_ / blocks_ / (Fork::IsOpen() ? 2 : 1));
  }

  const JitKernel kernel_;
  const int64_t shared_floats_;
  const int64_t blocks_;  // Of a group.
  const int64_t multiprocessors_;
};

const bool kRegistered = RegisterFusedSteps(DeviceKind::kCuda, PersistentSteps::Fuse);

}  // namespace
}  // namespace lodrt::cuda
