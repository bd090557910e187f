#include "framework/model_file.h"

#include <algorithm>

#include "framework/checksums.h"
#include "framework/passes/prune.h"
#include "framework/safetensors.h"
#include "framework/servable.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

constexpr const char* kFormatKey = "lodrt.format";
constexpr const char* kFormat = "1";
const std::string kProgramName = "lodrt.program";
constexpr const char* kProgramDType = "U8";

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
  LODRT_REQUIRE(format->second == kFormat,
                "it has format version {}, and this release reads version {}. Upgrade lodrt",
                Quote(format->second), kFormat);
}

const SafetensorsReader::Entry& FindEntry(const SafetensorsReader& file, const std::string& name) {
  const auto found = file.entries().find(name);
  LODRT_REQUIRE(found != file.entries().end(), "the {} {} is missing",
                name == kProgramName ? "tensor" : "weight", Quote(name));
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

LoDTensor ReadWeight(SafetensorsReader& file, const StateSpec& spec) {
  const SafetensorsReader::Entry& entry = FindEntry(file, spec.name);
  const VarType& type = spec.type;
  LODRT_REQUIRE(entry.dtype == SafetensorsDType(type.dtype) && entry.shape == type.shape,
                "the weight {} is {} of shape {}, but the program needs {} of shape {}",
                Quote(spec.name), Printable(entry.dtype), FormatShape(entry.shape),
                SafetensorsDType(type.dtype), FormatShape(type.shape));
  return ReadCheckedTensor(file, spec.name, type.dtype);
}

ModelFile ReadContent(SafetensorsReader& file) {
  CheckFormat(file.metadata());
  auto [program, outputs] = ReadProgram(file);
  CheckServable(program, outputs);
  StateDict weights;
  for (const StateSpec& spec : program.states) weights[spec.name] = ReadWeight(file, spec);
  for (const auto& [name, entry] : file.entries()) {
    LODRT_REQUIRE(name == kProgramName || weights.contains(name),
                  "it has a tensor {} that its program does not use", Quote(name));
  }
  return {std::move(program), std::move(outputs), std::move(weights)};
}

}  // namespace

void SaveModel(const std::string& path, const Program& program, const NamedOutputs& outputs,
               StateStore& state) {
  CheckOutputs(program, outputs);
  Vars results;
  for (const NamedOutput& output : outputs) results.push_back(output.var);
  Graph graph = Prune(program, results, /*training=*/false);
  NamedOutputs kept = outputs;
  for (size_t i = 0; i < kept.size(); ++i) kept[i].var = graph.results[i];
  CheckServable(graph.program, kept);

  const StateDict weights = state.Read(graph.program.states);
  LODRT_REQUIRE(!weights.contains(kProgramName),
                "A weight cannot be saved under the name \"{}\". Rename it.", kProgramName);
  for (StateSpec& spec : graph.program.states) spec.initializer = {};
  DropFolders(graph.program.ops);
  const std::string bytes = SerializeProgram(graph.program, kept);

  std::map<std::string, SafetensorsView> tensors;
  tensors[kProgramName] = {kProgramDType, {std::ssize(bytes)}, bytes};
  for (const auto& [name, weight] : weights) tensors[name] = ViewOf(weight);
  WriteChecked(path, {{kFormatKey, kFormat}}, tensors);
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
