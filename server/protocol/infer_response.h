#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/protocol/infer_request.h"

namespace lodrt::server {

struct ChosenOutput {
  size_t index;  // Among the model's outputs.
  bool is_binary;
};

// Those that the request lists, or else all but the states of a stream. Throws for one that is
// unknown, or that is no dense tensor.
std::vector<ChosenOutput> ChooseOutputs(const InferRequest& request, const ServedModel& served);

// `values` has one sample at the index of each chosen output.
Response FormatInferResponse(const InferRequest& request, const ServedModel& served,
                             std::span<const ChosenOutput> chosen, std::span<const Value> values);

Response FormatModelMetadata(const ServedModel& served);

}  // namespace lodrt::server
