#include "engine/loop/fused_steps.h"

#include <algorithm>
#include <array>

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
      calls_.push_back(
          {op.def->kernels.rows ? op.def->kernels.rows(spec) : op.def->device_kernels[0](spec),
           op.inputs.size(), op.outputs.size()});
      row_cost_ += op.def->row_cost(spec);
      for (const Vars* vars : {&op.inputs, &op.outputs}) {
        for (const Var var : *vars) {
          const VarType& type = spec.program.Type(var);
          views_.push_back({nullptr, type.has_rows() ? type.width() : 0});
        }
      }
    }
  }

  // Only then is the loop's own work a part worth saving.
  bool Pays(const RunContext& /*context*/, int64_t rows) const override {
    constexpr int64_t kMaxStepCost = 1 << 14;
    return rows * row_cost_ <= kMaxStepCost;
  }

  void Run(const RunContext& context, std::span<const StepOperand> operands,
           std::span<const int64_t> batch_sizes) const override {
    std::vector<View> views = views_;
    for (size_t i = 0; i < views.size(); ++i)
      views[i].data = reinterpret_cast<std::byte*>(operands[i].first);
    int64_t start = 0;
    for (const int64_t rows : batch_sizes) {
      const View* next = views.data();
      for (const Call& call : calls_) {
        call.kernel({context, {next, call.inputs}, {next + call.inputs, call.outputs}, rows});
        next += call.inputs + call.outputs;
      }
      for (size_t i = 0; i < views.size(); ++i) {
        const StepOperand& operand = operands[i];
        float* data = operand.data + (operand.lags ? start : start + rows) * operand.advance;
        views[i].data = reinterpret_cast<std::byte*>(data);
      }
      start += rows;
    }
  }

 private:
  struct Call {
    RowKernel kernel;
    size_t inputs, outputs;
  };

  std::vector<Call> calls_;
  std::vector<View> views_;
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
