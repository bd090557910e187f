#include "framework/files/model_file.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "framework/files/checksums.h"
#include "framework/files/fp8_weights.h"
#include "framework/files/narrow_tensors.h"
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

// And only one with int8 or bf16 weights has this one.
constexpr const char* kNarrowFormat = "1.2";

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
      format->second == kFormat || format->second == kFp8Format || format->second == kNarrowFormat,
      "it has format version {}, and this release reads versions {}, {} and {}. Upgrade lodrt",
      Quote(format->second), kFormat, kFp8Format, kNarrowFormat);
}

const SafetensorsReader::Entry& FindEntry(const SafetensorsReader& file, const std::string& name) {
  const auto found = file.entries().find(name);
  LODRT_REQUIRE(found != file.entries().end(), "the {} {} is missing",
                name.starts_with("lodrt.") ? "tensor" : "weight", Quote(name));
  return found->second;
}

ParsedProgram ReadProgram(const SharedReader& file) {
  const SafetensorsReader::Entry& entry = FindEntry(*file, kProgramName);
  LODRT_REQUIRE(entry.dtype == kProgramDType && entry.shape == Shape{entry.bytes},
                "it is damaged: the tensor \"{}\" is not a list of bytes", kProgramName);
  std::string bytes;
  bytes.reserve(entry.bytes);
  CheckedBytes(file, kProgramName)([&](std::string_view piece) { bytes += piece; });
  return ParseProgram(bytes);
}

float ReadFactor(const SharedReader& file, const std::string& name) {
  const SafetensorsReader::Entry& entry = FindEntry(*file, name);
  LODRT_REQUIRE(entry.dtype == SafetensorsDType(DType::kFloat32) && entry.shape.empty(),
                "it is damaged: the tensor {} is not one float32", Quote(name));
  const float factor =
      *Collect(Cpu(), name, CheckedTensor(file, name, DType::kFloat32)).data<float>();
  LODRT_REQUIRE(factor > 0 && std::isfinite(factor),
                "it is damaged: the tensor {} is {}, but must be positive and finite", Quote(name),
                factor);
  return factor;
}

TensorStream OpenFp8Weight(const SharedReader& file, const std::string& name) {
  const SafetensorsReader::Entry& entry = file->entries().at(name);
  LODRT_REQUIRE(entry.bytes == NumElements(entry.shape),
                "it is damaged: the tensor {} has {} bytes, which do not fit its shape",
                Quote(name), entry.bytes);
  const float factor = ReadFactor(file, FactorName(name));
  return DecodeWeight({CheckedBytes(file, name), factor}, entry.shape);
}

// Adds the tensors that it reads to `used`, and the weight to `narrow` if it is.
TensorStream OpenWeight(const SharedReader& file, const StateSpec& spec,
                        std::set<std::string>& used, NarrowWeights& narrow) {
  const SafetensorsReader::Entry& entry = FindEntry(*file, spec.name);
  const VarType& type = spec.type;
  used.insert(spec.name);
  if (type.dtype == DType::kFloat32 && file->metadata().at(kFormatKey) == kNarrowFormat) {
    if (const auto weight = OpenNarrowWeight(file, spec.name, type.shape)) {
      LODRT_REQUIRE(narrow.axes.empty() || narrow.precision == weight->precision,
                    "it is damaged: it has weights in both int8 and bf16");
      narrow.precision = weight->precision;
      narrow.axes[spec.name] = weight->axis;
      if (weight->precision == Precision::kInt8) used.insert(ScalesName(spec.name));
      return Widen(*weight);
    }
  }
  const bool fp8 = entry.dtype == kFp8DType && type.dtype == DType::kFloat32 &&
                   file->metadata().at(kFormatKey) == kFp8Format;
  LODRT_REQUIRE((fp8 || entry.dtype == SafetensorsDType(type.dtype)) && entry.shape == type.shape,
                "the weight {} is {} of shape {}, but the program needs {} of shape {}",
                Quote(spec.name), Printable(entry.dtype), FormatShape(entry.shape),
                SafetensorsDType(type.dtype), FormatShape(type.shape));
  if (!fp8) return CheckedTensor(file, spec.name, type.dtype);
  used.insert(FactorName(spec.name));
  return OpenFp8Weight(file, spec.name);
}

// The program and the outputs of a file, without the weights.
ParsedProgram Servable(const Program& program, const NamedOutputs& outputs) {
  CheckOutputs(program, outputs);
  Vars results;
  for (const NamedOutput& output : outputs) results.push_back(output.var);
  Graph graph = Prune(program, results, /*training=*/false);
  NamedOutputs kept = outputs;
  for (size_t i = 0; i < kept.size(); ++i) kept[i].var = graph.results[i];
  CheckServable(graph.program, kept);
  return {std::move(graph.program), std::move(kept)};
}

