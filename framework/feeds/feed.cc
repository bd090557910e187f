#include "framework/feeds/feed.h"

#include <algorithm>

#include "framework/feeds/feed_column.h"

namespace lodrt {

Feed::Feed(std::string key) : key_(std::move(key)) {}
Feed::Feed(Feed&&) noexcept = default;
Feed::~Feed() = default;

std::vector<const InputSpec*> Feed::inputs() const {
  std::vector<const InputSpec*> specs;
  specs.reserve(columns_.size());
  for (const InputColumn& column : columns_) specs.push_back(&column.spec());
  return specs;
}

bool Feed::HasOtherSymbols(const VocabularyPtr& symbols) const {
  return std::ranges::any_of(columns_, [&](const InputColumn& column) {
    return column.spec().symbols && column.spec().symbols != symbols;
  });
}

void Feed::BeginList() {
  for (InputColumn& column : columns_) column.BeginList();
}

void Feed::EndList() {
  for (InputColumn& column : columns_) column.EndList();
}

void Feed::Bool(bool value) {
  for (InputColumn& column : columns_) column.Bool(value);
}

void Feed::Integer(int64_t value) {
  for (InputColumn& column : columns_) column.Integer(value);
}

void Feed::LongInteger(std::string_view digits) {
  for (InputColumn& column : columns_) column.LongInteger(digits);
}

void Feed::Number(double value) {
  for (InputColumn& column : columns_) column.Number(value);
}

void Feed::Float(double value) {
  for (InputColumn& column : columns_) column.Float(value);
}

void Feed::String(std::string_view utf8) {
  for (InputColumn& column : columns_) column.String(utf8);
}

void Feed::Array(DType dtype, const Shape& sizes, const Buffer& data) {
  for (InputColumn& column : columns_) column.Array(dtype, sizes, data);
}

void Feed::Tensor(const LoDTensor& tensor) {
  for (InputColumn& column : columns_) column.Tensor(tensor);
}

void Feed::Null(std::string_view what) {
  const size_t open_lists = columns_.front().open_lists();
  if (!is_optional_ || open_lists > 1) Reject(what);
  if (open_lists == 1) AppendZeros(1);
}

void Feed::AppendZeros(int64_t samples) {
  for (InputColumn& column : columns_) column.AppendZeros(samples);
}

void Feed::Reject(std::string_view what) const { columns_.front().Reject(what, ErrorKind::kType); }

Feeds::Feeds(const std::vector<InputSpec>& inputs, Unit unit,
             std::span<const std::string> optional_keys)
    : inputs_(inputs) {
  for (const InputSpec& input : inputs) {
    const auto [position, is_new] = positions_.try_emplace(input.source, feeds_.size());
    if (is_new) feeds_.emplace_back(input.source);
    feeds_[position->second].columns_.emplace_back(input, unit == Unit::kSample);
  }
  for (const std::string& key : optional_keys) {
    if (Feed* feed = Find(key)) feed->is_optional_ = true;
  }
}

Feed* Feeds::Find(std::string_view key) {
  const auto found = positions_.find(key);
  return found == positions_.end() ? nullptr : &feeds_[found->second];
}

void Feeds::EndSample() {
  ++samples_;
  for (Feed& feed : feeds_) {
    if (feed.is_optional_ && feed.columns_.front().samples() < samples_) feed.AppendZeros(1);
    const int64_t samples = feed.columns_.front().samples();
    if (samples < samples_) FailMissing(feed);
    LODRT_REQUIRE(samples == samples_, "The key \"{}\" is given more than once. Give it once.",
                  feed.key());
  }
}

void Feeds::Truncate(int64_t samples) {
  samples_ = samples;
  for (Feed& feed : feeds_) {
    for (InputColumn& column : feed.columns_) column.Truncate(samples);
  }
}

std::vector<LoDTensor> Feeds::Finish() {
  std::vector<LoDTensor> tensors(inputs_.size());
  const auto has_value = [](const Feed& feed) { return feed.columns_.front().has_value(); };
  for (const Feed& feed : feeds_) {
    if (!feed.is_optional_ && !has_value(feed)) FailMissing(feed);
  }
  const auto first = std::ranges::find_if(feeds_, has_value);
  for (Feed& feed : feeds_) {
    if (first == feeds_.end()) {
      Fail(ErrorKind::kKey,
           "No feed is given, so the number of samples is not known. Feed \"{}\" a list with None "
           "for each sample that starts at zero.",
           feed.key());
    }
    const int64_t expected = first->columns_.front().samples();
    if (!has_value(feed)) {
      feed.BeginList();
      feed.AppendZeros(expected);
      feed.EndList();
    }
    const int64_t samples = feed.columns_.front().samples();
    LODRT_REQUIRE(
        samples == expected,
        "The feeds \"{}\" and \"{}\" have {} and {} samples. All feeds need equally many.",
        first->key(), feed.key(), expected, samples);
    for (InputColumn& column : feed.columns_) {
      tensors[&column.spec() - inputs_.data()] = column.Finish();
    }
  }
  return tensors;
}

std::vector<FeedWarning> Feeds::warnings() const {
  std::vector<FeedWarning> warnings;
  for (const Feed& feed : feeds_) {
    for (const InputColumn& column : feed.columns_) {
      if (const auto& warning = column.warning()) warnings.push_back(*warning);
    }
  }
  return warnings;
}

void Feeds::FailMissing(const Feed& feed) const {
  std::string keys;
  for (const Feed& other : feeds_) {
    if (other.is_optional_) continue;
    keys += fmt::format("{}\"{}\"", keys.empty() ? "" : ", ", other.key());
  }
  Fail(ErrorKind::kKey, "The feed \"{}\" is missing. Give a value for each of these keys: {}.",
       feed.key(), keys);
}

}  // namespace lodrt
