#pragma once

#include <functional>
#include <string>
#include <vector>

#include "framework/ir/narrow_weights.h"
#include "framework/ir/program.h"
#include "framework/runtime/device.h"

namespace lodrt {

// What a graph is made ready for.
struct PipelineOptions {
  bool training = false;
  bool optimize = true;
  DeviceKind device = DeviceKind::kCpu;
  bool has_fp8_units = false;

  // The caller's own rewrite, such as that for data-parallel training. It runs before the
  // optimizing passes.
  std::function<void(Graph&)> rewrite = nullptr;

  NarrowWeights narrow = {};  // Only at inference on the CPU.
};

// The graph that computes `fetches`, after the passes that pipeline.cc lists. With the flag `v` at
// 3, it logs the graph after each pass that changed it.
Graph RunPipeline(const Program& source, const Vars& fetches, const PipelineOptions& options);

// The rest is for tests. It holds for the whole process, and for the plans that are made from then
// on.

// Has the verifier check the graph after each pass.
void VerifyPasses(bool verify);

// Turns these passes off, and all others on. Throws for a name that is not among PassNames().
void DisablePasses(const std::vector<std::string>& names);

// Of the optimizing passes, in their order.
std::vector<std::string> PassNames();

}  // namespace lodrt
