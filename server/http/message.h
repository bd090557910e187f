#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <exception>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace lodrt::server {

// A request of more than this is *large*. It is read and run apart from the others, at a lower
// priority. Reading this much JSON takes the event loop about a millisecond.
inline constexpr size_t kLargeBodyBytes = 128 << 10;

// Where a body's JSON ends, if binary tensors follow it.
inline constexpr std::string_view kJsonLengthHeader = "Inference-Header-Content-Length";

enum class Status {
  kOk = 200,
  kBadRequest = 400,
  kNotFound = 404,
  kMethodNotAllowed = 405,
  kRequestTimeout = 408,
  kConflict = 409,
  kContentTooLarge = 413,
  kUnsupportedMediaType = 415,
  kHeadersTooLarge = 431,
  kClientGone = 499,  // Only counted, under the number that nginx gives it.
  kInternalError = 500,
  kUnavailable = 503,
  kRunTimeout = 504,
};

struct Request {
  size_t capacity() const {
    return method.capacity() + target.capacity() + (json_length ? json_length->capacity() : 0) +
           body.capacity();
  }

  std::string method;
  std::string target;
  std::optional<std::string> json_length;  // The value of kJsonLengthHeader.
  std::string body;
};

struct Response {
  Status status = Status::kOk;
  std::string body = {};
  const char* content_type = "application/json";
  std::optional<size_t> json_length = {};  // For kJsonLengthHeader.
  const char* allowed_methods = nullptr;
};

// An error whose status is its own.
struct Refusal : std::runtime_error {
  template <typename... Args>
  Refusal(Status status, fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::vformat(format, fmt::make_format_args(args...))), status(status) {}

  Status status;
};

// {"error": ...}, with the status that fits the kind of error.
Response ErrorResponse(const std::exception& error);

}  // namespace lodrt::server
