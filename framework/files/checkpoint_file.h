#pragma once

#include <string>

#include "framework/runtime/state_store.h"

namespace lodrt {

// What a checkpoint file holds; docs/model-format.md has the layout.
struct Checkpoint {
  StateDict state;
  std::string metadata;  // The caller's own UTF-8 text.
};

// The file at `path` is replaced whole or not at all.
void WriteCheckpoint(const std::string& path, const Checkpoint& checkpoint);

// Throws a file error if the file cannot be read, and a value error if it is not a whole
// checkpoint.
Checkpoint ReadCheckpoint(const std::string& path);

}  // namespace lodrt
