#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "framework/ir/program.h"
#include "framework/runtime/device.h"
#include "framework/runtime/tensor_stream.h"
#include "framework/tensor/value.h"
#include "platform/fair_shared_mutex.h"

namespace lodrt {

// An executor's weights, optimizer state and random state, by name.
class StateStore {
 public:
  struct Entry {
    std::optional<StateSpec> spec;  // From the first program that declared it.
    Value value;                    // A tensor on the device, once it is initialised or loaded.
    uint64_t version = 0;           // Rises with every change.
  };

  StateStore(const Device& device, int64_t seed);

  // Learns a program's state, but initialises none. Throws if a name is held with another type.
  void Declare(const std::vector<StateSpec>& specs);

  // Initialises declared entries on first use. They live as long as the store.
  std::vector<Entry*> Bind(const std::vector<StateSpec>& specs);

  // The entries named by `specs`, which it declares, or all entries, with no copy. Updates and
  // loads wait until this thread has destroyed the last of the streams, and it must not use the
  // store until then.
  TensorStreams Lend(const std::vector<StateSpec>& specs);
  TensorStreams LendAll();

  // Copies of the same.
  StateDict Read(const std::vector<StateSpec>& specs) { return CollectOnHost(Lend(specs)); }
  StateDict ReadAll() { return CollectOnHost(LendAll()); }

  // Loads all of `values` or, if it throws, none. It keeps memory that nothing else holds, and
  // copies the rest. With `strict`, the names must be exactly the declared ones; a store that has
  // met no program yet checks that the next one finds all of its parameters.
  void Load(StateDict values, bool strict);

  // The same, into the memory that the entries already have. It reads those streams twice, and
  // changes nothing before the second time. An error from then on says that it left a mixture.
  void LoadInPlace(const TensorStreams& values, bool strict);

  // A run holds this while it reads entries, and alone if it changes them.
  FairSharedMutex& mutex() { return mutex_; }

  // Moves the random state on, after a run that updated. The caller holds the mutex alone.
  void CountUpdate();

 private:
  const LoDTensor& Initialised(Entry& entry);
  using Types = std::map<std::string, VarType>;
  void CheckLoad(const Types& types, bool strict) const;
  void CheckNames(const Types& types) const;
  void Adopt(StateDict& on_device, bool strict);
  LoDTensor RandomTensor(int64_t updates) const;

  const Device& device_;
  FairSharedMutex mutex_;
  std::map<std::string, Entry, std::less<>> entries_;
  int64_t seed_;
  int64_t updates_ = 0;
  bool has_met_program_ = false;
  bool expects_complete_ = false;
};

}  // namespace lodrt
