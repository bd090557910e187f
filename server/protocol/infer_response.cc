#include "server/protocol/infer_response.h"

#include <algorithm>
#include <set>

#include "api/json_output.h"
#include "api/json_string.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt::server {
namespace {

// Starts an item of the list that `text` ends in.
void BeginItem(std::string& text) {
  if (text.back() != '[') text += ',';
}

// All but the closing brace. `length` is the size at each LoD level.
void BeginTensor(const std::string& name, const VarType& type, bool has_symbols, int64_t length,
                 std::string& text) {
  BeginItem(text);
  text.append("{\"name\":").append(JsonString(name)).append(R"(,"datatype":")");
  text.append(has_symbols ? "BYTES" : DatatypeName(type.dtype)).append(R"(","shape":[)");
  for (int64_t axis = -std::max(type.depth, 0); axis < std::ssize(type.shape); ++axis) {
    BeginItem(text);
    text += std::to_string(axis < 0 ? length : type.shape[axis]);
  }
  text += ']';
}

void AppendBinary(const OutputSpec& output, const LoDTensor& tensor, std::string& bytes) {
  if (output.symbols) {
    VisitInteger(tensor.dtype(), [&]<typename T>() {
      for (const T id : std::span(tensor.data<T>(), tensor.size())) {
        const std::string& symbol = SymbolOf(output, id);
        const auto length = static_cast<uint32_t>(symbol.size());
        bytes.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(symbol);
      }
    });
  } else if (tensor.dtype() == DType::kBool) {
    // For us any byte but 0 is true. For the protocol only 1 is.
    for (const char value : std::span(tensor.data<char>(), tensor.size()))
      bytes += value != 0 ? '\1' : '\0';
  } else {
    bytes.append(tensor.data<char>(), tensor.bytes());
  }
}

}  // namespace

std::vector<ChosenOutput> ChooseOutputs(const InferRequest& request, const ServedModel& served) {
  const std::vector<OutputSpec>& outputs = served.model.outputs();
  std::vector<ChosenOutput> chosen;
  for (const auto& [name, is_binary] : request.outputs) {
    const size_t index = std::ranges::find(outputs, name, &OutputSpec::name) - outputs.begin();
    LODRT_REQUIRE(index < outputs.size(),
                  "The model has no output {}. GET /v2/models/{} lists its outputs.", Quote(name),
                  served.name);
    LODRT_REQUIRE(std::ranges::count(chosen, index, &ChosenOutput::index) == 0,
                  "The output {} is listed twice.", Quote(name));
    chosen.push_back({index, is_binary});
  }
  for (size_t i = 0; i < outputs.size() && request.outputs.empty(); ++i) {
    if (!outputs[i].is_state || request.sequence_id.empty())
      chosen.push_back({i, request.binary_outputs});
  }
  for (const ChosenOutput& choice : chosen) {
    const OutputSpec& output = outputs[choice.index];
    LODRT_REQUIRE(output.type.is_tensor() && output.type.depth <= 1,
                  "The output {} is {}, which no dense tensor holds. List the other outputs in the "
                  "request, or post the sample to /v2/models/{}/lines.",
                  Quote(output.name), output.type.ToString(), served.name);
  }
  return chosen;
}

Response FormatInferResponse(const InferRequest& request, const ServedModel& served,
                             std::span<const ChosenOutput> chosen, std::span<const Value> values) {
  Response response;
  std::string& text = response.body;
  text.reserve(256);
  text.append("{\"model_name\":").append(JsonString(served.name));
  text.append(R"(,"model_version":")").append(served.version).append("\"");
  if (request.id) text.append(",\"id\":").append(JsonString(*request.id));
  text += ",\"outputs\":[";
  std::string binary;
  for (const auto& [index, is_binary] : chosen) {
    const OutputSpec& output = served.model.outputs()[index];
    const auto& tensor = std::get<LoDTensor>(values[index]);
    LODRT_REQUIRE(tensor.NumEntries(0) == 1,
                  "The output {} has {} entries for one sample. Run the model from Python.",
                  Quote(output.name), tensor.NumEntries(0));
    BeginTensor(output.name, output.type, output.symbols != nullptr, tensor.rows(), text);
    if (is_binary) {
      const size_t start = binary.size();
      AppendBinary(output, tensor, binary);
      text.append(R"(,"parameters":{"binary_data_size":)")
          .append(std::to_string(binary.size() - start))
          .append("}}");
    } else {
      text.append(",\"data\":").append(FormatElements(output, tensor)).append("}");
    }
  }
  text += "]}";
  if (std::ranges::any_of(chosen, &ChosenOutput::is_binary)) {
    response.content_type = "application/octet-stream";
    response.json_length = text.size();
    text += binary;
  }
  return response;
}

Response FormatModelMetadata(const ServedModel& served) {
  std::string text = fmt::format(R"({{"name":{},"versions":["{}"],"platform":"lodrt","inputs":[)",
                                 JsonString(served.name), served.version);
  const auto nesting = [](const InputSpec& input) {
    return input.type.depth + std::ssize(input.type.shape);
  };
  std::set<std::string_view> keys;
  for (const InputSpec& first : served.model.inputs()) {
    if (!keys.insert(first.source).second) continue;
    // Of the inputs that read one key, the deeper ones spell out the strings of the shallowest.
    const InputSpec* input = &first;
    for (const InputSpec& other : served.model.inputs()) {
      if (other.source == first.source && nesting(other) < nesting(*input)) input = &other;
    }
    BeginTensor(input->source, input->type, input->symbols != nullptr, -1, text);
    text += '}';
  }
  text += "],\"outputs\":[";
  for (const OutputSpec& output : served.model.outputs()) {
    if (!output.type.is_tensor()) continue;
    BeginTensor(output.name, output.type, output.symbols != nullptr, -1, text);
    text += '}';
  }
  return {Status::kOk, text + "]}\n"};
}

}  // namespace lodrt::server
