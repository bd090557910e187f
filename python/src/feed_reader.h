#pragma once

#include <forward_list>
#include <optional>
#include <vector>

#include "framework/feeds/feed.h"
#include "python/src/bindings.h"

namespace lodrt::python {

// The memory of an array that has one of our dtypes and is contiguous and aligned. While it lives,
// the array can be neither freed nor resized.
class ArrayView {
 public:
  explicit ArrayView(nb::handle object);
  ~ArrayView() { PyBuffer_Release(&view_); }

  ArrayView(const ArrayView&) = delete;
  ArrayView& operator=(const ArrayView&) = delete;

  // Empty for any other object, and the rest is then of no use.
  std::optional<DType> dtype() const { return dtype_; }
  Shape sizes() const { return {view_.shape, view_.shape + view_.ndim}; }
  Buffer data() const { return Borrow(view_.buf); }

 private:
  Py_buffer view_{};
  std::optional<DType> dtype_;
};

// Walks Python values for a Feeds, which holds the rules of what fits. The tensors may borrow from
// those values for as long as the reader lives. Every call needs the GIL, the destructor too.
class FeedReader {
 public:
  // `inputs` must outlive it.
  explicit FeedReader(const std::vector<InputSpec>& inputs,
                      std::span<const std::string> optional_keys = {})
      : feeds_(inputs, Feeds::Unit::kBatch, optional_keys) {}

  // Reads the keys that the inputs need. Any other key must be the source of one of `known`, or
  // have come with a table.
  std::vector<LoDTensor> Read(const nb::dict& values, const std::vector<InputSpec>& known);

 private:
  void Walk(nb::handle value, Feed& feed, bool whole);
  void WalkTensor(nb::handle value, Feed& feed);

  Feeds feeds_;
  std::forward_list<ArrayView> borrowed_;
};

}  // namespace lodrt::python
