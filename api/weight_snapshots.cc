#include "api/weight_snapshots.h"

#include <algorithm>
#include <cstring>

namespace lodrt {

std::shared_ptr<const WeightSnapshots::Snapshot> WeightSnapshots::Match(
    const Frame& frame, const std::set<Var>& weights, bool may_copy) {
  const std::lock_guard lock(mutex_);
  const auto is_same = [&](Var var) {
    const auto& copy = std::get<LoDTensor>(last_->copies.at(var));
    return copy.bytes() == 0 ||
           std::memcmp(copy.data(), frame.Tensor(var).data(), copy.bytes()) == 0;
  };
  if (last_ && std::ranges::all_of(weights, is_same)) return last_;
  last_.reset();  // So that the new copies can take its memory.
  if (!may_copy) return nullptr;

  Snapshot snapshot{++versions_, {}};
  for (const Var var : weights) snapshot.copies[var] = Cpu().Clone(frame.Tensor(var));
  return last_ = std::make_shared<const Snapshot>(std::move(snapshot));
}

}  // namespace lodrt
