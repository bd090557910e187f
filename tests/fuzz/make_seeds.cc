// make_seeds FOLDER: writes each target's first inputs, mostly from the committed fixtures, to
// FOLDER/<target>/.

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>

#include "api/model.h"
#include "fluid/inference_model.h"
#include "framework/autodiff/autodiff.h"
#include "framework/ir/op_registry.h"
#include "framework/ir/prune.h"
#include "tests/fuzz/support.h"

namespace lodrt::fuzz {
namespace {

void Add(const fs::path& folder, std::string_view seed) {
  fs::create_directories(folder);
  WriteFile(folder / fmt::format("seed-{:x}", std::hash<std::string_view>()(seed)), seed);
}

// A program for each output: a small one runs faster, and more of its mutants are valid.
void AddPrograms(const fs::path& folder, const ModelFile& model) {
  for (const NamedOutput& output : model.outputs) {
    const Graph graph = Prune(model.program, {output.var}, /*training=*/true);
    Add(folder, SerializeProgram(graph.program, {{output.name, graph.results[0]}}));
  }
}

// No model has an update, and the mutator never finds the operands of one. This is a step of an
// optimizer on a table or, if `sparse`, on the rows that it has accumulated.
void AddTraining(const fs::path& folder, const OpDef& rule, DType dtype, bool sparse) {
  Program program;
  Builder builder(program);
  const auto state = [&](const VarType& type) {
    return builder.AddState({std::to_string(program.states.size()), type});
  };
  const VarType type{dtype, {3, 2}};
  const Var table = state(type);
  const Var ids = builder.AddInput({"ids", {DType::kInt64, {}, 1}});
  const Var one = builder.Constant(DType::kFloat64, 1);
  const Var rows = builder.Emit("embedding", {table, ids});
  Var gradient = Gradients(builder, rows, {table}, {.allow_sparse = sparse})[0];
  NamedOutputs updates;
  if (sparse) {
    const Var held = state(type);
    const Var used = state({DType::kBool, {3}});
    gradient = builder.Emit("add_held_rows", {held, used, gradient, one}, {{"weight", 0.5}});
    updates.push_back({"hold", builder.Emit("hold_rows", {held, used, gradient, one})});
  }

  Vars inputs = {table};
  for (const OpDef::Input& slot : std::span(rule.inputs).subspan(1)) {
    const bool is_state = (slot.accepts & kUpdatedState) != 0;
    inputs.push_back(is_state ? state(type) : slot.name == "gradient" ? gradient : one);
  }
  Attrs attrs;
  for (const auto& [name, kind] : rule.attrs)
    attrs[name] = kind == AttrKind::kFloat ? Attr(0.5) : Attr(int64_t{1});
  updates.push_back({"step", builder.Emit(rule.type, inputs, attrs)});
  Add(folder, SerializeProgram(program, updates));
}

void AddLines(const fs::path& folder, char model, const fs::path& expected) {
  const nlohmann::json feed = nlohmann::json::parse(ReadFile(expected)).at("feed");
  std::string lines;
  for (size_t i = 0; i < feed.front().size(); ++i) {
    nlohmann::json sample;
    for (const auto& column : feed.items()) sample[column.key()] = column.value().at(i);
    Add(folder, model + sample.dump());
    lines += sample.dump() + "\r\n";
  }
  Add(folder, model + lines);
}

// A request with zeros for each input, as JSON or binary, in the form that its target reads.
void AddRequest(const fs::path& folder, char number, const Model& model, bool is_binary) {
  constexpr std::array kDatatypes = {"FP32", "FP64", "INT32", "INT64", "BOOL"};
  nlohmann::json request = {{"id", "a"},
                            {"parameters",
                             {{"sequence_id", 7},
                              {"sequence_start", true},
                              {"sequence_end", false},
                              {"binary_data_output", is_binary}}}};
  std::string binary;
  for (const InputSpec& spec : model.inputs()) {
    Shape shape(spec.type.depth, 2);
    shape.insert(shape.end(), spec.type.shape.begin(), spec.type.shape.end());
    const int64_t count = NumElements(shape);
    nlohmann::json input = {
        {"name", spec.source},
        {"shape", shape},
        {"datatype", spec.symbols ? "BYTES" : kDatatypes.at(static_cast<size_t>(spec.type.dtype))}};
    std::string element(SizeOf(spec.type.dtype), '\0');
    if (spec.symbols) {
      const std::string& symbol = spec.symbols->symbols().front();
      element = std::string{static_cast<char>(symbol.size()), 0, 0, 0} + symbol;
    }
    for (int64_t i = 0; i < count && is_binary; ++i) binary += element;
    if (is_binary) input["parameters"] = {{"binary_data_size", count * element.size()}};
    if (!is_binary) input["data"] = std::vector<int>(count);
    request["inputs"].push_back(input);
  }
  for (const OutputSpec& output : model.outputs()) {
    if (output.type.is_tensor() && output.type.depth <= 1)
      request["outputs"].push_back(
          {{"name", output.name}, {"parameters", {{"binary_data", is_binary}}}});
  }
  Add(folder, fmt::format("{}/v2/models/a%20b/versions/1/infer?q\n{}\n{}{}", number,
                          is_binary ? "=" : "", request.dump(), binary));
}

// Separate parameter files, joined in the order of their names, make a combined one.
void AddFluid(const fs::path& folder, const std::vector<std::string>& files) {
  TwoParts seed{ReadFile(files.front()), {}};
  for (const std::string& file : std::set(files.begin() + 1, files.end()))
    seed.second += ReadFile(file);
  Add(folder, seed.Join());
}

void MakeSeeds(const fs::path& corpus) {
  for (const char* rule : {"sgd", "momentum", "adagrad", "adam", "adamw"}) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      for (const bool sparse : {false, true})
        AddTraining(corpus / "program", FindOp(rule), dtype, sparse);
    }
  }
  Add(corpus / "request",
      "\x82GET /v2 HTTP/1.0\r\nConnection: keep-alive\r\n\r\n"
      "POST /v2/models/a/infer HTTP/1.1\r\nContent-Length: 13\r\nExpect: 100-continue\r\n"
      "Inference-Header-Content-Length: 13\r\n\r\n{\"inputs\":[]}"
      "POST / HTTP/1.1\r\nContent-Encoding: identity\r\nTransfer-Encoding: chunked\r\n\r\n"
      "1;a=b\r\n{\r\n1\r\n}\r\n0\r\nA: b\r\n\r\n");
  char number = 0;
  for (const fs::path& path : ModelFixtures()) {
    Add(corpus / "model", ReadFile(path));
    AddPrograms(corpus / "program", ReadModel(path));
    for (const bool is_binary : {false, true})
      AddRequest(corpus / "request", number, Model(path, "cpu"), is_binary);
    AddLines(corpus / "json_lines", number++, path.parent_path() / "expected.json");
  }
  for (const fs::path& folder : fs::directory_iterator(LODRT_SOURCE_DIR "/tests/fluid/fixtures")) {
    // Some fixtures are models that must be refused, or that cannot be saved as ours.
    Attempt([&] {
      const fluid::InferenceModel model = fluid::ReadInferenceModel(folder, {});
      AddFluid(corpus / "fluid", model.files);
      AddPrograms(corpus / "program", model.content);
      const fs::path saved = ScratchFolder() / "model.lodrt";
      Model(folder, "cpu").Save(saved);
      Add(corpus / "model", ReadFile(saved));
    });
  }
}

}  // namespace
}  // namespace lodrt::fuzz

// NOLINTNEXTLINE(bugprone-exception-escape): its message is then the report.
int main(int argc, char** argv) {
  if (argc != 2) {
    fmt::print(stderr, "Usage: make_seeds FOLDER\n");
    return 2;
  }
  lodrt::fuzz::MakeSeeds(argv[1]);
}
