#include "runner/copied_keys.h"

#include <algorithm>

#include "api/json_outline.h"
#include "api/json_string.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

std::string CopyKeys(std::span<const std::string> keys, const Line& line) {
  std::pmr::monotonic_buffer_resource arena;
  const JsonOutline object = OutlineJson(line.text, arena, "it", /*levels=*/1);
  std::string members;
  for (const std::string& key : keys) {
    if (const JsonOutline* value = object.Find(key))
      members += fmt::format("{}:{},", JsonString(key), value->text);
  }
  // A carriage return is white space in JSON, but ends a line for some readers.
  std::ranges::replace(members, '\r', ' ');
  return members;
}

}  // namespace

void CheckCopiedKeys(const Options& options, const Model& model) {
  for (const std::string& key : options.copy_keys) {
    const bool is_output =
        std::ranges::any_of(model.outputs(), [&](const auto* spec) { return spec->key == key; });
    LODRT_REQUIRE(!is_output && !(options.keep_going && (key == "error" || key == "line")),
                  "--copy_keys cannot copy {}, as {} has that key too. Rename it in the input.",
                  Quote(key), is_output ? "a result" : "an error record");
  }
}

std::string WithCopiedKeys(std::span<const std::string> keys, std::span<const Line> lines,
                           std::string results) {
  if (keys.empty()) return results;
  std::string text;
  std::string_view rest = results;
  for (const Line& line : lines) {
    const std::string_view result = rest.substr(0, rest.find('\n') + 1);
    rest.remove_prefix(result.size());
    text += '{' + CopyKeys(keys, line);
    if (result == "{}\n" && text.back() == ',') text.pop_back();
    text += result.substr(1);
  }
  return text;
}

std::string TryCopyKeys(std::span<const std::string> keys, const Line& line) {
  try {
    return keys.empty() ? "" : CopyKeys(keys, line);
  } catch (const Error&) {
    return "";
  }
}

}  // namespace lodrt
