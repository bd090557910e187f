#pragma once

#include <google/protobuf/arena.h>

#include "memory/capped_vector.h"

namespace lodrt {

// For the messages of a file. Two bytes can stand for an empty message that takes a hundred, so
// they count against the memory cap.
inline google::protobuf::ArenaOptions CappedArena() {
  google::protobuf::ArenaOptions options;
  options.block_alloc = AllocateCapped;
  options.block_dealloc = ReleaseCapped;
  return options;
}

}  // namespace lodrt
