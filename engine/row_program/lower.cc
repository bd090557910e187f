// Turns row-wise operators into the instructions of a row program.

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "engine/row_program/assembler.h"
#include "framework/ir/op_registry.h"
#include "operators/primitives/broadcast.h"

namespace lodrt {
namespace {

using Slice = Assembler::Slice;

// A row with several axes may need an instruction for each of its runs. Past this many, the
// operator stays on its plain kernel.
constexpr int64_t kMaxRuns = 64;

const Opcode* FindElementwise(const Op& op) {
#define LODRT_ENTRY(name, inputs, accepts, formula) {&FindOp(#name), Opcode::k_##name},
  static const std::map<const OpDef*, Opcode> opcodes = {{&FindOp("broadcast_to"), Opcode::kCopy},
                                                         {&FindOp("broadcast_rows"), Opcode::kCopy},
                                                         LODRT_ELEMENTWISE_FUNCTIONS(LODRT_ENTRY)};
#undef LODRT_ENTRY
  const auto found = opcodes.find(op.def);
  return found == opcodes.end() ? nullptr : &found->second;
}

// The two operands of an elementwise instruction. A copy has one, whatever else its operator reads.
std::pair<Var, Var> Operands(const Op& op) {
  return {op.inputs.front(),
          *FindElementwise(op) == Opcode::kCopy ? op.inputs.front() : op.inputs.back()};
}

Broadcast Layout(const Program& program, const Op& op) {
  const auto [a, b] = Operands(op);
  return {program.Type(op.outputs[0]).shape, program.Type(a).shape, program.Type(b).shape};
}

bool IsReduction(const Op& op) { return op.Is("reduce_sum") || op.Is("reduce_max"); }

class Lowering {
 public:
  Lowering(const Program& program, const Vars& inputs) : program_(program) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      values_[inputs[i]] = assembler_.Input(static_cast<int>(i), program.Type(inputs[i]));
    }
  }

  void Add(const Op& op) {
    if (FindElementwise(op) != nullptr) return AddElementwise(op);
    if (IsReduction(op)) return AddReduction(op);
    if (op.Is("concat")) return AddConcat(op);
    if (op.Is("split")) return AddSplit(op);
    values_[op.outputs[0]] = values_.at(op.inputs[0]);  // A reshape moves nothing.
  }

  RowProgram Finish(const Vars& outputs, DeviceKind device) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      const int64_t width = program_.Type(outputs[i]).width();
      assembler_.Emit(Opcode::kCopy, width, assembler_.Output(static_cast<int>(i), width),
                      values_.at(outputs[i]));
    }
    return assembler_.Finish(device);
  }

 private:
  Slice Define(Var var) { return values_[var] = assembler_.Temporary(program_.Type(var).width()); }
  AxisView Along(const Op& op, Var var) const { return {program_.Type(var).shape, op.Int("axis")}; }

  void AddElementwise(const Op& op) {
    const auto [a, b] = Operands(op);
    const Broadcast layout = Layout(program_, op);
    const Slice out = Define(op.outputs[0]);
    for (int64_t run = 0; run < layout.runs(); ++run) {
      assembler_.Emit(*FindElementwise(op), layout.run_length(), out.At(run * layout.run_length()),
                      values_.at(a).At(layout.Start(0, run), layout.Repeats(0)),
                      values_.at(b).At(layout.Start(1, run), layout.Repeats(1)));
    }
  }

  void AddReduction(const Op& op) {
    const AxisView view = Along(op, op.inputs[0]);
    const Slice in = values_.at(op.inputs[0]);
    const Slice out = Define(op.outputs[0]);
    const Opcode opcode = op.Is("reduce_sum") ? Opcode::kSum : Opcode::kMax;
    for (int64_t run = 0; run < view.outer; ++run) {
      assembler_.Emit(opcode, view.size, out.At(run), in.At(run * view.size));
    }
  }

  void AddConcat(const Op& op) {
    const AxisView whole = Along(op, op.outputs[0]);
    Slice out = Define(op.outputs[0]);
    for (int64_t run = 0; run < whole.outer; ++run) {
      for (const Var part : op.inputs) {
        const int64_t length = Along(op, part).size * whole.inner;
        assembler_.Emit(Opcode::kCopy, length, out, values_.at(part).At(run * length));
        out = out.At(length);
      }
    }
  }

  void AddSplit(const Op& op) {
    const AxisView whole = Along(op, op.inputs[0]);
    Slice in = values_.at(op.inputs[0]);
    for (const Var part : op.outputs) {
      const int64_t length = Along(op, part).size * whole.inner;
      if (whole.outer == 1) {
        values_[part] = in;
      } else {
        const Slice out = Define(part);
        for (int64_t run = 0; run < whole.outer; ++run) {
          assembler_.Emit(Opcode::kCopy, length, out.At(run * length),
                          in.At(run * whole.size * whole.inner));
        }
      }
      in = in.At(length);
    }
  }

  const Program& program_;
  Assembler assembler_;
  std::map<Var, Slice> values_;
};

}  // namespace

bool HasInstructions(const Op& op) {
  return FindElementwise(op) != nullptr || IsReduction(op) || op.Is("concat") || op.Is("split") ||
         op.Is("reshape");
}

bool OnlyMovesData(const Op& op) {
  return op.Is("concat") || op.Is("split") || op.Is("reshape") || op.Is("broadcast_to");
}

std::string WhyNotLowered(const Program& program, const Op& op) {
  if (!HasInstructions(op))
    return "This operator has no vector instructions, so it runs between row programs.";
  for (const Var var : {op.inputs[0], op.outputs[0]}) {
    const DType dtype = program.Type(var).dtype;
    if (dtype == DType::kFloat32) continue;
    return fmt::format("A row program holds only float32, and this is {}. {}", DTypeName(dtype),
                       IsFloat(dtype) ? "Use float32." : "If it is slow, cast to float32 first.");
  }
  const auto is_empty = [&](Var var) { return program.Type(var).width() == 0; };
  if (std::ranges::any_of(op.inputs, is_empty) || std::ranges::any_of(op.outputs, is_empty))
    return "One of its rows has no elements.";
  if (op.inputs.size() + op.outputs.size() > kMaxRowOperands) {
    return fmt::format("A row program has at most {} operands. Join or split fewer at once.",
                       kMaxRowOperands);
  }
  if (op.Is("reshape")) return "";

  int64_t runs = 0;
  if (FindElementwise(op) != nullptr) {
    runs = Layout(program, op).runs();
  } else {
    const AxisView view(program.Type(op.inputs[0]).shape, op.Int("axis"));
    if (IsReduction(op) && view.inner > 1)
      return "A row program reduces only along the last axis. Put that axis last.";
    runs = view.outer;
  }
  if (runs <= kMaxRuns) return "";
  return fmt::format(
      "Its row falls into {} runs of neighbouring elements, and a row program takes at most {}. "
      "Put the longest axis last, or use fewer axes.",
      runs, kMaxRuns);
}

RowProgram Lower(const Program& program, std::span<const Op* const> ops, const Vars& inputs,
                 const Vars& outputs, DeviceKind device) {
  Lowering lowering(program, inputs);
  for (const Op* op : ops) lowering.Add(*op);
  return lowering.Finish(outputs, device);
}

}  // namespace lodrt
