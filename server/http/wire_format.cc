// Beast checks the syntax, and finds where each part ends. Its own message type would keep every
// header on the heap, so the few that matter are picked out here as they pass.

#include "server/http/wire_format.h"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/version.hpp>
#include <utility>

namespace lodrt::server {

namespace http = boost::beast::http;
using boost::beast::iequals;
using boost::system::error_code;

class HttpParser::Reader final : public http::basic_parser<true> {
 public:
  explicit Reader(Request& request) noexcept : request_(request) {}

  size_t head_bytes = 0;
  bool is_old_client = false;
  bool expects_continue = false;

 private:
  using Text = boost::beast::string_view;

  void on_request_impl(http::verb /*verb*/, Text method, Text target, int version,
                       error_code& /*error*/) override {
    request_.method.assign(method.data(), method.size());
    request_.target.assign(target.data(), target.size());
    is_old_client = version < 11;
  }

  void on_field_impl(http::field field, Text name, Text value, error_code& /*error*/) override {
    if (is_header_done()) return;  // A trailer, which follows a chunked body.
    if (field == http::field::content_encoding && !value.empty() && !iequals(value, "identity"))
      throw Refusal(Status::kUnsupportedMediaType, "The body is compressed. Send it as it is.");
    // A proxy might see another end of the body than Beast does.
    if (field == http::field::transfer_encoding && !iequals(value, "chunked"))
      throw Refusal(Status::kBadRequest, "The only Transfer-Encoding that is known is chunked.");
    if (field == http::field::expect && !is_old_client && iequals(value, "100-continue"))
      expects_continue = true;
    if (!request_.json_length && name.size() == kJsonLengthHeader.size() &&
        iequals(name, kJsonLengthHeader.data()))
      request_.json_length.emplace(value.data(), value.size());
  }

  void on_body_init_impl(const boost::optional<uint64_t>& length, error_code& /*error*/) override {
    request_.body.reserve(length.value_or(0));
  }

  size_t on_body_impl(Text part, error_code& /*error*/) override {
    request_.body.append(part.data(), part.size());
    return part.size();
  }

  size_t on_chunk_body_impl(uint64_t /*left*/, Text part, error_code& error) override {
    return on_body_impl(part, error);
  }

#if BOOST_VERSION >= 109000
  void on_trailer_field_impl(http::field /*field*/, Text /*name*/, Text /*value*/,
                             error_code& /*error*/) override {}
#endif
  void on_response_impl(int /*status*/, Text /*reason*/, int /*version*/,
                        error_code& /*error*/) override {}
  void on_header_impl(error_code& /*error*/) override {}
  void on_chunk_header_impl(uint64_t /*size*/, Text /*extensions*/,
                            error_code& /*error*/) override {}
  void on_finish_impl(error_code& /*error*/) override {}

  Request& request_;
};

HttpParser::HttpParser(int64_t max_body_mb) : max_body_mb_(max_body_mb) {}

HttpParser::~HttpParser() = default;

void HttpParser::Begin(Request& request) {
  request.json_length.reset();
  request.body.clear();
  // One of Beast's parsers reads only one message.
  reader_ = std::make_unique<Reader>(request);
  reader_->header_limit(kMaxHeadBytes);
  reader_->body_limit(max_body_mb_ << 20);
}

bool HttpParser::Parse(std::string_view& input) {
  error_code error;
  while (!error && !input.empty() && !reader_->is_done()) {
    const bool in_head = !reader_->is_header_done();
    const size_t size = reader_->put(boost::asio::buffer(input.data(), input.size()), error);
    input.remove_prefix(size);
    if (in_head) reader_->head_bytes += size;
    if (reader_->head_bytes > kMaxHeadBytes) error = http::error::header_limit;
  }
  if (error == http::error::need_more)
    error = input.size() > kMaxHeadBytes ? http::error::header_limit : error_code();
  if (!error) return reader_->is_done();
  if (error == http::error::body_limit) {
    throw Refusal(Status::kContentTooLarge,
                  "The body is larger than {} MiB. Send less at once, or raise --max_body_mb.",
                  max_body_mb_);
  }
  if (error == http::error::header_limit) {
    throw Refusal(Status::kHeadersTooLarge, "The headers are larger than {} KiB.",
                  kMaxHeadBytes >> 10);
  }
  throw Refusal(Status::kBadRequest, "The request is not HTTP/1.1 without TLS: {}.",
                error.message());
}

bool HttpParser::TakeExpectation() {
  return reader_->is_header_done() && std::exchange(reader_->expects_continue, false);
}

bool HttpParser::keeps_alive() const { return reader_->keep_alive(); }

bool HttpParser::is_old_client() const { return reader_->is_old_client; }

void AppendHead(const Response& response, const char* connection, std::string& output) {
  const auto header = [&](std::string_view name, std::string_view value) {
    output.append("\r\n").append(name).append(": ").append(value);
  };
  const auto reason = http::obsolete_reason(static_cast<http::status>(response.status));
  output.append("HTTP/1.1 ").append(std::to_string(static_cast<int>(response.status))).append(" ");
  output.append(reason.data(), reason.size());
  header("Content-Type", response.content_type);
  header("Content-Length", std::to_string(response.body.size()));
  if (response.json_length) header(kJsonLengthHeader, std::to_string(*response.json_length));
  if (response.allowed_methods != nullptr) header("Allow", response.allowed_methods);
  if (connection != nullptr) header("Connection", connection);
  output.append("\r\n\r\n");
}

}  // namespace lodrt::server
