// Turns row-wise operators into the instructions of a row program.

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "engine/row_program/assembly.h"
#include "framework/ir/op_registry.h"

namespace lodrt {
namespace {

const Opcode* FindElementwise(const Op& op) {
#define LODRT_ENTRY(name, inputs, accepts, formula) {&FindOp(#name), Opcode::k_##name},
  static const std::map<const OpDef*, Opcode> opcodes = {{&FindOp("broadcast_to"), Opcode::kCopy},
                                                         {&FindOp("broadcast_rows"), Opcode::kCopy},
                                                         LODRT_ELEMENTWISE_FUNCTIONS(LODRT_ENTRY)};
#undef LODRT_ENTRY
  const auto found = opcodes.find(op.def);
  return found == opcodes.end() ? nullptr : &found->second;
}

bool IsReduction(const Op& op) { return op.Is("reduce_sum") || op.Is("reduce_max"); }

// The strides of a dense row within `rank` axes, to which its own are aligned as in broadcasting.
Shape StridesOf(const Shape& shape, size_t rank) {
  Shape strides(rank);
  int64_t stride = 1;
  for (size_t i = 1; i <= shape.size(); stride *= shape[shape.size() - i++])
    strides[rank - i] = shape[shape.size() - i] == 1 ? 0 : stride;
  return strides;
}

class Lowering {
 public:
  Lowering(const Program& program, const Vars& inputs) : program_(program) {
    for (int i = 0; i < std::ssize(inputs); ++i) {
      const VarType& type = program.Type(inputs[i]);
      values_[inputs[i]] = {assembly_.AddRow({Space::kInput, i, type.width(), !type.has_rows()})};
    }
  }

  void Add(const Op& op) {
    if (IsElementwise(op)) return AddElementwise(op);
    if (IsReduction(op)) return AddReduction(op);
    if (op.Is("matmul")) return AddMatmul(op);
    if (op.Is("transpose")) return AddTranspose(op);
    if (op.Is("concat")) return AddConcat(op);
    if (op.Is("split")) return AddSplit(op);
    values_[op.outputs[0]] = values_.at(op.inputs[0]);  // A reshape moves nothing.
  }

  RowProgram Finish(const Vars& outputs, DeviceKind device) {
    for (int i = 0; i < std::ssize(outputs); ++i) {
      const int64_t width = program_.Type(outputs[i]).width();
      const Value output{assembly_.AddRow({Space::kOutput, i, width})};
      Copy({width}, {output, {1}}, {values_.at(outputs[i]), {1}});
    }
    return Assemble(std::move(assembly_), device);
  }

 private:
  // Every value is dense, from some element of a row on. So the order in which a sum takes its
  // terms, and with it the result, depends on shapes alone and not on what was fused.
  struct Value {
    int row;
    int64_t offset = 0;
  };

  // How the loops of a nest move through a value.
  struct Access {
    Value value;
    Shape strides;
  };

  const Shape& ShapeOf(Var var) const { return program_.Type(var).shape; }
  Access Read(Var var, size_t rank) const {
    return {values_.at(var), StridesOf(ShapeOf(var), rank)};
  }
  Access Read(Var var) const { return Read(var, ShapeOf(var).size()); }

  Access Temporary(const Shape& shape) {
    const int row = assembly_.AddRow({Space::kScratch, 0, NumElements(shape)});
    return {{row}, StridesOf(shape, shape.size())};
  }

  Access Define(Var var) {
    Access access = Temporary(ShapeOf(var));
    values_[var] = access.value;
    return access;
  }

  Instruction& Emit(Opcode opcode, const Shape& sizes, const Access& out, const Access& a,
                    const Access& b) {
    const auto operand = [](const Access& access) {
      Operand result{Space::kScratch, access.value.row, access.value.offset, 0, {}};
      std::ranges::copy(access.strides, result.strides);
      return result;
    };
    Instruction& step = assembly_.steps.emplace_back();
    step.opcode = opcode;
    step.rank = static_cast<int>(sizes.size());
    std::ranges::copy(sizes, step.sizes);
    step.reduced_axis = Instruction::kNoAxis;
    step.out = operand(out);
    step.a = operand(a);
    step.c = step.b = operand(b);
    return step;
  }

  void Copy(const Shape& sizes, const Access& out, const Access& in) {
    Emit(Opcode::kCopy, sizes, out, in, in);
  }

