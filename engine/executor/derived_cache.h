#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "framework/runtime/kernel.h"

namespace lodrt {

class PlanRun;

// Keeps what one plan derives from its state alone, such as packed weights, until that state
// changes. Whoever owns the state says when it has, by a version. Threads may share a cache.
class DerivedCache {
 public:
  using Values = std::shared_ptr<const std::vector<Value>>;
  using FindState = std::function<const Value&(Var)>;

  // Makes `frame` refer to the plan's derived_vars(), which last as long as the result is held.
  // Equal versions promise equal state. With no version, the values are derived and not kept.
  [[nodiscard]] Values Provide(const PlanRun& run, std::optional<uint64_t> version,
                               const FindState& find_state, Frame& frame);

 private:
  Values Find(const PlanRun& run, std::optional<uint64_t> version, const FindState& find_state);

  std::mutex mutex_;
  uint64_t version_ = 0;
  Values values_;
};

}  // namespace lodrt
