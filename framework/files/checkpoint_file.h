#pragma once

#include <string>

#include "framework/runtime/tensor_stream.h"

namespace lodrt {

// What a checkpoint file holds; docs/model-format.md has the layout.
struct Checkpoint {
  TensorStreams state;
  std::string metadata;  // The caller's own UTF-8 text.
};

// The file at `path` is replaced whole or not at all.
void WriteCheckpoint(const std::string& path, const Checkpoint& checkpoint);

// Reads the header, and leaves the tensors in the open file. This and their streams throw a file
// error if the file cannot be read, and a value error if it is not a whole checkpoint.
Checkpoint OpenCheckpoint(const std::string& path);

}  // namespace lodrt
