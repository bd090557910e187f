#include "framework/text.h"

#include <utf8.h>

#include "platform/error.h"

namespace lodrt {

bool IsUtf8(std::string_view text) { return utf8::is_valid(text.begin(), text.end()); }

void RequireUtf8(std::string_view text, std::string_view what) {
  LODRT_REQUIRE(IsUtf8(text), "{} {} is not valid UTF-8.", what, Quote(text));
}

std::vector<std::string_view> SplitCharacters(std::string_view text) {
  std::vector<std::string_view> characters;
  characters.reserve(text.size());
  for (const auto* next = text.begin(); next != text.end();) {
    const auto* const start = next;
    utf8::next(next, text.end());
    characters.emplace_back(start, next);
  }
  return characters;
}

std::string Printable(std::string_view text) {
  std::string valid;
  utf8::replace_invalid(text.begin(), text.end(), std::back_inserter(valid));
  std::string printable;
  for (const char byte : valid) {
    const auto code = static_cast<unsigned char>(byte);
    printable += code < ' ' ? fmt::format("\\x{:02x}", code) : std::string(1, byte);
  }
  return printable;
}

std::string Quote(std::string_view text) {
  constexpr size_t kShown = 120;
  return fmt::format("\"{}{}\"", Printable(text.substr(0, kShown)),
                     text.size() > kShown ? "..." : "");
}

}  // namespace lodrt
