#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "framework/executor.h"

namespace lodrt {

struct OutputSpec {
  std::string name;
  VarType type;  // A tensor or a rank table.
  VocabularyPtr symbols = nullptr;
};

// A saved model, ready to run. It keeps nothing between runs, and any number of threads may run it
// at once. It does not need its file after the constructor.
class Model {
 public:
  Model(const std::string& path, std::string_view device);

  const std::vector<InputSpec>& inputs() const { return program_->inputs; }
  const std::vector<OutputSpec>& outputs() const { return outputs_; }

  // The feed keys of the states. A caller may leave one out, so Feeds takes these as its optional
  // keys. The output of the same name is the value to feed with the next chunk.
  const std::vector<std::string>& state_keys() const { return state_keys_; }

  // Takes a host tensor for each input, as Feeds::Finish makes them, and only borrows it. Returns
  // a host value for each output, under the flags as they are now.
  std::vector<Value> Run(std::vector<LoDTensor> feeds) const;

  // The plan of a run under the flags as they are now, in words.
  std::string Explain() const;

 private:
  mutable Executor executor_;
  std::shared_ptr<const Program> program_;
  std::vector<OutputSpec> outputs_;
  std::vector<std::string> state_keys_;
  Vars fetches_;
};

}  // namespace lodrt
