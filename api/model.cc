#include "api/model.h"

#include <glog/logging.h>

#include <filesystem>

#include "engine/explain.h"
#include "fluid/inference_model.h"
#include "framework/files/model_file.h"
#include "framework/files/servable.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {

Model::Model(const std::string& path, std::string_view device, const std::string& parameters)
    : executor_(device, /*seed=*/0), files_{path} {
  ModelFile file;
  if (fluid::IsInferenceModel(path) || !parameters.empty()) {
    fluid::InferenceModel translated = fluid::ReadInferenceModel(path, parameters);
    file = std::move(translated.content);
    files_ = std::move(translated.files);
    if (const auto problem = FindServingProblem(file.program, file.outputs))
      batch_dependence_ = problem->reason;
  } else {
    file = ReadModel(path);
  }
  program_ = std::make_shared<const Program>(std::move(file.program));
  executor_.state().Declare(program_->states);
  executor_.state().Load(std::move(file.weights), /*strict=*/true);
  std::unordered_map<std::string_view, VocabularyPtr> symbols_of_key;
  for (size_t i = 0; i < inputs().size(); ++i) {
    input_positions_.emplace(inputs()[i].name, i);
    symbols_of_key.emplace(inputs()[i].source, inputs()[i].symbols);
  }
  for (const auto& [name, var, is_state] : file.outputs) {
    // A state has its input's symbols, so that whatever comes back can be fed again.
    const VocabularyPtr& symbols = is_state ? symbols_of_key.at(name) : program_->vars[var].symbols;
    outputs_.push_back({name, program_->Type(var), symbols, is_state});
    fetches_.push_back(var);
    if (is_state) state_keys_.push_back(name);
  }
}

std::vector<Value> Model::Run(std::vector<LoDTensor> feeds) const {
  LODRT_REQUIRE(feeds.size() == inputs().size(), "The model has {} inputs, but got {} feeds.",
                inputs().size(), feeds.size());
  const auto bound = executor_.Prepare(program_, fetches_, /*training=*/false);
  std::vector<LoDTensor> needed;
  for (const InputSpec& input : bound->inputs()) {
    needed.push_back(std::move(feeds[input_positions_.at(input.name)]));
  }
  return executor_.Run(*bound, std::move(needed));
}

void Model::LogWarnings(const Feeds& feeds) const {
  for (const auto& [message, example] : feeds.warnings()) {
    const std::lock_guard lock(warnings_mutex_);
    if (warnings_.insert(message).second) LOG(WARNING) << message << ' ' << example;
  }
}

void Model::Save(const std::string& path) const {
  for (const std::string& file : files_) {
    std::error_code absent;
    LODRT_REQUIRE(!std::filesystem::equivalent(path, file, absent),
                  "Cannot write \"{}\": it is also the model. Choose another file.",
                  Printable(path));
  }
  LODRT_REQUIRE(batch_dependence_.empty(),
                "Cannot convert the model, as a lodrt file promises each sample a result of its "
                "own. {}. Run it as it is.",
                batch_dependence_);
  NamedOutputs named;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    named.push_back({outputs_[i].name, fetches_[i], outputs_[i].is_state});
  }
  SaveModel(path, *program_, named, executor_.state());
}

std::string Model::Explain() const {
  return lodrt::Explain(executor_.Prepare(program_, fetches_, /*training=*/false)->plan());
}

}  // namespace lodrt
