#include "runner/describe.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "api/json_string.h"
#include "framework/tensor/shape.h"
#include "framework/text.h"

namespace lodrt {
namespace {

constexpr std::array kDTypeNames = {"float32", "float64", "int32", "int64", "bool"};
constexpr size_t kSymbolsShown = 4;
constexpr double kMaxSampleValues = 1 << 22;

std::string_view Symbol(const lodrt_spec& spec, size_t id) {
  return {spec.symbols[id].data, spec.symbols[id].size};
}

// Both numbers count rows of the inputs.
std::string DescribeTiming(const lodrt_spec& spec) {
  const bool has_stride = spec.lod_level > 0 && spec.stream_stride != 1;
  return fmt::format("{}, delay {}",
                     has_stride ? fmt::format(", stride {:g}", spec.stream_stride) : "",
                     spec.stream_delay);
}

std::string DescribeSpec(const lodrt_spec& spec) {
  std::string text = fmt::format("  {}: ", Printable(spec.key));
  if (spec.kind == LODRT_KIND_RANK_TABLE) return text + "a rank table\n";
  if (spec.kind == LODRT_KIND_TENSOR_ARRAY) return text + "a tensor array\n";
  text += fmt::format("{}, shape {}, ", kDTypeNames.at(spec.dtype),
                      FormatShape(Shape(spec.shape, spec.shape + spec.rank)));
  text += spec.kind == LODRT_KIND_ROWLESS ? "the same for every sample"
                                          : fmt::format("lod_level {}", spec.lod_level);
  if (std::string_view(spec.name) != spec.key) text += ", read as " + Quote(spec.name);
  if (spec.is_state != 0) text += ", a state";
  if (spec.is_state == 0 && spec.is_optional != 0) text += ", optional";
  if (spec.stream_stride > 0) text += DescribeTiming(spec);
  if (spec.symbol_count > 0) text += fmt::format(", {} symbols:", spec.symbol_count);
  for (size_t id = 0; id < std::min(spec.symbol_count, kSymbolsShown); ++id) {
    text += " " + Quote(Symbol(spec, id));
  }
  return text + (spec.symbol_count > kSymbolsShown ? " ...\n" : "\n");
}

// Each `choice` gives another value. Symbols such as <unk> would make a poor example.
std::string SampleElement(const lodrt_spec& spec, size_t choice) {
  if (spec.symbol_count > 0) {
    size_t first = 0;
    while (first < spec.symbol_count && Symbol(spec, first).starts_with('<')) ++first;
    return JsonString(Symbol(spec, (first + choice) % spec.symbol_count));
  }
  if (spec.dtype == LODRT_BOOL) return choice == 0 ? "true" : "false";
  const bool is_float = spec.dtype == LODRT_FLOAT32 || spec.dtype == LODRT_FLOAT64;
  return fmt::format("{}{}", choice, is_float ? ".5" : "");
}

// The innermost sequence has `length` rows, and those around it one entry.
std::string SampleValue(const lodrt_spec& spec, int64_t length, size_t choice) {
  Shape sizes(spec.lod_level, 1);
  if (!sizes.empty()) sizes.back() = length;
  sizes.insert(sizes.end(), spec.shape, spec.shape + spec.rank);
  double values = 1;
  for (const int64_t size : sizes) values *= static_cast<double>(std::max<int64_t>(size, 1));
  if (values > kMaxSampleValues)
    throw std::length_error(Quote(spec.key) + " is too large to show.");

  std::string text = SampleElement(spec, choice);
  for (size_t axis = sizes.size(); axis-- > 0;) {
    text = fmt::format("[{}]", fmt::join(std::vector<std::string_view>(sizes[axis], text), ", "));
  }
  return text;
}

std::string SampleLine(std::vector<const lodrt_spec*> inputs, int64_t length, size_t choice) {
  // Of the inputs that read one key, the deeper ones spell out the strings of the shallowest.
  std::ranges::stable_sort(inputs, {},
                           [](const auto* spec) { return spec->lod_level + spec->rank; });
  std::set<std::string_view> keys;
  std::vector<std::string> members;
  for (const lodrt_spec* spec : inputs) {
    if (spec->is_optional != 0 || !keys.insert(spec->key).second) continue;
    members.push_back(JsonString(spec->key) + ": " + SampleValue(*spec, length, choice));
  }
  return fmt::format("{{{}}}", fmt::join(members, ", "));
}

// A model may need more than its types say, such as a least length or a label that is not 0.
std::string DescribeSample(const Model& model) {
  std::string first_failure;
  for (const int64_t length : {2, 1, 3, 8, 64}) {
    for (size_t choice = 0; choice < 4; ++choice) {
      try {
        const std::string line = SampleLine(model.inputs(), length, choice);
        model.RunJson(line);
        return fmt::format("A sample line:\n{}\n", line);
      } catch (const std::exception& error) {
        if (first_failure.empty()) first_failure = error.what();
      }
    }
  }
  return fmt::format("No made-up sample runs: {}\n", first_failure);
}

}  // namespace

std::string DescribeModel(const Model& model) {
  std::string text = "Inputs:\n";
  for (const lodrt_spec* spec : model.inputs()) text += DescribeSpec(*spec);
  text += "Outputs:\n";
  for (const lodrt_spec* spec : model.outputs()) text += DescribeSpec(*spec);
  return text + DescribeSample(model);
}

}  // namespace lodrt
