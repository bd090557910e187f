#pragma once

#include "framework/runtime/fault.h"
#include "framework/tensor/dtype.h"
#include "operators/primitives/portable.h"

namespace lodrt {

// Tells the run that a kernel met bad data. On the CPU this throws. On a GPU it keeps the first
// fault for the host to raise before any update, and returns: the kernel must then go on safely.
LODRT_PORTABLE void Report(const FaultSink& sink, int64_t first, int64_t second) {
#ifdef __CUDA_ARCH__
  if (atomicExch(&sink.record->taken, 1) == 0)
    sink.record->fault = {sink.op, sink.raise, first, second};
#else
  sink.raise(first, second);
#endif
}

// Integers of either width, so that one kernel serves both.
struct Ids {
  const void* data;
  DType dtype;

  LODRT_PORTABLE int64_t operator[](int64_t i) const {
    switch (dtype) {
      case DType::kInt64:
        return static_cast<const int64_t*>(data)[i];
      case DType::kInt32:
      case DType::kFloat32:  // The schemas let none of these three through.
      case DType::kFloat64:
      case DType::kBool:
        break;
    }
    return static_cast<const int32_t*>(data)[i];
  }
};

// Whether `id` names one of `count` things. If not, it reports the two numbers.
LODRT_PORTABLE bool CheckId(const FaultSink& sink, int64_t id, int64_t count) {
  if (id >= 0 && id < count) return true;
  Report(sink, id, count);
  return false;
}

[[noreturn]] void RaiseBadId(int64_t id, int64_t rows);
[[noreturn]] void RaiseBadLabel(int64_t label, int64_t classes);

}  // namespace lodrt
