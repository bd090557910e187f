// `row_program` on a GPU. It is compiled if it can be, and otherwise interpreted.

#include <algorithm>

#include "engine/row_program/cuda/interpreter_kernels.h"
#include "engine/row_program/cuda/row_source.h"
#include "engine/row_program/nest.h"
#include "framework/ir/op_registry.h"
#include "operators/primitives/cuda/jit.h"
#include "operators/primitives/cuda/launchers.h"

namespace lodrt::cuda {
namespace {

void ListOperands(float** out, const RowArgs& args) {
  for (const auto views : {args.in, args.out}) {
    for (const View& view : views) *out++ = view.Row<float>(0);
  }
}

RowKernel Compiled(const RowSource& source) {
  const JitKernel kernel(
      "#include \"engine/row_program/cuda/row_source.cuh\"\n"
      "using namespace lodrt::jit;\n" +
      source.text +
      "extern \"C\" __global__ void __launch_bounds__(kBlockSize)\n"
      "Run(const __grid_constant__ RowKernel<Program> kernel) { kernel(); }\n");
  return [kernel, teams = source.teams, shared_floats = source.shared_floats](const RowArgs& args) {
    // As RowKernel of row_source.cuh has them. The launch copies only the operands that it has.
    struct {
      int64_t rows;
      float* operands[kMaxRowOperands];
    } arguments{args.rows, {}};
    ListOperands(arguments.operands, args);
    kernel.Launch({Parts(args.rows, teams), shared_floats}, &arguments);
  };
}

RowKernel Interpreted(const RowProgram& program, const Device& device) {
  const Buffer instructions = device.Upload(std::as_bytes(std::span(program.instructions)));
  const int64_t widest = Volume(std::ranges::max(program.instructions, {}, Volume));
  return [&program, instructions, widest](const RowArgs& args) {
    kernels::InterpretRow kernel{reinterpret_cast<const Instruction*>(instructions.get()),
                                 static_cast<int>(program.instructions.size()),
                                 static_cast<int>(args.in.size()),
                                 {}};
    ListOperands(kernel.operands, args);
    args.context.device.Enqueue({typeid(kernel), &kernel, args.rows, widest,
                                 program.scratch_floats * int64_t{sizeof(float)}});
  };
}

RowKernel MakeKernel(const KernelSpec& spec) {
  const RowProgram& program = RowProgramOf(spec.op);
  const auto source = spec.settings.cuda_jit ? WriteRowSource(program, "Program") : std::nullopt;
  return source ? Compiled(*source) : Interpreted(program, spec.device);
}

const auto kRowProgram = DefineOp("row_program").RowKernelOn(DeviceKind::kCuda, MakeKernel);

}  // namespace
}  // namespace lodrt::cuda
