#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "framework/ir/program.h"

namespace lodrt {

class InputColumn;

// Something doubtful that an input has accepted.
struct FeedWarning {
  std::string message;  // The same for every batch, so that repeats can be left out.
  std::string example;  // A sentence on the first such value.
};

// The value of one feed key, on its way to every input that reads the key. An adapter walks its own
// kind of nested data and reports each part here, so JSON and Python meet the same rules.
//   [[4, 7], []]  ->  BeginList BeginList Integer(4) Integer(7) EndList BeginList EndList EndList
// A part that does not fit throws, with its path: "codes[2][0]". That includes a list that is
// nested too deeply, so an adapter may recurse, even into a list that holds itself.
class Feed {
 public:
  explicit Feed(std::string key);
  Feed(Feed&&) noexcept;
  ~Feed();

  const std::string& key() const { return key_; }

  // Those that read the key.
  std::vector<const InputSpec*> inputs() const;

  // Whether an input that reads the key has symbols, and not these.
  bool HasOtherSymbols(const VocabularyPtr& symbols) const;

  void BeginList();
  void EndList();

  void Bool(bool value);
  void Integer(int64_t value);
  void LongInteger(std::string_view digits);  // One that is too large for Integer().
  void Float(double value);

  // A float from a format with one kind of number, whose writers may spell an id as 3.0.
  void Number(double value);

  void String(std::string_view utf8);

  // A C-contiguous, aligned block, which counts as lists nested `sizes.size()` deep. If it is the
  // whole value and has the input's dtype, the tensor shares `data`; otherwise it is copied at
  // once.
  void Array(DType dtype, const Shape& sizes, const Buffer& data);

  // A host tensor as the whole value. It is shared or converted as an array is.
  void Tensor(const LoDTensor& tensor);

  // Leaves out one sample of an optional key, or its whole value. Anywhere else it is rejected
  // under the name `what`.
  void Null(std::string_view what);

  // Throws a type error for a part of any other kind, such as "a dict".
  [[noreturn]] void Reject(std::string_view what) const;

 private:
  friend class Feeds;

  void AppendZeros(int64_t samples);

  std::string key_;
  bool is_optional_ = false;
  std::vector<InputColumn> columns_;
};

// Turns the values of all feed keys into one tensor for each input. After it has thrown, it is of
// no further use, unless it is truncated.
//   Feeds feeds(inputs);
//   for (Feed& feed : feeds.all()) if (has(feed.key())) Walk(get(feed.key()), feed);
//   Run(feeds.Finish());
class Feeds {
 public:
  // Whether a key gets one value that lists all samples, or a value for each sample.
  enum class Unit { kBatch, kSample };

  // `inputs` must outlive it. A sample with no value for one of `optional_keys` gets a row of zeros
  // or, if the input has a LoD, an empty sequence.
  explicit Feeds(const std::vector<InputSpec>& inputs, Unit unit = Unit::kBatch,
                 std::span<const std::string> optional_keys = {});

  std::vector<Feed>& all() { return feeds_; }

  // Null for a key that no input reads.
  Feed* Find(std::string_view key);

  // With Unit::kSample: throws if a key got two values since the last call, or a required one none.
  void EndSample();

  // With Unit::kSample: how many samples have ended.
  int64_t samples() const { return samples_; }

  // With Unit::kSample: drops all but the first `samples`, and with them whatever has thrown.
  void Truncate(int64_t samples);

  // In the order of the inputs. Throws a key error if a required key got no value, or if no key
  // did, and a value error if two have different numbers of samples.
  std::vector<LoDTensor> Finish();

  // At most one for each input. It is for the adapter to show them.
  std::vector<FeedWarning> warnings() const;

 private:
  [[noreturn]] void FailMissing(const Feed& feed) const;

  const std::vector<InputSpec>& inputs_;
  std::vector<Feed> feeds_;
  std::unordered_map<std::string_view, size_t> positions_;  // In `feeds_`, by key.
  int64_t samples_ = 0;
};

}  // namespace lodrt
