#include "api/json_string.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace lodrt {

std::string JsonString(std::string_view text) {
  // Most names and symbols need no escape, and the library's writer takes long to set up.
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(text, is_plain)) return std::string(1, '"').append(text) + '"';
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace lodrt
