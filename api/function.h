#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "api/layout.h"
#include "api/weight_snapshots.h"
#include "engine/executor/derived_cache.h"
#include "engine/executor/plan.h"
#include "platform/thread_pool.h"

namespace lodrt {

// Part of a program as another framework calls it: that one owns the weights, and asks for the
// gradients later, if at all. Both directions are one plan, so the passes see them together, and
// a call pauses where the gradients come in. Threads may share a function.
class Function {
 public:
  // What the caller lends to a call.
  struct Host {
    int threads = 1;
    BorrowedThreads::StartTeam start_team = nullptr;
    int gpu = 0;
    uintptr_t stream = 0;
  };

  // A tensor on the device, with no LoD. Its layout, if it has one, says where the sequences are.
  struct Tensor {
    LoDTensor rows;
    std::shared_ptr<const Layout> layout = nullptr;
  };

  // What the gradients need of a forward call. It borrows that call's arguments.
  struct Saved {
    std::vector<std::pair<Var, Value>> values;
    std::vector<Tensor> outputs;  // As the plan made them, without their memory.
    std::vector<std::shared_ptr<const Layout>> layouts;  // Of the arguments.
  };

  struct Results {
    std::vector<Tensor> outputs;
    Saved saved;
  };

  // `arguments` are the inputs and the state of `source`, in the order that Forward takes them.
  // `wanted` are those among them that get gradients, and `seeded` the places of the outputs that
  // those come from. Planned under the current flags.
  Function(const Program& source, const Vars& arguments, const Vars& outputs, const Vars& wanted,
           const std::vector<size_t>& seeded, bool training, const Device& device);

  const Plan& plan() const { return plan_; }

  // Whether a call reads argument i. Any tensor may stand for one that it does not.
  bool Reads(size_t i) const { return arguments_[i] != kNoVar; }

  // An output has the layout of the argument that its LoD came from. One that was computed keeps
  // its LoD. The results share memory with nothing else.
  Results Forward(const std::vector<Tensor>& arguments, const Host& host);

  // Takes the gradient on each seeded output. Gives that on each argument which is
  // wanted, and which the outputs depend on. It may be called again.
  std::vector<std::optional<LoDTensor>> Backward(const Saved& saved,
                                                 const std::vector<LoDTensor>& gradients,
                                                 const Host& host);

 private:
  // The two directions in one graph, whose results are the outputs and then the gradients on
  // these variables of the source.
  struct Joined {
    Graph graph;
    Vars differentiated;
    std::vector<size_t> seeded;
  };

  static Joined Join(const Program& source, const Vars& outputs, const Vars& wanted,
                     const std::vector<size_t>& seeded, bool training);
  Function(const Program& source, const Vars& arguments, const Joined& joined,
           const Device& device);

  template <typename Work>
  auto Call(const Host& host, const Work& work) const;
  DerivedCache::Values Derive(const PlanRun& run, Frame& frame);

  const Plan plan_;
  const std::vector<size_t> seeded_;
  Vars arguments_;
  Vars outputs_;  // A backward call puts their gradients in their place.
  Vars saved_;
  Vars gradients_;
  std::vector<size_t> differentiated_;  // The argument of each of those.
  CompiledBlock forward_;
  CompiledBlock backward_;

  WeightSnapshots snapshots_;
  DerivedCache derived_;
  const DerivedCache::Lease lease_ = derived_.Admit(plan_);
  std::atomic<bool> expects_update_ = false;
};

}  // namespace lodrt
