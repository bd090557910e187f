#pragma once

#include <memory_resource>
#include <span>
#include <string_view>

namespace lodrt {

// A JSON value, of which only the outer levels are taken apart. The rest, such as a long list of
// numbers, stays as text, to be read later or copied as it is.
struct JsonOutline {
  enum class Kind { kNull, kBool, kNumber, kString, kList, kObject };

  // The first member with this key, or null.
  const JsonOutline* Find(std::string_view name) const;

  Kind kind = Kind::kNull;
  std::string_view text;    // The whole value, as it is written.
  std::string_view key;     // If it is a member of an object.
  std::string_view string;  // A string's characters, with the escapes decoded.
  std::span<const JsonOutline> items;
};

// Checks the syntax of all of `text`. The result points into it, and into `arena`. A list or object
// has its items if it is within fewer than `levels` others, and is not the value of a key
// `skipped`. `what` starts the message of an error, as in "The request".
JsonOutline OutlineJson(std::string_view text, std::pmr::monotonic_buffer_resource& arena,
                        std::string_view what, size_t levels, std::string_view skipped = {});

}  // namespace lodrt
