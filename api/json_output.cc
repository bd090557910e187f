#include "api/json_output.h"

#include <array>
#include <charconv>
#include <cmath>
#include <span>

#include "api/json_string.h"
#include "platform/error.h"

namespace lodrt {
namespace {

// Long symbols, rowless values and rows of no elements make far more text than they take memory.
using Text = std::basic_string<char, std::char_traits<char>, CappedAllocator<char>>;

// A float32 is written as the double that it equals, so it is exact for readers of either width.
void AppendFloat(double value, Text& text) {
  if (!std::isfinite(value)) {
    text += std::isnan(value) ? R"("NaN")" : value > 0 ? R"("Infinity")" : R"("-Infinity")";
    return;
  }
  std::array<char, 32> buffer;
  const std::string_view digits(buffer.begin(),
                                std::to_chars(buffer.begin(), buffer.end(), value).ptr);
  text += digits;
  // Readers would take "3" for an integer, and "-0" for 0.
  if (digits.find_first_of(".e") == digits.npos) text += ".0";
}

template <typename AppendItem>
void AppendList(int64_t begin, int64_t end, Text& text, const AppendItem& append_item) {
  text += '[';
  for (int64_t i = begin; i < end; ++i) {
    if (i > begin) text += ',';
    append_item(i);
  }
  text += ']';
}

class TensorFormatter {
 public:
  TensorFormatter(const OutputSpec& output, const LoDTensor& tensor, Text& text)
      : output_(output), tensor_(tensor), text_(text) {}

  void Entry(int level, int64_t index) {
    if (level == tensor_.lod().depth()) {
      Block(tensor_.shape(), index);
      return;
    }
    const Offsets& offsets = tensor_.lod()[level];
    AppendList(offsets[index], offsets[index + 1], text_, [&](int64_t i) { Entry(level + 1, i); });
  }

  void Elements() { Block(std::array{tensor_.size()}, 0); }

 private:
  // `index` counts blocks of this shape from the start of the tensor.
  void Block(std::span<const int64_t> shape, int64_t index) {
    if (shape.empty()) {
      VisitDType(tensor_.dtype(), [&]<typename T>() { Element(tensor_.data<T>()[index]); });
      return;
    }
    AppendList(index * shape[0], (index + 1) * shape[0], text_,
               [&](int64_t i) { Block(shape.subspan(1), i); });
  }

  template <typename T>
  void Element(T value) {
    if constexpr (std::is_floating_point_v<T>) {
      AppendFloat(value, text_);
    } else if constexpr (std::is_unsigned_v<T>) {
      text_ += value != 0 ? "true" : "false";
    } else if (output_.symbols) {
      text_ += JsonString(SymbolOf(output_, value));
    } else {
      text_ += std::to_string(value);
    }
  }

  const OutputSpec& output_;
  const LoDTensor& tensor_;
  Text& text_;
};

void AppendRankTable(const RankTable& table, Text& text) {
  const auto& items = table.items();
  AppendList(0, std::ssize(items), text,
             [&](int64_t i) { text += fmt::format("[{},{}]", items[i].index, items[i].length); });
}

void RequireEntryForEach(const OutputSpec& output, const Value& value, int64_t samples) {
  LODRT_REQUIRE(!std::holds_alternative<TensorArray>(value),
                "The output \"{}\" is a tensor array, which has no form as a line. Run the model "
                "from Python.",
                output.name);
  const auto* tensor = std::get_if<LoDTensor>(&value);
  if (tensor == nullptr || !tensor->has_rows()) return;
  LODRT_REQUIRE(tensor->NumEntries(0) == samples,
                "The output \"{}\" has {} entries for {} samples, so it cannot be written one "
                "sample a line. Run the model from Python.",
                output.name, tensor->NumEntries(0), samples);
}

}  // namespace

const std::string& SymbolOf(const OutputSpec& output, int64_t id) {
  LODRT_REQUIRE(id >= 0 && id < output.symbols->size(),
                "The output \"{}\" holds the id {}, but has only {} symbols.", output.name, id,
                output.symbols->size());
  return output.symbols->symbols()[id];
}

std::string FormatElements(const OutputSpec& output, const LoDTensor& tensor) {
  Text text;
  TensorFormatter(output, tensor, text).Elements();
  return std::string(text);
}

std::string FormatResults(const std::vector<OutputSpec>& outputs, const std::vector<Value>& values,
                          int64_t samples) {
  for (size_t i = 0; i < outputs.size(); ++i) RequireEntryForEach(outputs[i], values[i], samples);
  Text text;
  for (int64_t sample = 0; sample < samples; ++sample) {
    text += '{';
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto* tensor = std::get_if<LoDTensor>(&values[i]);
      if (tensor == nullptr && sample > 0) continue;
      if (text.back() != '{') text += ',';
      text += JsonString(outputs[i].name);
      text += ':';
      if (tensor == nullptr) {
        AppendRankTable(*std::get<RankTablePtr>(values[i]), text);
      } else {
        TensorFormatter(outputs[i], *tensor, text).Entry(0, tensor->has_rows() ? sample : 0);
      }
    }
    text += "}\n";
  }
  return std::string(text);
}

}  // namespace lodrt
