#pragma once

#include <map>
#include <string>
#include <string_view>

#include "framework/files/descriptor.h"
#include "framework/runtime/tensor_stream.h"

namespace lodrt {

// The safetensors container: the header's size in 8 little-endian bytes, a JSON header, and then
// the tensors' bytes with no gaps.

using SafetensorsMetadata = std::map<std::string, std::string>;

// The container's name for a dtype, such as "F32".
std::string SafetensorsDType(DType dtype);

struct SafetensorsView {
  std::string dtype;
  Shape shape;
  int64_t bytes;
  ByteStream content;
};

// Replaces the file whole or not at all. Each tensor starts at a multiple of its element size.
void WriteSafetensors(const std::string& path, const SafetensorsMetadata& metadata,
                      const std::map<std::string, SafetensorsView>& tensors);

// Errors are clauses about the file, such as "it is empty", for the caller to put its name to.
class SafetensorsReader {
 public:
  struct Entry {
    std::string dtype;
    Shape shape;
    int64_t offset;  // From the start of the file.
    int64_t bytes;
  };

  // Reads the header, and checks that its entries cover the rest of the file exactly. `kind` is
  // what errors call the file that was wanted, such as "model".
  SafetensorsReader(const std::string& path, std::string_view kind);

  const SafetensorsMetadata& metadata() const { return metadata_; }
  const std::map<std::string, Entry>& entries() const { return entries_; }

  // Threads and forked processes may read side by side.
  void Read(const Entry& entry, const PieceSink& sink) const;

 private:
  void Read(int64_t offset, int64_t bytes, char* out) const;
  void ParseHeader(const std::string& text, int64_t data_offset);
  void CheckCoverage(int64_t data_offset, int64_t file_size) const;

  Descriptor file_;
  SafetensorsMetadata metadata_;
  std::map<std::string, Entry> entries_;
};

}  // namespace lodrt
