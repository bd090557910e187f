#pragma once

#include <memory>

#include "framework/tensor/lod_tensor.h"

namespace lodrt {

// A list of tensors that never changes, so threads and variables may share it. Writing gives a new
// list that shares all but log(size) of its nodes with the old one, so a loop that appends at every
// step copies nothing.
class TensorArray {
 public:
  int64_t size() const { return size_; }

  // `index` is below size().
  const LoDTensor& operator[](int64_t index) const;

  // `index` is at most size(), which appends.
  TensorArray With(int64_t index, LoDTensor tensor) const;

 private:
  struct Node;

  std::shared_ptr<const Node> root_;
  int64_t size_ = 0;
};

}  // namespace lodrt
