#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "server/http/message.h"

namespace lodrt::server {

inline constexpr size_t kMaxHeadBytes = 16 << 10;

// Reads the HTTP requests of one connection, one after the other, from bytes that come in pieces.
class HttpParser {
 public:
  explicit HttpParser(int64_t max_body_mb);
  ~HttpParser();

  // Starts on the next request. It overwrites `request`, whose strings keep their memory.
  void Begin(Request& request);

  // Takes what it can from the start of `input`, up to the request's end. The rest must come again,
  // with more. Returns whether the request is whole, or throws a refusal.
  bool Parse(std::string_view& input);

  // True once for each request whose client waits for "100 Continue" before it sends the body.
  bool TakeExpectation();

  // These two are for a whole request.
  bool keeps_alive() const;
  bool is_old_client() const;  // HTTP/1.0 has to be told that the connection stays.

 private:
  class Reader;

  const int64_t max_body_mb_;
  std::unique_ptr<Reader> reader_;
};

// Appends all that comes before the body. `connection` is the value of that header, or null.
void AppendHead(const Response& response, const char* connection, std::string& output);

}  // namespace lodrt::server
