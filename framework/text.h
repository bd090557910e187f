#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lodrt {

bool IsUtf8(std::string_view text);

// Throws unless `text` is UTF-8. `what` starts the message, as in "The symbol".
void RequireUtf8(std::string_view text, std::string_view what);

// The code points of valid UTF-8, each as a part of `text`.
std::vector<std::string_view> SplitCharacters(std::string_view text);

// Valid UTF-8 in Unicode's forms NFC and NFD. Two texts are canonically equivalent if either form
// of them is equal. The time is quadratic in the number of combining marks in a row.
std::string Composed(std::string_view text);
std::string Decomposed(std::string_view text);

// The start of valid UTF-8 that a reader sees as one character, such as a letter with its accents:
// a grapheme cluster. Equivalent texts have equivalent clusters.
std::string_view FirstGrapheme(std::string_view text);

// Any bytes as valid UTF-8 without control characters, fit for a message.
std::string Printable(std::string_view text);

// The same in double quotes, and cut short if it is long.
std::string Quote(std::string_view text);

}  // namespace lodrt
