#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "framework/feeds/feed.h"
#include "platform/error.h"

namespace lodrt {

// Gathers the tensor of one input from the parts that a Feed hands it, and holds the rules of what
// fits. From the outside in, the lists are the batch, the LoD levels, and the axes of a row.
class InputColumn {
 public:
  // With `by_sample`, the list of the batch is open from the start, and paths leave it out.
  InputColumn(const InputSpec& spec, bool by_sample);

  void BeginList();
  void EndList();
  void Bool(bool value);
  void Integer(int64_t value);
  void LongInteger(std::string_view digits);
  void Float(double value);
  void Number(double value);
  void String(std::string_view utf8);
  void Array(DType dtype, const Shape& sizes, const Buffer& data);
  void Tensor(const LoDTensor& tensor);

  // Whole samples, each a row of zeros or an empty sequence. Only the batch's list may be open.
  void AppendZeros(int64_t samples);

  // With `by_sample`: keeps just the first `samples`, which must be whole.
  void Truncate(int64_t samples);

  // Throws, since the next part is `found` and not what the input takes there.
  [[noreturn]] void Reject(std::string_view found, ErrorKind kind) const;

  const InputSpec& spec() const { return *spec_; }
  size_t open_lists() const { return open_.size(); }
  bool has_value() const { return by_sample_ || complete_; }
  int64_t samples() const { return open_.empty() ? samples_ : open_.front(); }
  const std::optional<FeedWarning>& warning() const { return warning_; }
  LoDTensor Finish();

 private:
  size_t nesting() const { return 1 + offsets_.size() + spec_->type.shape.size(); }
  size_t lists_left() const { return nesting() - open_.size(); }

  template <typename T>
  void Append(T value);
  void AppendNumber(int64_t value);
  void NoteRounding(std::string_view digits, double rounded);
  void Symbol(std::string_view symbol);
  void Block(DType dtype, std::span<const int64_t> sizes, const std::byte* data);
  void Entries(const LoDTensor& tensor, int level, int64_t begin, int64_t end);
  bool AppendAll(DType dtype, const std::byte* data, int64_t count);
  bool TakesAsIs(DType dtype, const std::byte* data, int64_t count) const;

  std::string Expected() const;
  std::string Layout() const;
  std::string Path() const;
  [[noreturn]] void FailHere(ErrorKind kind, std::string_view message) const;

  const InputSpec* spec_;
  bool by_sample_;
  std::vector<int64_t> open_;  // The items so far in each open list, which is the next part's path.
  std::vector<Offsets> offsets_;
  CappedVector<std::byte> elements_;
  std::optional<LoDTensor> shared_;  // A whole value that needed no copy.
  std::optional<FeedWarning> warning_;
  int64_t samples_ = 0;
  bool complete_ = false;
};

}  // namespace lodrt
