#include "fluid/description.h"

#include <array>
#include <cmath>

#include "framework/ir/builder.h"
#include "platform/error.h"

namespace lodrt::fluid {
namespace {

constexpr std::array<std::pair<int, DType>, 5> kDTypes = {{{0, DType::kBool},
                                                           {2, DType::kInt32},
                                                           {3, DType::kInt64},
                                                           {kFloat32Code, DType::kFloat32},
                                                           {6, DType::kFloat64}}};

const Names& InSlot(const Slots& slots, std::string_view slot) {
  static const Names kNone;
  const auto found = slots.find(slot);
  return found == slots.end() ? kNone : found->second;
}

const std::string& Only(const Names& names, std::string_view slot) {
  LODRT_REQUIRE(names.size() == 1, "its slot {} has {} variables, but takes one.", slot,
                names.size());
  return names.front();
}

[[noreturn]] void FailType(std::string_view name, std::string_view wanted) {
  Fail(ErrorKind::kValue, "its attribute {} is not {}.", name, wanted);
}

void CheckBlock(const ProgramDesc& program, size_t block, int nesting, std::vector<bool>& seen) {
  LODRT_REQUIRE(nesting <= kMaxBlockNesting, "its blocks nest more than {} deep.",
                kMaxBlockNesting);
  seen[block] = true;
  for (const OpDesc& op : program[block].ops) {
    // A gradient's block belongs to no inference.
    if (!HoldsBlock(op)) continue;
    const int64_t inner = op.Int(kSubBlock, -1);
    LODRT_REQUIRE(inner >= 0 && inner < std::ssize(program),
                  "a {} runs block {}, but there are {} blocks.", op.type, inner, program.size());
    LODRT_REQUIRE(!seen[inner], "block {} is run from within itself, or by two operators.", inner);
    CheckBlock(program, inner, nesting + 1, seen);
  }
}

}  // namespace

DType DTypeOf(int64_t code) {
  for (const auto& [known, dtype] : kDTypes) {
    if (known == code) return dtype;
  }
  Fail(ErrorKind::kValue,
       "Fluid's element type {} is not supported. Those that are: bool, int32, int64, float32 and "
       "float64.",
       code);
}

int CodeOf(DType dtype) {
  for (const auto& [code, known] : kDTypes) {
    if (known == dtype) return code;
  }
  return kFloat32Code;
}

const Names& OpDesc::Inputs(std::string_view slot) const { return InSlot(inputs, slot); }
const Names& OpDesc::Outputs(std::string_view slot) const { return InSlot(outputs, slot); }
const std::string& OpDesc::Input(std::string_view slot) const { return Only(Inputs(slot), slot); }
const std::string& OpDesc::Output(std::string_view slot) const { return Only(Outputs(slot), slot); }

int64_t OpDesc::Int(std::string_view name) const {
  LODRT_REQUIRE(attrs.contains(name), "its attribute {} is missing.", name);
  return Int(name, 0);
}

int64_t OpDesc::Int(std::string_view name, int64_t absent) const {
  const auto found = attrs.find(name);
  if (found == attrs.end()) return absent;
  if (const auto* value = std::get_if<int64_t>(&found->second)) return *value;
  const double value = Float(name, 0);
  if (!(std::abs(value) < 0x1p62)) FailType(name, "an integer");
  return static_cast<int64_t>(value);
}

double OpDesc::Float(std::string_view name, double absent) const {
  const auto found = attrs.find(name);
  if (found == attrs.end()) return absent;
  if (const auto* value = std::get_if<double>(&found->second)) return *value;
  if (const auto* value = std::get_if<int64_t>(&found->second)) return static_cast<double>(*value);
  if (const auto* value = std::get_if<bool>(&found->second)) return *value ? 1 : 0;
  FailType(name, "a number");
}

std::string OpDesc::String(std::string_view name, std::string_view absent) const {
  const auto found = attrs.find(name);
  if (found == attrs.end()) return std::string(absent);
  if (const auto* value = std::get_if<std::string>(&found->second)) return *value;
  FailType(name, "a string");
}

std::vector<int64_t> OpDesc::Ints(std::string_view name) const {
  const auto found = attrs.find(name);
  if (found == attrs.end()) return {};
  if (const auto* values = std::get_if<std::vector<int64_t>>(&found->second)) return *values;
  if (const auto* value = std::get_if<int64_t>(&found->second)) return {*value};
  FailType(name, "a list of integers");
}

std::vector<double> OpDesc::Floats(std::string_view name) const {
  const auto found = attrs.find(name);
  if (found == attrs.end()) return {};
  if (const auto* values = std::get_if<std::vector<double>>(&found->second)) return *values;
  const std::vector<int64_t> whole = Ints(name);
  return {whole.begin(), whole.end()};
}

Names OpDesc::Strings(std::string_view name) const {
  const auto found = attrs.find(name);
  if (found == attrs.end()) return {};
  if (const auto* values = std::get_if<Names>(&found->second)) return *values;
  // An empty list from Python has no type of element.
  const auto* numbers = std::get_if<std::vector<int64_t>>(&found->second);
  if (numbers == nullptr || !numbers->empty()) FailType(name, "a list of strings");
  return {};
}

bool HoldsBlock(const OpDesc& op) {
  return op.type == "while" || op.type == "conditional_block" || op.type == "recurrent";
}

void CheckBlocks(const ProgramDesc& program) {
  LODRT_REQUIRE(!program.empty(), "it has no blocks, so it is empty or not a Fluid program.");
  std::vector<bool> seen(program.size());
  CheckBlock(program, 0, 0, seen);
}

}  // namespace lodrt::fluid
