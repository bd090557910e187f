// row_program: as row_program.h describes. passes/fuse_rows.cc makes it.

#include "engine/row_program/row_program.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "engine/row_program/interpreter.h"
#include "engine/row_program/nest.h"
#include "engine/row_program/sweeps.h"
#include "framework/ir/op_registry.h"

namespace lodrt {
namespace {

RowKernel MakeKernel(const KernelSpec& spec) {
  const RowProgram& program = RowProgramOf(spec.op);
  return
      [&program, interpreter = RowInterpreter(program, spec.settings.simd)](const RowArgs& args) {
        args.context.ParallelFor(args.rows, program.row_cost, [&](int64_t begin, int64_t end) {
          interpreter.Run(args, begin, end);
        });
      };
}

const auto kRowProgram =
    DefineOp("row_program")
        .Internal()
        .RowWise()
        .RowCost([](const KernelSpec& spec) { return RowProgramOf(spec.op).row_cost; })
        .RowKernelOn(DeviceKind::kCpu, MakeKernel);

}  // namespace

std::optional<std::string> RowProgram::Fingerprint() const {
  std::string text;
  for (const Instruction& step : instructions) {
    text += fmt::format("{} {} {} {} {}", static_cast<int>(step.opcode), SizesOf(step),
                        step.reduced_axis, step.multiplies, step.adds);
    for (const Operand* operand : OperandsOf(step)) {
      text += fmt::format(", {} {} {} {} {}", static_cast<int>(operand->space), operand->index,
                          operand->offset, operand->row_stride, operand->strides);
    }
    text += ';';
  }
  return text;
}

// It may, if no element of the input is read after its place has been written. `s = s * a` and then
// `y = sum(s)` passes, as that sum reads the output. A sum of the old s at that point would not.
bool RowProgram::CanOverwrite(int input, int output) const {
  int64_t written = 0;  // No element from here on has been written yet.
  const auto writes = [&](const Instruction& step) {
    return step.out.space == Space::kOutput && step.out.index == output;
  };
  for (size_t i = 0; i < instructions.size(); ++i) {
    const Instruction& step = instructions[i];
    for (const Operand* in : InputsOf(step)) {
      if (in->space != Space::kInput || in->index != input) continue;
      const auto disturbs = [&](const Instruction& writer) {
        return writes(writer) && !CanRunInPlace(writer, *in);
      };
      if (in->offset < written || std::ranges::any_of(RestOfSweep(instructions, i), disturbs))
        return false;
    }
    if (writes(step)) written = std::max(written, step.out.offset + Extent(step, step.out));
  }
  return true;
}

}  // namespace lodrt
