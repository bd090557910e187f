#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/executor/plan.h"
#include "framework/feeds/feed.h"
#include "framework/files/program_proto.h"

namespace lodrt {

class ModelWeights;

struct OutputSpec {
  std::string name;
  VarType type;  // A tensor or a rank table.
  VocabularyPtr symbols = nullptr;
  bool is_state = false;
  std::optional<StreamTiming> timing = std::nullopt;  // If the model was saved as a stream.
};

// A saved model, ready to run. It keeps nothing between runs, and any number of threads may run it
// at once. After the constructor, its file may be deleted, or replaced by another.
class Model {
 public:
  // `path` is one of our files, or a Fluid inference model. `parameters` may name the combined
  // parameter file of the latter.
  Model(const std::string& path, std::string_view device, const std::string& parameters = {},
        const PrecisionRequest& request = {});
  ~Model();

  const std::vector<InputSpec>& inputs() const { return program_->inputs; }
  const std::vector<OutputSpec>& outputs() const { return outputs_; }

  // The feed keys of the states. The output of the same name is the value to feed with the next
  // chunk.
  const std::vector<std::string>& state_keys() const { return state_keys_; }

  // Those that a caller may leave out: the states' and, for a stream, kStreamEndKey.
  const std::vector<std::string>& optional_keys() const { return optional_keys_; }

  // Takes a host tensor for each input, as Feeds::Finish makes them, and only borrows it. Returns
  // a host value for each output, under the flags as they are now.
  std::vector<Value> Run(std::vector<LoDTensor> feeds) const;

  // Logs each warning of `feeds` that this model has not given before.
  void LogWarnings(const Feeds& feeds) const;

  // The plan of a run under the flags as they are now, in words.
  std::string Explain() const;

  // The weights that its products and lookups take in int8 or bf16.
  const NarrowWeights& narrow() const { return narrow_; }

  // That of its file.
  Precision stored_precision() const { return stored_precision_; }

  // The files that it was read from.
  const std::vector<std::string>& files() const { return files_; }

  // Empty, or why a sample's result may depend on its neighbours. Only a Fluid model's can.
  const std::string& batch_dependence() const { return batch_dependence_; }

  // Writes it as one of our files, in its precision. Throws if it depends on the batch, or if
  // `path` is among its own. With `stream`, it is rewritten to run in chunks.
  void Save(const std::string& path, bool stream = false) const;

 private:
  struct Prepared;

  NamedOutputs ReadOwnFile(const std::string& path);
  NamedOutputs ReadFluidFiles(const std::string& path, const std::string& parameters);
  void ChoosePrecision(const PrecisionRequest& request);
  void BringInWeights();
  Prepared& Prepare() const;

  const Device& device_;
  std::shared_ptr<const Program> program_;
  std::unique_ptr<ModelWeights> weights_;
  NarrowWeights narrow_;
  Precision stored_precision_ = Precision::kFloat32;
  mutable std::mutex plans_mutex_;
  mutable std::map<PlanVariant, std::unique_ptr<Prepared>> plans_;
  std::unordered_map<std::string_view, size_t> input_positions_;  // By name.
  std::vector<OutputSpec> outputs_;
  std::vector<std::string> state_keys_;
  std::vector<std::string> optional_keys_;
  Vars fetches_;
  std::vector<std::string> files_;
  std::string batch_dependence_;

  mutable std::mutex warnings_mutex_;
  mutable std::set<std::string> warnings_;
};

}  // namespace lodrt
