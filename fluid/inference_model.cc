#include "fluid/inference_model.h"

#include <algorithm>
#include <set>

#include "fluid/files.h"
#include "fluid/translate.h"
#include "framework/ir/limits.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt::fluid {
namespace {

namespace fs = std::filesystem;

constexpr const char* kProgramName = "__model__";
constexpr const char* kProgramExtension = ".pdmodel";

fs::file_status Status(const Path& path) {
  std::error_code left_to_the_read;
  return fs::status(path, left_to_the_read);
}

bool Exists(const Path& path) { return fs::exists(Status(path)); }

bool IsProgram(const Path& file) {
  return file.filename() == kProgramName || file.extension() == kProgramExtension ||
         LooksLikeProgram(file);
}

Path FindProgram(const std::string& path) {
  const bool is_folder = fs::is_directory(Status(path));
  if (is_folder && Exists(Path(path) / kProgramName)) return Path(path) / kProgramName;
  if ((is_folder || !Exists(path)) && Exists(path + kProgramExtension))
    return path + kProgramExtension;
  if (!is_folder) return path;

  std::vector<Path> found;
  std::error_code code;
  for (fs::directory_iterator at(path, code), end; !code && at != end; at.increment(code)) {
    if (IsProgram(*at) && at->path().extension() != ".main_program") found.push_back(*at);
  }
  if (found.size() == 1) return found.front();
  Fail(ErrorKind::kFile, "Cannot load the model \"{}\": {}", Printable(path),
       code            ? code.message() + "."
       : found.empty() ? "it is a directory, and holds no Fluid program such as __model__."
                       : "the folder holds several Fluid programs. Give the path of one.");
}

std::optional<Path> FindCombined(const Path& program, const std::vector<VarDesc>& parameters) {
  if (program.extension() == kProgramExtension)
    return Path(program).replace_extension(".pdiparams");
  const Path folder = program.parent_path();
  const auto has_own_file = [&](const VarDesc& var) {
    return Exists(ParameterFile(folder, var.name));
  };
  if (std::ranges::any_of(parameters, has_own_file)) return std::nullopt;
  for (const char* habit : {"__params__", "params"}) {
    if (Exists(folder / habit)) return folder / habit;
  }
  return std::nullopt;
}

// The variables of the `feed` or the `fetch` operators, by column.
Names Columns(const ProgramDesc& program, std::string_view type) {
  std::multimap<int64_t, std::string> columns;
  for (const OpDesc& op : program[0].ops) {
    if (op.type == type)
      columns.emplace(op.Int("col", 0), type == "feed" ? op.Output("Out") : op.Input("X"));
  }
  Names names;
  for (const auto& [column, name] : columns) names.push_back(name);
  return names;
}

void TranslateInto(const ProgramDesc& source, ModelFile& model) {
  const Names fetches = Columns(source, "fetch");
  LODRT_REQUIRE(!fetches.empty(),
                "it has no fetch operators, so it is cut short or not an inference model. Export "
                "it with save_inference_model.");
  CheckLimit(fetches.size(), kMaxListed, "it", "outputs");
  const Translation result =
      TranslateModel(source, Columns(source, "feed"), fetches, model.program);
  std::set<std::string> named;
  for (size_t i = 0; i < fetches.size(); ++i) {
    if (named.insert(fetches[i]).second)
      model.outputs.push_back({fetches[i], result.outputs[i].var});
  }
}

}  // namespace

bool IsInferenceModel(const std::string& path) {
  return fs::is_directory(Status(path)) || IsProgram(path) ||
         (!Exists(path) && Exists(path + kProgramExtension));
}

InferenceModel ReadInferenceModel(const std::string& path, const std::string& parameters) {
  const Path file = FindProgram(path);
  const Path folder = file.parent_path();
  const ProgramDesc source = ReadProgramFile(file);
  InferenceModel model{.content = {}, .files = {file}};
  try {
    TranslateInto(source, model.content);
  } catch (const Error& error) {
    Fail(error.kind(), "Cannot load the Fluid program \"{}\": {}", Printable(file.string()),
         error.what());
  }

  std::vector<VarDesc> stored;
  for (const BlockDesc& block : source)
    std::ranges::copy_if(block.vars, std::back_inserter(stored), &VarDesc::is_parameter);
  std::optional<Path> combined = parameters;
  if (parameters.empty()) {
    combined = FindCombined(file, stored);
  } else if (!combined->has_parent_path()) {
    combined = folder / *combined;
  }
  StateDict weights = ReadParameters(combined.value_or(folder), stored, combined.has_value());
  if (combined) model.files.push_back(*combined);
  for (const VarDesc& var : stored) {
    if (!combined) model.files.push_back(ParameterFile(folder, var.name));
  }
  for (const StateSpec& state : model.content.program.states)
    model.content.weights.insert(weights.extract(state.name));
  return model;
}

}  // namespace lodrt::fluid
