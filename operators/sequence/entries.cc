#include "operators/sequence/entries.h"

#include "operators/primitives/move.h"

namespace lodrt {

LoDTensor TakeEntries(const RunContext& context, const LoDTensor& tensor, int level,
                      std::span<const int64_t> entries) {
  Indices taken(entries.begin(), entries.end());
  LoD lod;
  for (; level < tensor.depth(); ++level) {
    const Offsets& source = tensor.lod()[level];
    Offsets offsets = {0};
    Indices finer;
    for (const int64_t entry : taken) {
      for (int64_t at = source[entry]; at < source[entry + 1]; ++at) finer.push_back(at);
      offsets.push_back(std::ssize(finer));
    }
    lod = lod.With(std::move(offsets));
    taken = std::move(finer);
  }
  LoDTensor result =
      context.device.Empty(tensor.dtype(), tensor.shape(), std::ssize(taken), std::move(lod));
  Gather(context, result.data(), tensor.data(), {context.device, taken}, tensor.row_bytes());
  return result;
}

LoDTensor SliceSamples(const LoDTensor& tensor, int64_t begin, int64_t end) {
  LoD lod;
  for (int level = 0; level < tensor.depth(); ++level) {
    const Offsets& all = tensor.lod()[level];
    Offsets offsets(all.begin() + begin, all.begin() + end + 1);
    begin = offsets.front();
    end = offsets.back();
    for (int64_t& offset : offsets) offset -= begin;
    lod = lod.With(std::move(offsets));
  }
  return {tensor.dtype(), tensor.shape(), end - begin, std::move(lod),
          Buffer(tensor.buffer(), tensor.data() + begin * tensor.row_bytes())};
}

LoDTensor Assemble(const RunContext& context, const VarType& type, const LoD& outer,
                   std::vector<Piece> pieces) {
  int64_t rows = 0;
  size_t count = 0;
  for (const Piece& piece : pieces) {
    rows += piece.samples.rows();
    count += piece.entries.size();
  }

  // First the pieces end to end, noting where each entry lands.
  const Buffer buffer =
      context.device.pool().Allocate(LoDTensor::BytesFor(type.dtype, type.shape, rows));
  std::byte* next = buffer.get();
  std::vector<Offsets> levels(type.depth, Offsets{0});
  Indices places(count);
  int64_t place = 0;
  for (Piece& piece : pieces) {
    for (const int64_t entry : piece.entries) places[entry] = place++;
    for (int level = 0; level < type.depth; ++level) {
      const Offsets& offsets = piece.samples.lod()[level];
      const int64_t base = levels[level].back();
      for (size_t i = 1; i < offsets.size(); ++i) levels[level].push_back(base + offsets[i]);
    }
    context.device.Copy(next, piece.samples.data(), piece.samples.bytes());
    next += piece.samples.bytes();
    piece = {};
  }

  const LoDTensor joined(type.dtype, type.shape, rows, LoD::FromOffsets(std::move(levels), rows),
                         buffer);
  const LoDTensor ordered = TakeEntries(context, joined, 0, places);
  return {type.dtype, type.shape, rows, outer.With(ordered.lod()), ordered.buffer()};
}

}  // namespace lodrt
