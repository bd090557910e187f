#include "api/json_outline.h"

#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <utility>

#include "api/json_syntax.h"

namespace lodrt {
namespace {

using Kind = JsonOutline::Kind;

constexpr unsigned kFlags = rapidjson::kParseIterativeFlag | rapidjson::kParseNanAndInfFlag |
                            rapidjson::kParseNumbersAsStringsFlag;

// These bound the memory of an outline, which would otherwise be 60 times that of its text.
constexpr size_t kMaxValues = 1 << 16;
constexpr size_t kMaxNesting = 1000;

class Outliner : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Outliner> {
 public:
  Outliner(std::string_view text, std::string_view what, size_t levels, std::string_view skipped)
      : text_(text),
        what_(what),
        levels_(levels),
        skipped_(skipped),
        stream_(text.data(), text.size()) {
    open_.reserve(levels + 1);
  }

  JsonOutline Parse() {
    const rapidjson::ParseResult result = rapidjson::Reader().Parse<kFlags>(stream_, *this);
    if (result.IsError()) FailAt(result.Offset(), Cause(result.Code()));
    // The parser takes a zero byte for the end.
    if (stream_.Tell() < text_.size()) FailAt(stream_.Tell(), "expected the end");
    return std::move(root_);
  }

  bool Null() { return Scalar(Kind::kNull); }
  bool Bool(bool /*value*/) { return Scalar(Kind::kBool); }
  bool RawNumber(const char* /*text*/, size_t /*size*/, bool /*copy*/) {
    return Scalar(Kind::kNumber);
  }
  bool String(const char* text, size_t size, bool /*copy*/) {
    return Scalar(Kind::kString, Checked({text, size}));
  }
  bool StartArray() { return Open(Kind::kList); }
  bool EndArray(size_t /*items*/) { return Close(); }
  bool StartObject() { return Open(Kind::kObject); }
  bool EndObject(size_t /*members*/) { return Close(); }

  bool Key(const char* text, size_t size, bool /*copy*/) {
    const std::string_view key = Checked({text, size});
    if (hidden_ == 0) key_ = key;
    position_ = stream_.Tell();
    return true;
  }

 private:
  // The parser tells where a token ends. The next one starts after the punctuation.
  JsonOutline& Begin(Kind kind) {
    LODRT_REQUIRE(++values_ <= kMaxValues, "{} has more than {} values outside its data.", what_,
                  kMaxValues);
    JsonOutline& value = open_.empty() ? root_ : open_.back()->items.emplace_back();
    value.kind = kind;
    value.key = std::exchange(key_, {});
    value.text = text_.substr(text_.find_first_not_of(" \t\r\n,:", position_));
    return value;
  }

  void End(JsonOutline& value) const { value.text = {value.text.data(), text_.data() + position_}; }

  bool Scalar(Kind kind, std::string_view string = {}) {
    if (hidden_ > 0) return true;
    JsonOutline& value = Begin(kind);
    value.string = string;
    position_ = stream_.Tell();
    End(value);
    return true;
  }

  // The parser reports a bracket before it takes it.
  bool Open(Kind kind) {
    if (hidden_ > 0) {
      LODRT_REQUIRE(++hidden_ <= kMaxNesting, "{} is nested more than {} deep.", what_,
                    kMaxNesting);
      return true;
    }
    JsonOutline& value = Begin(kind);
    if (open_.size() >= levels_ || (!skipped_.empty() && value.key == skipped_)) {
      hidden_ = 1;
    } else {
      value.items.reserve(4);
    }
    open_.push_back(&value);
    position_ = stream_.Tell() + 1;
    return true;
  }

  bool Close() {
    if (hidden_ > 0 && --hidden_ > 0) return true;
    position_ = stream_.Tell() + 1;
    End(*open_.back());
    open_.pop_back();
    return true;
  }

  std::string_view Checked(std::string_view string) const {
    if (!IsUtf8(string)) FailAt(stream_.Tell() - 1, kBadString);
    return string;
  }

  [[noreturn]] void FailAt(size_t offset, const char* cause) const {
    Fail(ErrorKind::kValue, "{} is {}.", what_, DescribeSyntaxError(text_, offset, cause));
  }

  std::string_view text_;
  std::string_view what_;
  size_t levels_;
  std::string_view skipped_;
  rapidjson::MemoryStream stream_;
  JsonOutline root_;
  std::vector<JsonOutline*> open_;
  std::string key_;      // Of the next value.
  size_t position_ = 0;  // The end of the last token.
  size_t hidden_ = 0;    // How many of the open lists and objects get no items.
  size_t values_ = 0;
};

}  // namespace

const JsonOutline* JsonOutline::Find(std::string_view name) const {
  const auto found = std::ranges::find(items, name, &JsonOutline::key);
  return found == items.end() ? nullptr : &*found;
}

JsonOutline OutlineJson(std::string_view text, std::string_view what, size_t levels,
                        std::string_view skipped) {
  return Outliner(text, what, levels, skipped).Parse();
}

}  // namespace lodrt
