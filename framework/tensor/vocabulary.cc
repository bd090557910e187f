#include "framework/tensor/vocabulary.h"

#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

bool IsSpecial(std::string_view symbol) { return symbol.starts_with('<') && symbol.ends_with('>'); }

}  // namespace

Vocabulary::Vocabulary(std::vector<std::string> symbols) : symbols_(std::move(symbols)) {
  LODRT_REQUIRE(!symbols_.empty(), "The list of symbols is empty. Give at least one, or no list.");
  ids_.reserve(symbols_.size());
  for (int64_t id = 0; id < size(); ++id) {
    const std::string& symbol = symbols_[id];
    RequireUtf8(symbol, "The symbol");
    const auto [entry, is_new] = ids_.emplace(symbol, id);
    LODRT_REQUIRE(is_new, "The symbol {} is listed twice, at positions {} and {}. List it once.",
                  Quote(symbol), entry->second, id);
    spells_characters_ =
        spells_characters_ && (IsSpecial(symbol) || SplitCharacters(symbol).size() == 1);
  }
}

std::optional<int64_t> Vocabulary::Find(std::string_view symbol) const {
  const auto found = ids_.find(symbol);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace lodrt
