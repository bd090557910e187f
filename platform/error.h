#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>

namespace lodrt {

// Decides which built-in exception an error also is in Python.
enum class ErrorKind { kValue, kType, kKey, kIndex, kFile, kMemory, kRuntime };

// Everything that lodrt throws. The message names the cause and, where there is one, the mend.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message);

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

template <typename... Args>
[[noreturn]] void Fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::vformat(format, fmt::make_format_args(args...)));
}

}  // namespace lodrt

// Throws a value error unless `condition` holds. A macro, so that a check that passes does not
// evaluate the arguments of its message.
#define LODRT_REQUIRE(condition, ...) \
  ((condition) ? void() : ::lodrt::Fail(::lodrt::ErrorKind::kValue, __VA_ARGS__))
