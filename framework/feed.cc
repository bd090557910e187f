#include "framework/feed.h"

#include <algorithm>

#include "framework/feed_column.h"

namespace lodrt {

Feed::Feed(std::string key) : key_(std::move(key)) {}
Feed::Feed(Feed&&) noexcept = default;
Feed::~Feed() = default;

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

void Feed::Reject(std::string_view what) const { columns_.front().Reject(what, ErrorKind::kType); }

Feeds::Feeds(const std::vector<InputSpec>& inputs, Unit unit) : inputs_(inputs) {
  for (const InputSpec& input : inputs) {
    Feed* feed = Find(input.source);
    if (feed == nullptr) feed = &feeds_.emplace_back(input.source);
    feed->columns_.emplace_back(input, unit == Unit::kSample);
  }
}

Feed* Feeds::Find(std::string_view key) {
  const auto found = std::ranges::find(feeds_, key, &Feed::key);
  return found == feeds_.end() ? nullptr : &*found;
}

void Feeds::EndSample() {
  ++samples_;
  for (const Feed& feed : feeds_) {
    const int64_t samples = feed.columns_.front().samples();
    if (samples < samples_) FailMissing(feed);
    LODRT_REQUIRE(samples == samples_, "The key \"{}\" is given more than once. Give it once.",
                  feed.key());
  }
}

std::vector<LoDTensor> Feeds::Finish() {
  std::vector<LoDTensor> tensors(inputs_.size());
  for (Feed& feed : feeds_) {
    if (!feed.columns_.front().has_value()) FailMissing(feed);
    const int64_t samples = feed.columns_.front().samples();
    const int64_t expected = feeds_.front().columns_.front().samples();
    LODRT_REQUIRE(
        samples == expected,
        "The feeds \"{}\" and \"{}\" have {} and {} samples. All feeds need equally many.",
        feeds_.front().key(), feed.key(), expected, samples);
    for (InputColumn& column : feed.columns_) {
      tensors[&column.spec() - inputs_.data()] = column.Finish();
    }
  }
  return tensors;
}

void Feeds::FailMissing(const Feed& feed) const {
  std::string keys;
  for (const Feed& other : feeds_) {
    keys += fmt::format("{}\"{}\"", keys.empty() ? "" : ", ", other.key());
  }
  Fail(ErrorKind::kKey, "The feed \"{}\" is missing. Give a value for each of these keys: {}.",
       feed.key(), keys);
}

}  // namespace lodrt
