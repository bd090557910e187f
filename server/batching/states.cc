// A block has the states in the order of the outputs. A sequence is its length and then its
// entries, and rows are padded to whole words.
//   [[a b] [c]]  ->  2, 2, a b, 1, c

#include "server/batching/states.h"

#include <algorithm>

namespace lodrt::server {
namespace {

using Block = CappedVector<int64_t>;

int64_t WordsFor(int64_t bytes) {
  return RoundUp(bytes, sizeof(int64_t)) / int64_t{sizeof(int64_t)};
}

// Appends the entries from `begin` to `end` of one level.
void Pack(const LoDTensor& tensor, int level, int64_t begin, int64_t end, Block& block) {
  if (level == tensor.depth()) {
    const int64_t bytes = (end - begin) * tensor.row_bytes();
    const size_t start = block.size();
    block.resize(start + WordsFor(bytes));
    std::copy_n(tensor.data() + begin * tensor.row_bytes(), bytes,
                reinterpret_cast<std::byte*>(block.data() + start));
    return;
  }
  const Offsets& offsets = tensor.lod()[level];
  for (int64_t i = begin; i < end; ++i) {
    block.push_back(offsets[i + 1] - offsets[i]);
    Pack(tensor, level + 1, offsets[i], offsets[i + 1], block);
  }
}

// Feeds one entry with `depth` LoD levels, and moves `next` past it.
void Unpack(const VarType& type, int depth, const int64_t*& next, Feed& feed) {
  const auto feed_rows = [&](const Shape& sizes) {
    feed.Array(type.dtype, sizes, Borrow(next));
    next += WordsFor(NumElements(sizes) * SizeOf(type.dtype));
  };
  if (depth == 0) return feed_rows(type.shape);
  const int64_t length = *next++;
  if (depth == 1) {
    Shape sizes = type.shape;
    sizes.insert(sizes.begin(), length);
    return feed_rows(sizes);
  }
  feed.BeginList();
  for (int64_t i = 0; i < length; ++i) Unpack(type, depth - 1, next, feed);
  feed.EndList();
}

}  // namespace

States KeepStates(const Model& model, std::span<const Value> results, int64_t sample) {
  const std::vector<OutputSpec>& outputs = model.outputs();
  const auto block = std::make_shared<Block>();
  int64_t least_words = 0;
  for (const OutputSpec& output : outputs) {
    if (output.is_state && output.type.depth == 0)
      least_words += WordsFor(output.type.width() * SizeOf(output.type.dtype));
  }
  block->reserve(least_words);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].is_state) Pack(std::get<LoDTensor>(results[i]), 0, sample, sample + 1, *block);
  }
  return block;
}

void FeedStates(const Model& model, const States& states, Feeds& feeds) {
  const int64_t* next = states->data();
  for (const OutputSpec& output : model.outputs()) {
    if (output.is_state) Unpack(output.type, output.type.depth, next, *feeds.Find(output.name));
  }
}

}  // namespace lodrt::server
