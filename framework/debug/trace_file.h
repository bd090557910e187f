#pragma once

#include <chrono>
#include <span>
#include <string>

#include "framework/ir/program.h"

namespace lodrt {

// One call of an operator, or a whole run if `op` is null.
struct TraceEvent {
  const Op* op;
  int thread;
  std::chrono::steady_clock::time_point start;
  std::chrono::steady_clock::duration duration;
};

// Adds to a trace in Chrome's format, which is whole JSON after every call. Any other file at
// `path` than the one that the last call left is replaced.
void AppendToTrace(const std::string& path, std::span<const TraceEvent> events);

}  // namespace lodrt
