#include "engine/loop/fused_steps.h"

#include <array>

namespace lodrt {
namespace {

// A product is worth a call of its own on the CPU, so only a step of one row program is fused.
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

constinit std::array<decltype(&FuseSteps), 2> by_device = {InterpretedSteps::Fuse};

}  // namespace

std::unique_ptr<const FusedSteps> FuseSteps(std::span<const KernelSpec> step) {
  return step.empty() ? nullptr : by_device[static_cast<size_t>(step[0].device.kind())](step);
}

bool RegisterFusedSteps(DeviceKind device, decltype(&FuseSteps) fuse) {
  by_device[static_cast<size_t>(device)] = fuse;
  return true;
}

}  // namespace lodrt
