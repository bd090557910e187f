#include "server/protocol/served_model.h"

#include <algorithm>

namespace lodrt::server {

ServedModel::ServedModel(std::string name, int64_t version, const std::string& path,
                         const std::string& device, const PrecisionRequest& precision)
    : name(std::move(name)),
      version(std::to_string(version)),
      model(path, device, /*parameters=*/{}, precision) {
  const std::vector<OutputSpec>& outputs = model.outputs();
  takes_stream_end = model.optional_keys().size() > model.state_keys().size();
  shares_batches = model.batch_dependence().empty() &&
                   std::ranges::all_of(outputs, &VarType::is_tensor, &OutputSpec::type);

  // A batch of none is ordinary input for our own models, though not for every Fluid model.
  if (shares_batches) model.Run(Feeds(model.inputs(), Feeds::Unit::kSample).Finish());
}

}  // namespace lodrt::server
