#include "api/json_input.h"

#include <rapidjson/reader.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "api/json_syntax.h"
#include "framework/text.h"
#include "memory/capped_vector.h"
#include "platform/error.h"

namespace lodrt {
namespace {

// The parser hands over numbers as text, as its own conversion is slower than from_chars and not
// always exact. Its check of UTF-8 misses half a surrogate pair, so strings are checked here.
constexpr unsigned kFlags = rapidjson::kParseInsituFlag | rapidjson::kParseIterativeFlag |
                            rapidjson::kParseNanAndInfFlag | rapidjson::kParseNumbersAsStringsFlag;

// The parser's one block of memory, its stack of open lists and objects. That can take 8 times the
// size of the line, so it counts against the memory cap.
class NestingStack {
 public:
  void* Realloc(void* /*block*/, size_t /*old_size*/, size_t size) {
    bytes_.resize(size);
    return bytes_.data();
  }
  static void Free(void* /*block*/) {}

 private:
  CappedVector<std::byte> bytes_;
};

class SampleHandler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, SampleHandler> {
 public:
  SampleHandler(std::string_view line, Feeds& feeds) : line_(line), copy_(line), feeds_(&feeds) {}

  // For the value of one key, whose lists `before_element` opens and closes.
  SampleHandler(std::string_view value, Feed& feed, const std::function<void()>& before_element)
      : line_(value),
        copy_(value),
        feed_(&feed),
        open_objects_(1),
        before_element_(&before_element) {}

  void Parse() {
    rapidjson::InsituStringStream stream(copy_.data());
    NestingStack stack;
    rapidjson::GenericReader<rapidjson::UTF8<>, rapidjson::UTF8<>, NestingStack> reader(&stack);
    const rapidjson::ParseResult result = reader.Parse<kFlags>(stream, *this);
    if (result.IsError()) FailAt(copy_.data() + result.Offset(), Cause(result.Code()));
  }

  bool Null() { return Send<&Feed::Null>("null"); }
  bool Bool(bool value) { return Send<&Feed::Bool>(value); }
  bool StartArray() { return before_element_ != nullptr || Send<&Feed::BeginList>(); }
  bool EndArray(size_t /*items*/) { return before_element_ != nullptr || Send<&Feed::EndList>(); }

  bool RawNumber(const char* text, size_t size, bool /*copy*/) {
    const char* const end = text + size;
    const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
    if (!is_digit(end[-1]) || !std::all_of(text + (*text == '-' ? 1 : 0), end, is_digit))
      return Send<&Feed::Number>(ReadFloat(text, end));
    int64_t integer = 0;
    return std::from_chars(text, end, integer).ec == std::errc()
               ? Send<&Feed::Integer>(integer)
               : Send<&Feed::LongInteger>(std::string_view(text, end));
  }

  bool String(const char* text, size_t size, bool /*copy*/) {
    return Send<&Feed::String>(Checked({text, size}));
  }

  bool StartObject() {
    ++open_objects_;
    return Send<&Feed::Reject>("an object");
  }
  bool Key(const char* text, size_t size, bool /*copy*/) {
    const std::string_view name = Checked({text, size});
    if (open_objects_ == 1) feed_ = feeds_->Find(name);
    return true;
  }
  bool EndObject(size_t /*members*/) {
    --open_objects_;
    return true;
  }

 private:
  template <auto kMethod, typename... Args>
  bool Send(const Args&... args) {
    if (open_objects_ == 0) FailNotObject();
    if (before_element_ != nullptr) (*before_element_)();
    if (feed_ != nullptr) (feed_->*kMethod)(args...);
    return true;
  }

  // The parser lets some misspellings of NaN and Infinity through, and some numbers that overflow.
  double ReadFloat(const char* text, const char* end) const {
    double value = 0;
    const auto [stop, error] = std::from_chars(text, end, value);
    if (stop != end) FailAt(text, Cause(rapidjson::kParseErrorValueInvalid));
    if (error == std::errc()) return value;
    // It is too large, or so small that it rounds to zero. Only the latter can pass a wider range.
    long double wide = 0;
    std::from_chars(text, end, wide);
    if (std::abs(wide) > 1) FailAt(text, Cause(rapidjson::kParseErrorNumberTooBig));
    return std::copysign(static_cast<double>(wide), *text == '-' ? -1 : 1);
  }

  std::string_view Checked(std::string_view text) const {
    if (!IsUtf8(text)) FailAt(text.data() - 1, kBadString);
    return text;
  }

  // `place` points into `copy_`.
  [[noreturn]] void FailAt(const char* place, const char* cause) const {
    const size_t offset = std::min<size_t>(place - copy_.data(), line_.size());
    const bool has_bare_return = open_objects_ == 0 && line_.find("\r{") != line_.npos;
    Fail(ErrorKind::kValue, "it is {}. {}", DescribeSyntaxError(line_, offset, cause),
         has_bare_return
             ? "A carriage return alone does not end a line. Save the input with LF or CRLF."
             : "Each line must be one whole JSON object, in UTF-8.");
  }

  [[noreturn]] void FailNotObject() const {
    std::string keys;
    for (const Feed& feed : feeds_->all()) {
      keys += fmt::format("{}\"{}\": ...", keys.empty() ? "" : ", ", feed.key());
    }
    Fail(ErrorKind::kValue, "it is not a JSON object. Write one sample on each line, as {{{}}}.",
         keys);
  }

  std::string_view line_;
  std::string copy_;  // The parser decodes strings in place, and stops at the zero byte.
  Feeds* feeds_ = nullptr;
  Feed* feed_ = nullptr;  // Null within the value of a key that is skipped.
  int64_t open_objects_ = 0;
  const std::function<void()>* before_element_ = nullptr;
};

}  // namespace

void ReadSample(std::string_view line, Feeds& feeds) {
  LODRT_REQUIRE(
      !line.starts_with("\x1F\x8B"),
      "it is compressed with gzip. Unpack it first, as in `zcat FILE | lodrt-run MODEL`.");
  // The parser would take a zero byte for the end of the line.
  LODRT_REQUIRE(
      line.find('\0') == line.npos,
      "it has a zero byte, so it is binary data or UTF-16. Save the input as UTF-8 text.");
  SampleHandler(line, feeds).Parse();
  feeds.EndSample();
}

void ReadElements(std::string_view value, Feed& feed, const std::function<void()>& before_each) {
  SampleHandler(value, feed, before_each).Parse();
}

}  // namespace lodrt
