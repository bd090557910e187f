#pragma once

#include <string>
#include <string_view>

namespace lodrt {

// In quotes, with escapes. Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view text);

}  // namespace lodrt
