#pragma once

#include <string>
#include <vector>

#include "framework/ir/program.h"
#include "platform/error.h"

namespace lodrt {

// What an operator's inference rule works with. By the time the rule runs, the inputs and
// attributes fit the schema, and the inputs of an operator on rows have one depth. The rule
// checks the rest: whatever it lets pass, the kernel must be able to run.
class InferContext {
 public:
  // Runs the schema's checks and the rule. It may rewrite attributes to a normal form.
  static std::vector<VarType> Infer(const Program& program, Op& op);

  const Op& op() const { return op_; }
  size_t num_inputs() const { return op_.inputs.size(); }
  const VarType& In(size_t i) const { return program_.Type(op_.inputs[i]); }

  // For a message: `input x ("words")`.
  std::string Describe(size_t i) const;

  // Each checks an attribute against input 0, and rewrites it to count from the front.
  int64_t Axis();
  int Level();

  void SetAttr(const std::string& name, Attr value) { op_.attrs[name] = std::move(value); }

  void Output(VarType type);

  // For an operator on rows, whose class decides the depth.
  void Output(DType dtype, Shape shape) { Output({dtype, std::move(shape), output_depth_}); }

 private:
  InferContext(const Program& program, Op& op) : program_(program), op_(op) {}

  void CheckAttrs() const;
  void CheckInput(size_t i) const;
  int CommonDepth() const;

  const Program& program_;
  Op& op_;
  int output_depth_ = kRowless;
  std::vector<VarType> outputs_;
};

}  // namespace lodrt
