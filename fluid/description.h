#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "framework/tensor/dtype.h"
#include "framework/tensor/shape.h"

// A Fluid program as plain data.
namespace lodrt::fluid {

// Values of Fluid's one enum for the kinds of variables and the types of elements.
inline constexpr int kFloat32Code = 5;
inline constexpr int kTensorKind = 7;
inline constexpr int kSelectedRowsKind = 8;
inline constexpr int kArrayKind = 13;

// Throws for a type of element that lodrt lacks.
DType DTypeOf(int64_t code);
int CodeOf(DType dtype);

struct VarDesc {
  std::string name;
  int kind = kTensorKind;
  int dtype = kFloat32Code;
  Shape dims = {};  // Only those of parameters and inputs are reliable. -1 is unknown.
  int lod_level = 0;
  bool persistable = false;

  bool is_parameter() const {
    return persistable && (kind == kTensorKind || kind == kSelectedRowsKind);
  }
};

using Names = std::vector<std::string>;
using Slots = std::map<std::string, Names, std::less<>>;
using Attribute = std::variant<bool, int64_t, double, std::string, std::vector<int64_t>,
                               std::vector<double>, Names>;

inline constexpr std::string_view kSubBlock = "sub_block";

struct OpDesc {
  std::string type;
  Slots inputs;
  Slots outputs;
  std::map<std::string, Attribute, std::less<>> attrs;
  std::string location;

  // Empty if the slot is absent.
  const Names& Inputs(std::string_view slot) const;
  const Names& Outputs(std::string_view slot) const;
  bool Has(std::string_view slot) const { return !Inputs(slot).empty(); }

  // These throw unless the slot holds one variable.
  const std::string& Input(std::string_view slot) const;
  const std::string& Output(std::string_view slot) const;

  // Old files lack some attributes, and give others any numeric type. An absent list is empty.
  int64_t Int(std::string_view name) const;
  int64_t Int(std::string_view name, int64_t absent) const;
  bool Flag(std::string_view name, bool absent = false) const { return Int(name, absent) != 0; }
  double Float(std::string_view name, double absent) const;
  std::string String(std::string_view name, std::string_view absent = {}) const;
  std::vector<int64_t> Ints(std::string_view name) const;
  std::vector<double> Floats(std::string_view name) const;
  Names Strings(std::string_view name) const;
};

bool HoldsBlock(const OpDesc& op);

struct BlockDesc {
  int parent = -1;
  std::vector<VarDesc> vars;
  std::vector<OpDesc> ops;
};

// Its blocks. The first is the program's own.
using ProgramDesc = std::vector<BlockDesc>;

// Throws unless the blocks that operators hold form a tree no deeper than a program allows. After
// that, a walk through them ends, and meets each operator once.
void CheckBlocks(const ProgramDesc& program);

}  // namespace lodrt::fluid
