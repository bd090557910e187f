#include "engine/loop/fused_steps.h"

#include <algorithm>
#include <array>
#include <optional>

#include "engine/product/packed_linear.h"
#include "framework/ir/op_registry.h"

namespace lodrt {
namespace {

// A step of one row program, whose interpreter takes many steps at once.
class InterpretedSteps final : public FusedSteps {
 public:
  static std::unique_ptr<const FusedSteps> Fuse(std::span<const KernelSpec> step) {
    if (step.size() != 1 || !step[0].op.Is("row_program")) return nullptr;
    return std::make_unique<InterpretedSteps>(RowProgramOf(step[0].op), step[0].settings.simd);
  }

  InterpretedSteps(const RowProgram& program, int64_t simd_target)
      : interpreter_(program, simd_target), row_cost_(program.row_cost) {}

  bool Pays(const RunContext& context, int64_t rows) const override {
    return context.ThreadsFor(rows, row_cost_) == 1;
  }

  void Run(const RunContext& /*context*/, std::span<const StepOperand> operands,
           std::span<const int64_t> batch_sizes) const override {
    interpreter_.RunSteps(operands, batch_sizes);
  }

 private:
  const RowInterpreter interpreter_;
  const int64_t row_cost_;
};

// Calls the kernels of a small step in turn, with none of the loop's own work between them.
class ChainedSteps final : public FusedSteps {
 public:
  static std::unique_ptr<const FusedSteps> Fuse(std::span<const KernelSpec> step) {
    const auto fits = [](const KernelSpec& spec) {
      const auto holds_floats = [&](Var var) {
        return spec.program.Type(var).dtype == DType::kFloat32;
      };
      return (spec.op.Is("row_program") || spec.op.Is("packed_linear")) && spec.Out().has_rows() &&
             std::ranges::all_of(spec.op.inputs, holds_floats);
    };
    return std::ranges::all_of(step, fits) ? std::make_unique<ChainedSteps>(step) : nullptr;
  }

  explicit ChainedSteps(std::span<const KernelSpec> step) {
    for (const KernelSpec& spec : step) {
      const Op& op = spec.op;
      Call& call = calls_.emplace_back(Call{op.inputs.size() + op.outputs.size()});
      row_cost_ += op.def->row_cost(spec);
      if (op.Is("packed_linear")) {
        call.product.emplace(spec);
      } else {
        call.program.emplace(RowProgramOf(op), spec.settings.simd);
        scratch_bytes_ = std::max(scratch_bytes_, call.program->scratch_bytes());
      }
    }
  }

  // Only then is the loop's own work a part worth saving.
  bool Pays(const RunContext& /*context*/, int64_t rows) const override {
    constexpr int64_t kMaxStepCost = 1 << 14;
    return rows * row_cost_ <= kMaxStepCost;
  }

  void Run(const RunContext& /*context*/, std::span<const StepOperand> operands,
           std::span<const int64_t> batch_sizes) const override {
    // A product may take the thread's scratch for itself.
    thread_local std::vector<CacheLine> scratch;
    scratch.resize(std::max<size_t>(scratch.size(), scratch_bytes_ / kAlignment + 1));
    RowInterpreter::Places places;
    places.back() = reinterpret_cast<float*>(scratch.data());
    int64_t start = 0;
    int64_t previous = 0;
    for (const int64_t rows : batch_sizes) {
      const StepOperand* operand = operands.data();
      for (const Call& call : calls_) {
        for (size_t i = 0; i < call.operands; ++i, ++operand) {
          places[i] = start == 0 ? operand->first : operand->At(start, previous);
        }
        if (call.program) call.program->RunTiles(places, rows);
        if (call.product) call.product->Run(places.data(), rows);
      }
      previous = start;
      start += rows;
    }
  }

 private:
  struct alignas(kAlignment) CacheLine {
    float floats[kAlignment / sizeof(float)];
  };

  // It has a program or a product.
  struct Call {
    size_t operands;
    std::optional<RowInterpreter> program = {};
    std::optional<PackedLinear> product = {};
  };

  std::vector<Call> calls_;
  int64_t scratch_bytes_ = 0;
  int64_t row_cost_ = 0;
};

std::unique_ptr<const FusedSteps> FuseOnCpu(std::span<const KernelSpec> step) {
  auto interpreted = InterpretedSteps::Fuse(step);
  return interpreted != nullptr ? std::move(interpreted) : ChainedSteps::Fuse(step);
}

constinit std::array<decltype(&FuseSteps), 2> by_device = {FuseOnCpu};

}  // namespace

std::unique_ptr<const FusedSteps> FuseSteps(std::span<const KernelSpec> step) {
  return step.empty() ? nullptr : by_device[static_cast<size_t>(step[0].device.kind())](step);
}

bool RegisterFusedSteps(DeviceKind device, decltype(&FuseSteps) fuse) {
  by_device[static_cast<size_t>(device)] = fuse;
  return true;
}

}  // namespace lodrt
