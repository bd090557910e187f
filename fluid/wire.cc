#include "fluid/wire.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "framework/files/capped_arena.h"
#include "framework/ir/limits.h"
#include "framework/text.h"
#include "platform/error.h"
#include "proto/fluid.pb.h"

namespace lodrt::fluid {
namespace {

namespace pb = fluid_proto;

// clang-format off
enum AttributeType {
  kInt, kFloat, kString, kInts, kFloats, kStrings, kBool, kBools, kBlock, kLong, kBlocks, kLongs,
  kDoubles,
};
// clang-format on

constexpr std::string_view kAbsent = "@EMPTY@";

using SlotList = google::protobuf::RepeatedPtrField<pb::Slot>;

const std::string& Name(const std::string& name) {
  CheckLimit(name.size(), kMaxNameBytes, "a name", "bytes");
  RequireUtf8(name, "the name");
  return name;
}

template <typename T>
std::vector<T> List(const auto& field) {
  return {field.begin(), field.end()};
}

// Empty for what no translation reads: types of later releases, and lists of strings, such as the
// author's stack trace, other than those that name the memories of a StaticRNN.
std::optional<Attribute> ReadAttribute(const pb::Attribute& in) {
  switch (in.type()) {
    case kInt:
      return int64_t{in.int_value()};
    case kLong:
      return in.long_value();
    case kBlock:
      return int64_t{in.block()};
    case kBool:
      return in.bool_value();
    case kFloat:
      return double{in.float_value()};
    case kString:
      return Printable(in.string_value());
    case kInts:
      return List<int64_t>(in.ints());
    case kLongs:
      return List<int64_t>(in.longs());
    case kBools:
      return List<int64_t>(in.bools());
    case kFloats:
      return List<double>(in.floats());
    case kDoubles:
      return List<double>(in.doubles());
    case kStrings:
      if (in.name() != "states" && in.name() != "ex_states") return std::nullopt;
      for (const std::string& name : in.strings()) Name(name);
      return List<std::string>(in.strings());
    default:
      return std::nullopt;
  }
}

Slots ReadSlots(const SlotList& in, bool are_inputs) {
  Slots slots;
  for (const pb::Slot& slot : in) {
    Names& names = slots[Name(slot.name())];
    for (const std::string& name : slot.variables()) {
      if (!are_inputs || name != kAbsent) names.push_back(Name(name));
    }
  }
  return slots;
}

OpDesc ReadOp(const pb::Operator& in) {
  LODRT_REQUIRE(in.has_type(), "it is damaged: an operator has no type.");
  OpDesc op{Name(in.type()), ReadSlots(in.inputs(), true), ReadSlots(in.outputs(), false), {}, {}};
  for (const pb::Attribute& attribute : in.attributes()) {
    if (auto value = ReadAttribute(attribute)) op.attrs[Name(attribute.name())] = std::move(*value);
  }
  return op;
}

VarDesc ReadVar(const pb::Variable& in) {
  LODRT_REQUIRE(in.has_type(),
                "the variable {} has no type, so the file is damaged or from release 0.11, whose "
                "format is another. Releases from 0.12 on can be read.",
                Quote(in.name()));
  const pb::LoDTensor& held =
      in.type().kind() == kArrayKind ? in.type().array() : in.type().tensor();
  return {Name(in.name()),       in.type().kind(),
          held.tensor().dtype(), List<int64_t>(held.tensor().dims()),
          held.lod_level(),      in.persistable()};
}

void WriteTensor(int dtype, const Shape& dims, pb::Tensor& out) {
  out.set_dtype(dtype);
  out.mutable_dims()->Add(dims.begin(), dims.end());
}

void WriteVar(const VarDesc& var, pb::Variable& out) {
  out.set_name(var.name);
  out.set_persistable(var.persistable);
  pb::Type& type = *out.mutable_type();
  type.set_kind(var.kind);
  if (var.kind != kTensorKind && var.kind != kArrayKind) return;
  pb::LoDTensor& held = var.kind == kArrayKind ? *type.mutable_array() : *type.mutable_tensor();
  held.set_lod_level(var.lod_level);
  WriteTensor(var.dtype, var.dims, *held.mutable_tensor());
}

// Sets the payload of an attribute, and returns its type.
struct PayloadWriter {
  pb::Attribute& out;

