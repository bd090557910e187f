#include "api/model.h"

#include <algorithm>

#include "framework/model_file.h"
#include "operators/explain.h"
#include "platform/error.h"

namespace lodrt {

Model::Model(const std::string& path, std::string_view device) : executor_(device, /*seed=*/0) {
  ModelFile file = ReadModel(path);
  program_ = std::make_shared<const Program>(std::move(file.program));
  executor_.state().Declare(program_->states);
  executor_.state().Load(std::move(file.weights), /*strict=*/true);
  for (const auto& [name, var, is_state] : file.outputs) {
    outputs_.push_back({name, program_->Type(var), program_->vars[var].symbols});
    fetches_.push_back(var);
    if (!is_state) continue;
    state_keys_.push_back(name);
    // So that whatever comes back can be fed again.
    outputs_.back().symbols = std::ranges::find(inputs(), name, &InputSpec::source)->symbols;
  }
}

std::vector<Value> Model::Run(std::vector<LoDTensor> feeds) const {
  LODRT_REQUIRE(feeds.size() == inputs().size(), "The model has {} inputs, but got {} feeds.",
                inputs().size(), feeds.size());
  const auto bound = executor_.Prepare(program_, fetches_, /*training=*/false);
  std::vector<LoDTensor> needed;
  for (const InputSpec& input : bound->inputs()) {
    const auto position = std::ranges::find(inputs(), input.name, &InputSpec::name);
    needed.push_back(std::move(feeds[position - inputs().begin()]));
  }
  return executor_.Run(*bound, std::move(needed));
}

std::string Model::Explain() const {
  return lodrt::Explain(executor_.Prepare(program_, fetches_, /*training=*/false)->plan());
}

}  // namespace lodrt
