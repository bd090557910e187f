#pragma once

#include <cstdint>

#include "platform/error.h"

namespace lodrt {

// `id`, if it is one of `count` things. `noun` and `things` are for the error, as in "the label 7
// is out of range: there are 5 classes".
inline int64_t CheckedId(int64_t id, int64_t count, const char* noun, const char* things) {
  if (id >= 0 && id < count) return id;
  Fail(ErrorKind::kIndex, "the {} {} is out of range: there are {} {}, numbered from 0.", noun, id,
       count, things);
}

}  // namespace lodrt
