#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "framework/runtime/kernel.h"

namespace lodrt {

// Gives versions to weights that another framework owns. That one may change a weight in ways that
// no counter sees, so its bytes are compared with a copy. Threads may share this.
class WeightSnapshots {
 public:
  struct Snapshot {
    uint64_t version;
    std::map<Var, Value> copies;
  };

  // The snapshot that equals `weights` in `frame`: the last one, or else a new one. Without
  // `may_copy`, it gives null rather than make one. Only weights on the host may be copied.
  std::shared_ptr<const Snapshot> Match(const Frame& frame, const std::set<Var>& weights,
                                        bool may_copy);

 private:
  std::mutex mutex_;
  uint64_t versions_ = 0;
  std::shared_ptr<const Snapshot> last_;
};

}  // namespace lodrt