// It borrows `bytes`.
SafetensorsView ViewOfBytes(std::string dtype, Shape shape, std::string_view bytes) {
  return {std::move(dtype), std::move(shape), std::ssize(bytes),
          [bytes](const PieceSink& sink) { sink(bytes); }};
}

void Write(const std::string& path, ParsedProgram model, const TensorStreams& weights, bool fp8,
           NarrowWeights narrow) {
  Program& program = model.program;
  std::erase_if(narrow.axes,
                [&](const auto& weight) { return !program.declared.contains(weight.first); });
  for (StateSpec& spec : program.states) spec.initializer = {};
  DropFolders(program.ops);
  const std::string bytes = SerializeProgram(program, model.outputs);

  std::map<std::string, SafetensorsView> tensors;
  for (const StateSpec& spec : program.states) tensors[spec.name] = ViewOf(weights.at(spec.name));
  const auto add_own = [&](const std::string& name, SafetensorsView view) {
    LODRT_REQUIRE(tensors.emplace(name, std::move(view)).second,
                  "A weight cannot be saved under the name \"{}\". Rename it.", name);
  };
  add_own(kProgramName, ViewOfBytes(kProgramDType, {std::ssize(bytes)}, bytes));
  const auto encoded = fp8 ? EncodeWeights(program, weights) : std::map<std::string, Fp8Weight>();
  for (const auto& [name, weight] : encoded) {
    const Shape& shape = weights.at(name).shape;
    tensors[name] = {kFp8DType, shape, NumElements(shape), weight.codes};
    add_own(FactorName(name),
            ViewOfBytes(SafetensorsDType(DType::kFloat32), {},
                        {reinterpret_cast<const char*>(&weight.factor), sizeof(float)}));
  }
  for (const auto& [name, weight] : NarrowAll(weights, narrow)) {
    tensors[name] = ViewOfCodes(weight);
    if (weight.precision == Precision::kInt8) add_own(ScalesName(name), ViewOfScales(weight));
  }
  const char* format = !narrow.axes.empty() ? kNarrowFormat
                       : encoded.empty()    ? kFormat
                                            : kFp8Format;
  WriteChecked(path, {{kFormatKey, format}}, tensors);
}

}  // namespace

void SaveModel(const std::string& path, const Program& program, const NamedOutputs& outputs,
               StateStore& state, bool fp8, const PrecisionRequest& request) {
  LODRT_REQUIRE(!fp8 || !request.precision,
                "save: fp8 and precision each choose how the weights are stored. Give only one.");
  LODRT_REQUIRE(request.precision || request.keep_float32.empty(),
                "save: keep_float32 exempts weights from a precision, but none is given.");
  ParsedProgram model = Servable(program, outputs);
  NarrowWeights narrow =
      ChooseNarrowWeights(model.program, request.precision.value_or(Precision::kFloat32));
  KeepInFloat32(narrow, model.program, request.keep_float32);
  const TensorStreams weights = state.Lend(model.program.states);
  Write(path, std::move(model), weights, fp8, std::move(narrow));
}

void SaveModel(const std::string& path, const Program& program, const NamedOutputs& outputs,
               const TensorStreams& weights, NarrowWeights narrow) {
  Write(path, Servable(program, outputs), weights, /*fp8=*/false, std::move(narrow));
}

StoredModel OpenModel(const std::string& path) try {
  const auto file = std::make_shared<const SafetensorsReader>(path, "model");
  CheckFormat(file->metadata());
  auto [program, outputs] = ReadProgram(file);
  CheckServable(program, outputs);
  TensorStreams weights;
  NarrowWeights narrow;
  std::set<std::string> used = {kProgramName};
  for (const StateSpec& spec : program.states)
    weights[spec.name] = OpenWeight(file, spec, used, narrow);
  for (const auto& [name, entry] : file->entries()) {
    LODRT_REQUIRE(used.contains(name), "it has a tensor {} that its program does not use",
                  Quote(name));
  }
  NameFileInErrors("model", path, weights);
  return {std::move(program), std::move(outputs), std::move(weights), std::move(narrow)};
} catch (const Error& error) {
  FailToLoad("model", path, error);
}

ModelFile ReadModel(const std::string& path) {
  StoredModel model = OpenModel(path);
  return {std::move(model.program), std::move(model.outputs), CollectOnHost(model.weights)};
}

}  // namespace lodrt
