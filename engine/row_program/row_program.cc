// row_program: as row_program.h describes. passes/fuse_rows.cc makes it.

#include "engine/row_program/row_program.h"

#include <fmt/format.h>

#include "engine/row_program/interpreter.h"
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
    text += fmt::format("{} {} {}", static_cast<int>(step.opcode), step.width, step.adds);
    for (const Operand& operand : {step.out, step.a, step.b, step.c}) {
      text += fmt::format(", {} {} {} {} {}", static_cast<int>(operand.space), operand.index,
                          operand.offset, operand.stride, operand.repeats);
    }
    text += ';';
  }
  return text;
}

}  // namespace lodrt
