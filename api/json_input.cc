#include "api/json_input.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

using Json = nlohmann::json;

// The parser's message without its code, its own count of lines, or the token, which can be huge.
std::string Cause(std::string_view message) {
  const size_t dash = message.find(" - ");
  message.remove_prefix(dash != message.npos ? dash + 3 : message.find("] ") + 2);
  return Printable(message.substr(0, std::min(message.find("; last read"), size_t{200})));
}

class SampleHandler final : public Json::json_sax_t {
 public:
  SampleHandler(std::string_view line, Feeds& feeds) : line_(line), feeds_(feeds) {}

  bool null() override { return Send(&Feed::Null, "null"); }
  bool boolean(bool value) override { return Send(&Feed::Bool, value); }
  bool number_integer(int64_t value) override { return Send(&Feed::Integer, value); }
  bool number_float(double value, const std::string& /*text*/) override {
    // JSON has one kind of number, and many writers spell an id as 3.0. Only a float can be -0.
    const bool is_whole = std::abs(value) < 0x1p53 && value == std::trunc(value) &&
                          (value != 0 || !std::signbit(value));
    return is_whole ? Send(&Feed::Integer, static_cast<int64_t>(value)) : Send(&Feed::Float, value);
  }
  bool number_unsigned(uint64_t value) override {
    return std::in_range<int64_t>(value) ? Send(&Feed::Integer, static_cast<int64_t>(value))
                                         : Send(&Feed::Float, static_cast<double>(value));
  }
  bool string(std::string& value) override { return Send(&Feed::String, value); }
  bool binary(Json::binary_t& /*value*/) override { return Send(&Feed::Reject, "bytes"); }
  bool start_array(size_t /*size*/) override { return Send(&Feed::BeginList); }
  bool end_array() override { return Send(&Feed::EndList); }

  bool start_object(size_t /*size*/) override {
    ++open_objects_;
    return Send(&Feed::Reject, "an object");
  }
  bool key(std::string& name) override {
    if (open_objects_ == 1) feed_ = feeds_.Find(name);
    return true;
  }
  bool end_object() override {
    --open_objects_;
    return true;
  }

  bool parse_error(size_t position, const std::string& token,
                   const Json::exception& error) override {
    Fail(ErrorKind::kValue, "it is not valid JSON at byte {}: {}. {}", position,
         Cause(error.what()), Mend(token));
  }

 private:
  const char* Mend(const std::string& token) const {
    if (token.ends_with('N') || token.ends_with('I')) {
      return R"(Write "NaN", "Infinity" and "-Infinity" as strings.)";
    }
    if (open_objects_ == 0 && line_.find("\r{") != line_.npos) {
      return "A carriage return alone does not end a line. Save the input with LF or CRLF.";
    }
    return "Each line must be one whole JSON object, in UTF-8.";
  }

  template <typename Method, typename... Args>
  bool Send(Method method, const Args&... args) {
    if (open_objects_ == 0) FailNotObject();
    if (feed_ != nullptr) (feed_->*method)(args...);
    return true;
  }

  [[noreturn]] void FailNotObject() const {
    std::string keys;
    for (const Feed& feed : feeds_.all()) {
      keys += fmt::format("{}\"{}\": ...", keys.empty() ? "" : ", ", feed.key());
    }
    Fail(ErrorKind::kValue, "it is not a JSON object. Write one sample on each line, as {{{}}}.",
         keys);
  }

  std::string_view line_;
  Feeds& feeds_;
  Feed* feed_ = nullptr;  // Null within the value of a key that is skipped.
  int64_t open_objects_ = 0;
};

}  // namespace

void ReadSample(std::string_view line, Feeds& feeds) {
  // The parser would take a zero byte for the end of the line.
  LODRT_REQUIRE(
      line.find('\0') == line.npos,
      "it has a zero byte, so it is binary data or UTF-16. Save the input as UTF-8 text.");
  SampleHandler handler(line, feeds);
  Json::sax_parse(line, &handler);
  feeds.EndSample();
}

}  // namespace lodrt
