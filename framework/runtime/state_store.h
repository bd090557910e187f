#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "framework/ir/program.h"
#include "framework/runtime/device.h"
#include "framework/tensor/value.h"
#include "platform/fair_shared_mutex.h"

namespace lodrt {

// Rowless host tensors by name.
using StateDict = std::map<std::string, LoDTensor>;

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

  // Copies of the entries named by `specs`, which it declares, or of all entries.
  StateDict Read(const std::vector<StateSpec>& specs);
  StateDict ReadAll();

  // Loads all of `values` or, if it throws, none. It keeps memory that nothing else holds, and
  // copies the rest. With `strict`, the names must be exactly the declared ones; a store that has
  // met no program yet checks that the next one finds all of its parameters.
  void Load(StateDict values, bool strict);

  // A run holds this while it reads entries, and alone if it changes them.
  FairSharedMutex& mutex() { return mutex_; }

  // Moves the random state on, after a run that updated. The caller holds the mutex alone.
  void CountUpdate();

 private:
  const LoDTensor& Initialised(Entry& entry);
  void CheckNames(const StateDict& values) const;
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
