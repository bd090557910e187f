#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "framework/runtime/kernel.h"

namespace lodrt {

class Plan;
class PlanRun;

// Keeps what plans derive from state alone, such as packed weights, until that state changes. Plans
// that derive a value in the same way share one copy, which goes when the last of them does.
// Threads may share a cache.
class DerivedCache {
  struct Entry;

 public:
  // A plan's part of the cache.
  class Lease {
    friend class DerivedCache;

    std::vector<std::shared_ptr<Entry>> entries_;  // By variable. Null for those from feeds.
    std::vector<std::shared_ptr<Entry>> calls_;
    std::vector<std::vector<const Op*>> groups_;  // Those of Plan::derived().
  };

  // A state variable now. Equal versions promise equal values. With no version, whatever is derived
  // from it is not kept.
  struct State {
    const Value& value;
    std::optional<uint64_t> version;
  };
  using FindState = std::function<State(Var)>;
  using Values = std::vector<std::shared_ptr<const Value>>;

  // In one cache, states of equal name must be the same state.
  Lease Admit(const Plan& plan);

  // Makes `frame` refer to the plan's derived_vars(), which last as long as the result is held.
  [[nodiscard]] Values Provide(const Lease& lease, const PlanRun& run, const FindState& find_state,
                               Frame& frame);

 private:
  std::shared_ptr<Entry> EntryFor(std::string recipe);
  void NoteChanges(const Lease& lease, const Plan& plan, const FindState& find_state);
  static Frame Derive(const Lease& lease, const PlanRun& run, const FindState& find_state);

  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Entry>> entries_;  // By how they are made.
  uint64_t clock_ = 0;
};

}  // namespace lodrt