  void AddElementwise(const Op& op) {
    const Opcode opcode = *FindElementwise(op);
    const Shape& sizes = ShapeOf(op.outputs[0]);
    // A copy has one operand, whatever else its operator reads.
    const Var second = opcode == Opcode::kCopy ? op.inputs.front() : op.inputs.back();
    Emit(opcode, sizes, Define(op.outputs[0]), Read(op.inputs.front(), sizes.size()),
         Read(second, sizes.size()));
  }

  void AddReduction(const Op& op) {
    const Access in = Read(op.inputs[0]);
    const Opcode opcode = op.Is("reduce_sum") ? Opcode::kSum : Opcode::kMax;
    Instruction& step = Emit(opcode, ShapeOf(op.inputs[0]), Define(op.outputs[0]), in, in);
    step.reduced_axis = static_cast<int>(op.Int("axis"));
  }

  // The loops are those of the result, (..., m, n), and then k.
  void AddMatmul(const Op& op) {
    Shape sizes = ShapeOf(op.outputs[0]);
    const size_t m = sizes.size() - 2;
    const size_t n = m + 1;
    const auto oriented = [&](size_t i, const char* attribute) {
      Access matrices = Read(op.inputs[i]);
      if (op.Int(attribute) != 0) std::swap(matrices.strides[m], matrices.strides[n]);
      return matrices;
    };
    Access a = oriented(0, "transpose_a");
    Access b = oriented(1, "transpose_b");
    const int64_t k = ShapeOf(op.inputs[0])[op.Int("transpose_a") != 0 ? m : n];
    if (a.strides[n] > 1 && b.strides[n] > 1) {
      // Neither along k nor along n would both have neighbouring elements for a vector.
      Shape shape = sizes;
      shape[m] = k;
      const Access copy = Temporary(shape);
      Copy(shape, copy, std::exchange(b, copy));
    }
    Access out = Define(op.outputs[0]);
    out.strides.push_back(0);
    a.strides.push_back(std::exchange(a.strides[n], 0));
    b.strides.push_back(std::exchange(b.strides[m], 0));
    if (k == 1) {
      for (Access* access : {&out, &a, &b}) access->strides.pop_back();
      Emit(Opcode::k_mul, sizes, out, a, b);
      return;
    }
    sizes.push_back(k);
    Instruction& step = Emit(Opcode::kSum, sizes, out, a, b);
    step.reduced_axis = step.rank - 1;
    step.multiplies = true;
  }

  void AddTranspose(const Op& op) {
    const Access source = Read(op.inputs[0]);
    Access in{source.value, {}};
    for (const int64_t axis : op.Ints("axes")) in.strides.push_back(source.strides[axis]);
    Copy(ShapeOf(op.outputs[0]), Define(op.outputs[0]), in);
  }

  void AddConcat(const Op& op) {
    const int64_t axis = op.Int("axis");
    const int64_t inner = AxisView(ShapeOf(op.outputs[0]), axis).inner;
    Access out = Define(op.outputs[0]);
    for (const Var part : op.inputs) {
      Copy(ShapeOf(part), out, Read(part));
      out.value.offset += ShapeOf(part)[axis] * inner;
    }
  }

  void AddSplit(const Op& op) {
    const int64_t axis = op.Int("axis");
    const AxisView whole(ShapeOf(op.inputs[0]), axis);
    Access in = Read(op.inputs[0]);
    for (const Var part : op.outputs) {
      if (whole.outer == 1) {
        values_[part] = in.value;
      } else {
        Copy(ShapeOf(part), Define(part), in);
      }
      in.value.offset += ShapeOf(part)[axis] * whole.inner;
    }
  }

  const Program& program_;
  Assembly assembly_;
  std::map<Var, Value> values_;
};

}  // namespace

bool HasInstructions(const Op& op) {
  return IsElementwise(op) || IsReduction(op) || op.Is("matmul") || OnlyMovesData(op);
}

bool IsElementwise(const Op& op) { return FindElementwise(op) != nullptr; }

bool OnlyMovesData(const Op& op) {
  return op.Is("concat") || op.Is("split") || op.Is("reshape") || op.Is("broadcast_to") ||
         op.Is("transpose");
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
  return "";
}

RowProgram Lower(const Program& program, std::span<const Op* const> ops, const Vars& inputs,
                 const Vars& outputs, DeviceKind device) {
  Lowering lowering(program, inputs);
  for (const Op* op : ops) lowering.Add(*op);
  return lowering.Finish(outputs, device);
}

}  // namespace lodrt
