#include "framework/tensor/tensor_array.h"

#include <algorithm>
#include <array>

namespace lodrt {
namespace {

// Elements may share one buffer, and then these are all that an array's length costs.
template <typename T>
std::shared_ptr<T> MakeCapped(T value) {
  return std::allocate_shared<T>(CappedAllocator<T>(), std::move(value));
}

}  // namespace

// A Braun tree: a node holds element 0, and its two subtrees take the others in turn.
struct TensorArray::Node {
  std::shared_ptr<const LoDTensor> tensor;
  std::array<std::shared_ptr<const Node>, 2> subtrees;
};

const LoDTensor& TensorArray::operator[](int64_t index) const {
  const Node* node = root_.get();
  for (; index > 0; index = (index - 1) / 2) node = node->subtrees[(index - 1) % 2].get();
  return *node->tensor;
}

TensorArray TensorArray::With(int64_t index, LoDTensor tensor) const {
  TensorArray result = *this;
  result.size_ = std::max(size_, index + 1);
  for (auto* link = &result.root_;; index = (index - 1) / 2) {
    const auto copy = MakeCapped<Node>(*link ? **link : Node());
    *link = copy;
    if (index == 0) {
      copy->tensor = MakeCapped<LoDTensor>(std::move(tensor));
      return result;
    }
    link = &copy->subtrees[(index - 1) % 2];
  }
}

}  // namespace lodrt
