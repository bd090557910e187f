#include "framework/files/model_file.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "framework/files/checksums.h"
#include "framework/files/fp8_weights.h"
#include "framework/files/safetensors.h"
#include "framework/files/servable.h"
#include "framework/ir/prune.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

constexpr const char* kFormatKey = "lodrt.format";
constexpr const char* kFormat = "1";
const std::string kProgramName = "lodrt.program";
constexpr const char* kProgramDType = "U8";

// Only a file with FP8 weights has this version, so that a release without them asks to be
// upgraded.
constexpr const char* kFp8Format = "1.1";
constexpr const char* kFp8DType = "F8_E4M3";

std::string FactorName(const std::string& weight) { return "lodrt.factor." + weight; }

// A model is handed to others, who have no use for the folders of its author.
void DropFolders(Ops& ops) {
  for (const auto& op : ops) {
    std::string& location = op->origin.location;
    location.erase(0, location.rfind('/') + 1);
    for (Ops* block : op->Blocks()) DropFolders(*block);
  }
}

void CheckFormat(const SafetensorsMetadata& metadata) {
  const auto format = metadata.find(kFormatKey);
  LODRT_REQUIRE(format != metadata.end(),
                "it is a safetensors file but not a lodrt model: its metadata has no \"{}\"",
                kFormatKey);
  LODRT_REQUIRE(
      format->second == kFormat || format->second == kFp8Format,
      "it has format version {}, and this release reads versions {} and {}. Upgrade lodrt",
      Quote(format->second), kFormat, kFp8Format);
}

const SafetensorsReader::Entry& FindEntry(const SafetensorsReader& file, const std::string& name) {
  const auto found = file.entries().find(name);
  LODRT_REQUIRE(found != file.entries().end(), "the {} {} is missing",
                name.starts_with("lodrt.") ? "tensor" : "weight", Quote(name));
  return found->second;
}

ParsedProgram ReadProgram(SafetensorsReader& file) {
  const SafetensorsReader::Entry& entry = FindEntry(file, kProgramName);
  LODRT_REQUIRE(entry.dtype == kProgramDType && entry.shape == Shape{entry.bytes},
                "it is damaged: the tensor \"{}\" is not a list of bytes", kProgramName);
  std::string bytes(entry.bytes, '\0');
  ReadChecked(file, kProgramName, bytes.data());
  return ParseProgram(bytes);
}

float ReadFactor(SafetensorsReader& file, const std::string& name) {
  const SafetensorsReader::Entry& entry = FindEntry(file, name);
  LODRT_REQUIRE(entry.dtype == SafetensorsDType(DType::kFloat32) && entry.shape.empty(),
                "it is damaged: the tensor {} is not one float32", Quote(name));
  const float factor = *ReadCheckedTensor(file, name, DType::kFloat32).data<float>();
  LODRT_REQUIRE(factor > 0 && std::isfinite(factor),
                "it is damaged: the tensor {} is {}, but must be positive and finite", Quote(name),
                factor);
  return factor;
}

LoDTensor ReadFp8Weight(SafetensorsReader& file, const std::string& name) {
  const SafetensorsReader::Entry& entry = file.entries().at(name);
  LODRT_REQUIRE(entry.bytes == NumElements(entry.shape),
                "it is damaged: the tensor {} has {} bytes, which do not fit its shape",
                Quote(name), entry.bytes);
  Fp8Weight weight{std::string(entry.bytes, '\0'), ReadFactor(file, FactorName(name))};
  ReadChecked(file, name, weight.codes.data());
  return DecodeWeight(weight, entry.shape);
}

// Adds the tensors that it reads to `used`.
LoDTensor ReadWeight(SafetensorsReader& file, const StateSpec& spec, std::set<std::string>& used) {
  const SafetensorsReader::Entry& entry = FindEntry(file, spec.name);
  const VarType& type = spec.type;
  const bool fp8 = entry.dtype == kFp8DType && type.dtype == DType::kFloat32 &&
                   file.metadata().at(kFormatKey) == kFp8Format;
  LODRT_REQUIRE((fp8 || entry.dtype == SafetensorsDType(type.dtype)) && entry.shape == type.shape,
                "the weight {} is {} of shape {}, but the program needs {} of shape {}",
                Quote(spec.name), Printable(entry.dtype), FormatShape(entry.shape),
                SafetensorsDType(type.dtype), FormatShape(type.shape));
  used.insert(spec.name);
  if (!fp8) return ReadCheckedTensor(file, spec.name, type.dtype);
  used.insert(FactorName(spec.name));
  return ReadFp8Weight(file, spec.name);
}

ModelFile ReadContent(SafetensorsReader& file) {
  CheckFormat(file.metadata());
  auto [program, outputs] = ReadProgram(file);
  CheckServable(program, outputs);
  StateDict weights;
  std::set<std::string> used = {kProgramName};
  for (const StateSpec& spec : program.states) weights[spec.name] = ReadWeight(file, spec, used);
  for (const auto& [name, entry] : file.entries()) {
    LODRT_REQUIRE(used.contains(name), "it has a tensor {} that its program does not use",
                  Quote(name));
  }
  return {std::move(program), std::move(outputs), std::move(weights)};
}

}  // namespace

void SaveModel(const std::string& path, const Program& program, const NamedOutputs& outputs,
               StateStore& state, bool fp8) {
  CheckOutputs(program, outputs);
  Vars results;
  for (const NamedOutput& output : outputs) results.push_back(output.var);
  Graph graph = Prune(program, results, /*training=*/false);
  NamedOutputs kept = outputs;
  for (size_t i = 0; i < kept.size(); ++i) kept[i].var = graph.results[i];
  CheckServable(graph.program, kept);

  const StateDict weights = state.Read(graph.program.states);
  for (StateSpec& spec : graph.program.states) spec.initializer = {};
  DropFolders(graph.program.ops);
  const std::string bytes = SerializeProgram(graph.program, kept);

  std::map<std::string, SafetensorsView> tensors;
  for (const auto& [name, weight] : weights) tensors[name] = ViewOf(weight);
  const auto add_own = [&](const std::string& name, SafetensorsView view) {
    LODRT_REQUIRE(tensors.emplace(name, std::move(view)).second,
                  "A weight cannot be saved under the name \"{}\". Rename it.", name);
  };
  add_own(kProgramName, {kProgramDType, {std::ssize(bytes)}, bytes});
  const auto encoded =
      fp8 ? EncodeWeights(graph.program, weights) : std::map<std::string, Fp8Weight>();
  for (const auto& [name, weight] : encoded) {
    tensors[name] = {kFp8DType, weights.at(name).shape(), weight.codes};
    add_own(FactorName(name), {SafetensorsDType(DType::kFloat32),
                               {},
                               {reinterpret_cast<const char*>(&weight.factor), sizeof(float)}});
  }
  WriteChecked(path, {{kFormatKey, encoded.empty() ? kFormat : kFp8Format}}, tensors);
}

ModelFile ReadModel(const std::string& path) {
  try {
    SafetensorsReader file(path, "model");
    return ReadContent(file);
  } catch (const Error& error) {
    const std::string_view cause = error.what();
    Fail(error.kind(), "Cannot load the model \"{}\": {}{}", Printable(path), cause,
         cause.ends_with('.') ? "" : ".");
  }
}

}  // namespace lodrt
