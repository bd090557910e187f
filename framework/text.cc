#include "framework/text.h"

#include <utf8.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "platform/error.h"

namespace lodrt {
namespace {

std::string Normalized(std::string_view text, utf8proc_option_t form) {
  utf8proc_uint8_t* bytes = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &bytes,
                   static_cast<utf8proc_option_t>(form | UTF8PROC_STABLE));
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  LODRT_REQUIRE(size >= 0, "Cannot normalize {}: {}", Quote(text), utf8proc_errmsg(size));
  return {bytes, bytes + size};
}

}  // namespace

bool IsUtf8(std::string_view text) {
  // Most text is ASCII, which is much quicker to pass over.
  const auto is_ascii = [](unsigned char byte) { return byte < 0x80; };
  return utf8::is_valid(std::ranges::find_if_not(text, is_ascii), text.end());
}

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

std::string Composed(std::string_view text) { return Normalized(text, UTF8PROC_COMPOSE); }

std::string Decomposed(std::string_view text) { return Normalized(text, UTF8PROC_DECOMPOSE); }

std::string_view FirstGrapheme(std::string_view text) {
  utf8proc_int32_t state = 0;
  utf8proc_int32_t last = 0;
  for (const auto* next = text.begin(); next != text.end();) {
    const auto* const start = next;
    const auto code = static_cast<utf8proc_int32_t>(utf8::next(next, text.end()));
    if (start != text.begin() && utf8proc_grapheme_break_stateful(last, code, &state))
      return {text.begin(), start};
    last = code;
  }
  return text;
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
