#include "framework/op_registry.h"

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

DefineOp& DefineOp::Input(const std::string& name, unsigned accepts) {
  def_->inputs.push_back({name, accepts});
  return *this;
}

DefineOp& DefineOp::RowKernel(RowKernelFactory factory, const std::string& device) {
  return Set(def_->kernels[device].rows, std::move(factory));
}

DefineOp& DefineOp::PlannedKernel(KernelFactory factory, const std::string& device) {
  return Set(def_->kernels[device].values, std::move(factory));
}

DefineOp& DefineOp::Kernel(void (*kernel)(const KernelArgs&), const std::string& device) {
  return PlannedKernel([kernel](const KernelSpec&) { return lodrt::Kernel(kernel); }, device);
}

const OpDef& FindOp(std::string_view type) {
  const auto found = Registry().find(type);
  LODRT_REQUIRE(found != Registry().end(),
                "There is no operator \"{}\". If a newer lodrt wrote this program, upgrade.", type);
  return found->second;
}

const std::map<std::string, OpDef, std::less<>>& AllOps() { return Registry(); }

}  // namespace lodrt
