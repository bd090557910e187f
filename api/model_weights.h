#pragma once

#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "engine/executor/plan_run.h"
#include "framework/runtime/tensor_stream.h"

namespace lodrt {

// The weights of a loaded model, which never change. Each is either held on the device or stored in
// the model's open file.
//
// A plan reads most matrices only once, to pack them. Such a matrix stays stored, so its packed
// form is its one resident copy. A later plan, under other flags, reads it from the file again.
// Threads may share this.
class ModelWeights {
 public:
  // What a plan's main phase reads besides its feeds: weights, and what is derived from them.
  using Constants = std::vector<std::pair<Var, Value>>;

  // `held` lies on `device`.
  ModelWeights(const Device& device, StateDict held, TensorStreams stored)
      : device_(device), held_(std::move(held)), stored_(std::move(stored)) {}

  int64_t StoredBytes() const;

  // From now on, these weights read as they would from a file that was saved with them narrow. It
  // takes those out of `narrow` that cannot be rounded.
  void Round(NarrowWeights& narrow);

  // After this the file is closed. The caller is not in a run.
  void HoldAll();

  // Once it has succeeded, every weight has been checked against its checksum.
  Constants Provide(const PlanRun& run);

  TensorStreams Streams() const;

 private:
  // Returns the names of the weights that it has read.
  std::set<std::string> Derive(const PlanRun& run, const std::set<Var>& kept, Frame& frame) const;
  void HoldAllBut(const std::set<std::string>& names);

  const Device& device_;
  mutable std::mutex mutex_;
  StateDict held_;
  TensorStreams stored_;
  bool is_checked_ = false;
};

}  // namespace lodrt
