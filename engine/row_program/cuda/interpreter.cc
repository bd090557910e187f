// `row_program` on a GPU.

#include <algorithm>

#include "engine/row_program/cuda/interpreter_kernels.h"
#include "engine/row_program/row_program.h"
#include "framework/ir/op_registry.h"

namespace lodrt::cuda {
namespace {

RowKernel MakeKernel(const KernelSpec& spec) {
  const RowProgram& program = RowProgramOf(spec.op);
  const Buffer instructions = spec.device.Upload(std::as_bytes(std::span(program.instructions)));
  const int64_t widest = std::ranges::max(program.instructions, {}, &Instruction::width).width;
  return [&program, instructions, widest](const RowArgs& args) {
    kernels::InterpretRow kernel{reinterpret_cast<const Instruction*>(instructions.get()),
                                 static_cast<int>(program.instructions.size()),
                                 static_cast<int>(args.in.size()),
                                 {}};
    float** next = kernel.operands;
    for (const auto views : {args.in, args.out}) {
      for (const View& view : views) *next++ = view.Row<float>(0);
    }
    args.context.device.Enqueue({typeid(kernel), &kernel, args.rows, widest,
                                 program.scratch_floats * int64_t{sizeof(float)}});
  };
}

const auto kRowProgram = DefineOp("row_program").RowKernelOn(DeviceKind::kCuda, MakeKernel);

}  // namespace
}  // namespace lodrt::cuda
