#include "framework/ir/op_registry.h"

#include <algorithm>

#include "platform/error.h"

namespace lodrt {
namespace {

// Never destroyed: a host program may drop its last plan after static destructors have run.
std::map<std::string, OpDef, std::less<>>& Registry() {
  static auto* const registry = new std::map<std::string, OpDef, std::less<>>;
  return *registry;
}

}  // namespace

DefineOp::DefineOp(const std::string& type) : def_(&Registry()[type]) { def_->type = type; }

DefineOp& DefineOp::Product(ProductKind kind) {
  def_->product = kind;
  return kind.form == ProductKind::Form::kLinear ? RowWise() : RowSum();
}

DefineOp& DefineOp::Input(const std::string& name, unsigned accepts) {
  def_->inputs.push_back({name, accepts});
  return *this;
}

DefineOp& DefineOp::Moves(std::vector<size_t> inputs, bool (*rule)(const Op&)) {
  def_->moved_inputs = std::move(inputs);
  return Set(def_->moves, rule);
}

DefineOp& DefineOp::Kernel(void (*kernel)(const KernelArgs&)) {
  return PlannedKernel([kernel](const KernelSpec&) { return lodrt::Kernel(kernel); });
}

bool MixesSamples(const Program& program, const Op& op, const std::vector<VarType>& outputs) {
  if (op.def->batch_role == BatchRole::kArranges) return true;
  if (op.def->mixes_samples != nullptr && op.def->mixes_samples(op)) return true;
  return std::ranges::any_of(op.inputs, [&](Var var) { return program.Type(var).has_rows(); }) &&
         !std::ranges::all_of(outputs, &VarType::has_rows);
}

bool MixesSamples(const Program& program, const Op& op) {
  std::vector<VarType> outputs;
  for (const Var var : op.outputs) outputs.push_back(program.Type(var));
  return MixesSamples(program, op, outputs);
}

std::vector<Origin> PartsOf(const Op& op) {
  if (op.fused) return op.fused->parts;
  return {{op.origin.location, op.origin.is_gradient, op.type()}};
}

const OpDef& FindOp(std::string_view type) {
  const auto found = Registry().find(type);
  LODRT_REQUIRE(found != Registry().end(),
                "There is no operator \"{}\". If a newer lodrt wrote this program, upgrade.", type);
  return found->second;
}

const std::map<std::string, OpDef, std::less<>>& AllOps() { return Registry(); }

}  // namespace lodrt
