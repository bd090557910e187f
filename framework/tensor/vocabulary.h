#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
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

  std::optional<int64_t> FindExact(std::string_view symbol) const;

  // That very symbol or, failing that, the first one that is canonically equivalent to it, as "é"
  // is to "e" with a combining accent.
  std::optional<int64_t> Find(std::string_view symbol) const;

  // Whether every symbol, <...> specials aside, is one character. A string may then stand for
  // the list of its characters.
  bool spells_characters() const { return spells_characters_; }

 private:
  // The ids by their symbols' form NFD, where `ids_` would not give the same.
  struct Equivalents {
    std::unordered_map<std::string, int64_t> ids;
    size_t longest = 0;  // The most bytes that any symbol has in that form.
  };

  const Equivalents& equivalents() const;

  std::vector<std::string> symbols_;
  std::unordered_map<std::string_view, int64_t> ids_;
  bool spells_characters_ = true;

  // Made when a string is first missed, so that a large vocabulary loads quickly.
  mutable std::once_flag indexed_;
  mutable Equivalents equivalents_;
};

using VocabularyPtr = std::shared_ptr<const Vocabulary>;

}  // namespace lodrt
