#include "framework/feeds/spelling.h"

#include <algorithm>
#include <span>

#include "framework/text.h"

namespace lodrt {
namespace {

using Parts = std::vector<std::string_view>;

// The most code points that one character decomposes into.
constexpr size_t kMostParts = 4;

// No script needs a longer cluster, and normalizing one takes quadratic time.
constexpr size_t kMostBytes = 128;

std::string Joined(std::span<const std::string_view> parts) {
  std::string text;
  for (const std::string_view part : parts) text += part;
  return text;
}

// The longest symbol that starts `parts`, and so on to their end. Empty if that fails.
Parts LongestMatches(const Vocabulary& symbols, std::span<const std::string_view> parts) {
  Parts matches;
  while (!parts.empty()) {
    size_t count = std::min(parts.size(), kMostParts);
    std::optional<int64_t> id;
    while (count > 0 && !(id = symbols.Find(Joined(parts.first(count))))) --count;
    if (!id) return {};
    matches.emplace_back(symbols.symbols()[*id]);
    parts = parts.subspan(count);
  }
  return matches;
}

// Symbols that are equivalent to `cluster`, or none. An accent above and one below can come in
// either order, and the symbols may have the letter with either of them: "ậ" is also "â" and a dot.
Parts Respelled(const Vocabulary& symbols, std::string_view cluster) {
  if (cluster.size() > kMostBytes) return {};
  const std::string form = Decomposed(cluster);
  Parts parts = SplitCharacters(form);
  Parts matches = LongestMatches(symbols, parts);
  if (!matches.empty() || parts.size() < 3 || parts.size() > kMostParts) return matches;
  std::sort(parts.begin() + 1, parts.end());
  do {
    if (Decomposed(Joined(parts)) == form) matches = LongestMatches(symbols, parts);
  } while (matches.empty() && std::next_permutation(parts.begin() + 1, parts.end()));
  return matches;
}

}  // namespace

void SpellCharacters(const Vocabulary& symbols, std::string_view text,
                     const std::function<void(std::string_view)>& visit) {
  const auto are_symbols = [&](const Parts& parts) {
    return std::ranges::all_of(
        parts, [&](std::string_view part) { return symbols.FindExact(part).has_value(); });
  };
  // Most text is saved as its symbols are, and needs no search for clusters.
  if (const Parts parts = SplitCharacters(text); are_symbols(parts)) {
    std::ranges::for_each(parts, visit);
    return;
  }
  while (!text.empty()) {
    const std::string_view cluster = FirstGrapheme(text);
    text.remove_prefix(cluster.size());
    const Parts parts = SplitCharacters(cluster);
    // An unknown mark at its end does not keep the rest from being respelled.
    Parts others;
    size_t count = are_symbols(parts) || cluster.size() > kMostBytes ? 0 : parts.size();
    for (; count > 0; --count) {
      const Parts start(parts.begin(), parts.begin() + static_cast<ptrdiff_t>(count));
      others = are_symbols(start) ? start : Respelled(symbols, Joined(start));
      if (!others.empty()) break;
    }
    std::ranges::for_each(others, visit);
    std::ranges::for_each(std::span(parts).subspan(count), visit);
  }
}

}  // namespace lodrt
