#pragma once

#include <cstdint>

#include "framework/tensor/dtype.h"
#include "framework/tensor/lod.h"
#include "framework/tensor/shape.h"
#include "memory/pool.h"

namespace lodrt {

// Stands for the number of rows, or the LoD depth, of a value that is no part of the batch, such
// as a parameter. It is stored as one row, which row-wise operators apply to every row.
inline constexpr int kRowless = -1;

// Dense rows of one shape, and the LoD that groups them. Copies share the memory.
class LoDTensor {
 public:
  LoDTensor() = default;

  // `buffer` holds `rows` rows, and `lod` ends at that number.
  LoDTensor(DType dtype, Shape shape, int64_t rows, LoD lod, Buffer buffer);

  // The same in new host memory, with undefined content.
  static LoDTensor OnHost(DType dtype, Shape shape, int64_t rows, LoD lod = {});

  // Throws a memory error if the number does not fit an int64.
  static int64_t BytesFor(DType dtype, const Shape& shape, int64_t rows);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const LoD& lod() const { return lod_; }
  const Buffer& buffer() const { return buffer_; }

  bool has_rows() const { return rows_ != kRowless; }
  int64_t rows() const { return has_rows() ? rows_ : 1; }
  int depth() const { return has_rows() ? lod_.depth() : kRowless; }
  int64_t width() const { return width_; }
  int64_t size() const { return rows() * width_; }
  int64_t row_bytes() const { return width_ * SizeOf(dtype_); }
  int64_t bytes() const { return rows() * row_bytes(); }

  // The number of entries `level` levels down: samples at 0, and rows at depth().
  int64_t NumEntries(int level) const {
    return level < lod_.depth() ? lod_.NumSequences(level) : rows();
  }

  template <typename T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(buffer_.get());
  }

  // The same rows and LoD over other memory, or with another row shape of the same size.
  LoDTensor WithBuffer(Buffer buffer) const {
    return {dtype_, shape_, rows_, lod_, std::move(buffer)};
  }
  LoDTensor WithShape(Shape shape) const {
    return {dtype_, std::move(shape), rows_, lod_, buffer_};
  }

 private:
  DType dtype_ = DType::kFloat32;
  Shape shape_;
  int64_t width_ = 1;
  int64_t rows_ = 0;
  LoD lod_;
  Buffer buffer_;
};

}  // namespace lodrt
