#pragma once

#include <rapidjson/error/error.h>

#include <string>
#include <string_view>

#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {

// What the readers of JSON say about text that is not JSON.

inline constexpr const char* kBadString =
    "a string has bytes that are not UTF-8, or half a surrogate pair";

inline const char* Cause(rapidjson::ParseErrorCode code) {
  switch (code) {
    case rapidjson::kParseErrorDocumentRootNotSingular:
      return "expected the end of the line";
    case rapidjson::kParseErrorObjectMissName:
      return "expected a key in double quotes";
    case rapidjson::kParseErrorObjectMissColon:
      return "expected ':'";
    case rapidjson::kParseErrorObjectMissCommaOrCurlyBracket:
      return "expected ',' or '}'";
    case rapidjson::kParseErrorArrayMissCommaOrSquareBracket:
      return "expected ',' or ']'";
    case rapidjson::kParseErrorStringUnicodeEscapeInvalidHex:
      return "expected four hex digits after '\\u'";
    case rapidjson::kParseErrorStringUnicodeSurrogateInvalid:
      return "a string has half a surrogate pair";
    case rapidjson::kParseErrorStringEscapeInvalid:
    case rapidjson::kParseErrorStringInvalidEncoding:
      return "a string has a bad escape, or a control character that needs one";
    case rapidjson::kParseErrorStringMissQuotationMark:
      return "a string has no closing quote";
    case rapidjson::kParseErrorNumberTooBig:
      return "a number overflows float64";
    case rapidjson::kParseErrorNumberMissFraction:
    case rapidjson::kParseErrorNumberMissExponent:
      return "expected a digit";
    default:
      return "expected a value";
  }
}

inline std::string DescribeSyntaxError(std::string_view text, size_t offset, const char* cause) {
  constexpr size_t kShown = 20;
  const std::string_view rest = text.substr(offset, kShown);
  return fmt::format("not valid JSON at byte {}, {}: {}", offset + 1,
                     rest.empty() ? "where it ends" : fmt::format("near `{}`", Printable(rest)),
                     cause);
}

}  // namespace lodrt
