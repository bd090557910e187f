#include "framework/tensor/vocabulary.h"

#include <algorithm>

#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

bool IsSpecial(std::string_view symbol) { return symbol.starts_with('<') && symbol.ends_with('>'); }

bool IsCharacter(std::string_view symbol) {
  constexpr size_t kMostParts = 4;  // That a character decomposes into.
  const size_t parts = SplitCharacters(symbol).size();
  return parts == 1 || (parts <= kMostParts && SplitCharacters(Composed(symbol)).size() == 1);
}

// Most text is ASCII, which has just one form.
std::string CanonicalForm(std::string_view text) {
  const bool is_ascii = std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
  return is_ascii ? std::string(text) : Decomposed(text);
}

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
    spells_characters_ = spells_characters_ && (IsSpecial(symbol) || IsCharacter(symbol));
  }
}

std::optional<int64_t> Vocabulary::FindExact(std::string_view symbol) const {
  const auto found = ids_.find(symbol);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

const Vocabulary::Equivalents& Vocabulary::equivalents() const {
  std::call_once(indexed_, [this] {
    for (int64_t id = 0; id < size(); ++id) {
      std::string form = CanonicalForm(symbols_[id]);
      equivalents_.longest = std::max(equivalents_.longest, form.size());
      if (form != symbols_[id] && FindExact(form).value_or(size()) > id)
        equivalents_.ids.emplace(std::move(form), id);
    }
  });
  return equivalents_;
}

std::optional<int64_t> Vocabulary::Find(std::string_view symbol) const {
  if (const auto id = FindExact(symbol)) return id;
  // A code point has at most 4 bytes, and decomposes into at least one. The bound spares us from
  // sorting an endless run of accents.
  const auto& [ids, longest] = equivalents();
  if (symbol.size() > 4 * longest || !IsUtf8(symbol)) return std::nullopt;
  const std::string form = CanonicalForm(symbol);
  if (const auto found = ids.find(form); found != ids.end()) return found->second;
  return form == symbol ? std::nullopt : FindExact(form);
}

}  // namespace lodrt
