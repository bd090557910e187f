#include "api/json_outline.h"

#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "api/json_syntax.h"

namespace lodrt {
namespace {

using Kind = JsonOutline::Kind;

constexpr unsigned kFlags = rapidjson::kParseIterativeFlag | rapidjson::kParseNanAndInfFlag |
                            rapidjson::kParseNumbersAsStringsFlag;

// These bound the memory of an outline, which would otherwise be 100 times that of its text.
constexpr size_t kMaxValues = 1 << 16;
constexpr size_t kMaxNesting = 1000;

constexpr size_t kUsualValues = 16;

class Outliner : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Outliner> {
 public:
  Outliner(std::string_view text, std::pmr::memory_resource& arena, std::string_view what,
           size_t levels, std::string_view skipped)
      : text_(text),
        arena_(&arena),
        what_(what),
        levels_(levels),
        skipped_(skipped),
        stream_(text.data(), text.size()) {
    values_.reserve(kUsualValues);
    open_.reserve(levels + 1);
  }

  JsonOutline Parse() {
    const rapidjson::ParseResult result = rapidjson::Reader().Parse<kFlags>(stream_, *this);
    if (result.IsError()) FailAt(result.Offset(), Cause(result.Code()));
    // The parser takes a zero byte for the end.
    if (stream_.Tell() < text_.size()) FailAt(stream_.Tell(), "expected the end");
    return values_.front();
  }

  bool Null() { return Scalar(Kind::kNull); }
  bool Bool(bool /*value*/) { return Scalar(Kind::kBool); }
  bool RawNumber(const char* /*text*/, size_t /*size*/, bool /*copy*/) {
    return Scalar(Kind::kNumber);
  }
  bool String(const char* text, size_t size, bool /*copy*/) {
    return Scalar(Kind::kString, Keep({text, size}));
  }
  bool StartArray() { return Open(Kind::kList); }
  bool EndArray(size_t /*items*/) { return Close(); }
  bool StartObject() { return Open(Kind::kObject); }
  bool EndObject(size_t /*members*/) { return Close(); }

  bool Key(const char* text, size_t size, bool /*copy*/) {
    key_ = Keep({text, size});
    position_ = stream_.Tell();
    return true;
  }

 private:
  // The parser tells where a token ends. The next one starts after the punctuation.
  std::string_view SkipToToken() {
    while (text_[position_] <= ' ' || text_[position_] == ',' || text_[position_] == ':')
      ++position_;
    return text_.substr(position_);
  }

  JsonOutline& Begin(Kind kind) {
    LODRT_REQUIRE(++count_ <= kMaxValues, "{} has more than {} values outside its data.", what_,
                  kMaxValues);
    return values_.emplace_back(JsonOutline{kind, SkipToToken(), std::exchange(key_, {}), {}, {}});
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
    const JsonOutline& value = Begin(kind);
    if (open_.size() >= levels_ || (!skipped_.empty() && value.key == skipped_)) hidden_ = 1;
    open_.push_back(values_.size() - 1);
    position_ = stream_.Tell() + 1;
    return true;
  }

  bool Close() {
    if (hidden_ > 0 && --hidden_ > 0) return true;
    position_ = stream_.Tell() + 1;
    JsonOutline& value = values_[open_.back()];
    End(value);
    value.items = Copy(std::span<const JsonOutline>(values_).subspan(open_.back() + 1));
    values_.resize(open_.back() + 1);
    open_.pop_back();
    return true;
  }

  // `string` has just been read, and is in a buffer that the parser will use again.
  std::string_view Keep(std::string_view string) {
    if (!IsUtf8(string)) FailAt(stream_.Tell() - 1, kBadString);
    if (hidden_ > 0) return {};
    // Every escape is longer than what it stands for.
    const std::string_view written(SkipToToken().data() + 1, text_.data() + stream_.Tell() - 1);
    if (written.size() == string.size()) return written;
    return {Copy<char>(string).data(), string.size()};
  }

  template <typename T>
  std::span<const T> Copy(std::span<const T> items) {
    T* const copy = arena_.allocate_object<T>(items.size());
    std::ranges::uninitialized_copy(items, std::span(copy, items.size()));
    return {copy, items.size()};
  }

  [[noreturn]] void FailAt(size_t offset, const char* cause) const {
    Fail(ErrorKind::kValue, "{} is {}.", what_, DescribeSyntaxError(text_, offset, cause));
  }

  std::string_view text_;
  std::pmr::polymorphic_allocator<> arena_;
  std::string_view what_;
  size_t levels_;
  std::string_view skipped_;
  rapidjson::MemoryStream stream_;
  std::pmr::vector<JsonOutline> values_{arena_};  // Each open one, followed by its items so far.
  std::pmr::vector<size_t> open_{arena_};         // Their places in `values_`.
  std::string_view key_;                          // Of the next value.
  size_t position_ = 0;                           // The end of the last token.
  size_t hidden_ = 0;  // How many of the open lists and objects get no items.
  size_t count_ = 0;
};

}  // namespace

const JsonOutline* JsonOutline::Find(std::string_view name) const {
  const auto found = std::ranges::find(items, name, &JsonOutline::key);
  return found == items.end() ? nullptr : &*found;
}

JsonOutline OutlineJson(std::string_view text, std::pmr::monotonic_buffer_resource& arena,
                        std::string_view what, size_t levels, std::string_view skipped) {
  return Outliner(text, arena, what, levels, skipped).Parse();
}

}  // namespace lodrt