  static bool IsNarrow(int64_t value) { return std::in_range<int32_t>(value); }

  AttributeType operator()(bool value) const {
    out.set_bool_value(value);
    return kBool;
  }
  AttributeType operator()(int64_t value) const {
    if (out.name() == kSubBlock) {
      out.set_block(static_cast<int32_t>(value));
      return kBlock;
    }
    IsNarrow(value) ? out.set_int_value(static_cast<int32_t>(value)) : out.set_long_value(value);
    return IsNarrow(value) ? kInt : kLong;
  }
  AttributeType operator()(double value) const {
    out.set_float_value(static_cast<float>(value));
    return kFloat;
  }
  AttributeType operator()(const std::string& value) const {
    out.set_string_value(value);
    return kString;
  }
  AttributeType operator()(const std::vector<int64_t>& values) const {
    const bool narrow = std::ranges::all_of(values, IsNarrow);
    for (const int64_t value : values)
      narrow ? out.add_ints(static_cast<int32_t>(value)) : out.add_longs(value);
    return narrow ? kInts : kLongs;
  }
  AttributeType operator()(const std::vector<double>& values) const {
    for (const double value : values) out.add_floats(static_cast<float>(value));
    return kFloats;
  }
  AttributeType operator()(const Names& values) const {
    for (const std::string& value : values) out.add_strings(value);
    return kStrings;
  }
};

void WriteSlots(const Slots& slots, SlotList& out) {
  for (const auto& [name, variables] : slots) {
    pb::Slot& slot = *out.Add();
    slot.set_name(name);
    for (const std::string& variable : variables) slot.add_variables(variable);
  }
}

void WriteOp(const OpDesc& op, pb::Operator& out) {
  out.set_type(op.type);
  WriteSlots(op.inputs, *out.mutable_inputs());
  WriteSlots(op.outputs, *out.mutable_outputs());
  for (const auto& [name, value] : op.attrs) {
    pb::Attribute& attribute = *out.add_attributes();
    attribute.set_name(name);
    attribute.set_type(std::visit(PayloadWriter{attribute}, value));
  }
}

bool Parse(std::string_view bytes, google::protobuf::MessageLite& message) {
  return std::in_range<int>(bytes.size()) &&
         message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

}  // namespace

ProgramDesc Decode(std::string_view bytes) {
  google::protobuf::Arena arena(CappedArena());
  auto& message = *google::protobuf::Arena::CreateMessage<pb::Program>(&arena);
  LODRT_REQUIRE(Parse(bytes, message), "it is cut short, damaged, or not a Fluid program.");
  ProgramDesc program;
  for (const pb::Block& in : message.blocks()) {
    LODRT_REQUIRE(in.has_index() && in.has_parent(), "it is damaged: a block has no number.");
    BlockDesc& block = program.emplace_back();
    block.parent = in.parent();
    for (const pb::Variable& var : in.variables()) block.vars.push_back(ReadVar(var));
    for (const pb::Operator& op : in.operators()) block.ops.push_back(ReadOp(op));
  }
  CheckBlocks(program);
  return program;
}

std::string Encode(const ProgramDesc& program) {
  pb::Program message;
  for (const BlockDesc& block : program) {
    pb::Block& out = *message.add_blocks();
    out.set_index(message.blocks_size() - 1);
    out.set_parent(block.parent);
    for (const VarDesc& var : block.vars) WriteVar(var, *out.add_variables());
    for (const OpDesc& op : block.ops) WriteOp(op, *out.add_operators());
  }
  return message.SerializeAsString();
}

TensorDesc DecodeTensor(std::string_view bytes) {
  pb::Tensor message;
  LODRT_REQUIRE(Parse(bytes, message) && message.has_dtype(), "its header is damaged.");
  return {message.dtype(), List<int64_t>(message.dims())};
}

std::string Encode(const TensorDesc& tensor) {
  pb::Tensor message;
  WriteTensor(tensor.dtype, tensor.dims, message);
  return message.SerializeAsString();
}

}  // namespace lodrt::fluid
