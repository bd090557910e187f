#include "framework/ir/op_names.h"

#include <fmt/format.h>

#include <algorithm>

#include "framework/ir/op_registry.h"
#include "framework/text.h"
#include "platform/flags.h"

namespace lodrt {
namespace {

// Each distinct text that `describe` gives for the parts, in order.
std::string ListParts(const Op& op, std::string (*describe)(const Origin&)) {
  std::vector<std::string> texts;
  for (const Origin& part : PartsOf(op)) {
    std::string text = describe(part);
    if (!text.empty() && std::ranges::count(texts, text) == 0) texts.push_back(std::move(text));
  }
  return fmt::to_string(fmt::join(texts, ", "));
}

}  // namespace

std::string UsersName(const Op& op) { return op.origin.type.empty() ? op.type() : op.origin.type; }

std::string BuiltAt(const Origin& origin) {
  if (origin.location.empty() || CallStackLevel() == 0) return "";
  return " (built at " + origin.location + ")";
}

std::string TypeWithParts(const Op& op) {
  if (!op.fused) return op.type();
  return op.type() + "{" + ListParts(op, [](const Origin& part) { return part.type; }) + "}";
}

std::string SourceLines(const Op& op) {
  return ListParts(op, [](const Origin& part) -> std::string {
    if (part.location.empty()) return "";
    return (part.is_gradient ? "gradient of " : "") + Printable(part.location);
  });
}

}  // namespace lodrt
