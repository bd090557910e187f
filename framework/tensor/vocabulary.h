#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace lodrt {

// The strings that a variable's ids stand for.
class Vocabulary {
 public:
  // Throws if there are no symbols, or if one is listed twice or is not UTF-8.
  explicit Vocabulary(std::vector<std::string> symbols);

  Vocabulary(const Vocabulary&) = delete;
  Vocabulary& operator=(const Vocabulary&) = delete;

  const std::vector<std::string>& symbols() const { return symbols_; }
  int64_t size() const { return std::ssize(symbols_); }
  std::optional<int64_t> Find(std::string_view symbol) const;

  // Whether every symbol, <...> specials aside, is one character. A string may then stand for
  // the list of its characters.
  bool spells_characters() const { return spells_characters_; }

 private:
  std::vector<std::string> symbols_;
  std::unordered_map<std::string_view, int64_t> ids_;
  bool spells_characters_ = true;
};

using VocabularyPtr = std::shared_ptr<const Vocabulary>;

}  // namespace lodrt
