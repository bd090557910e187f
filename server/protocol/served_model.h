#pragma once

#include <string>

#include "api/model.h"

namespace lodrt::server {

// One version of a model, with what each request would otherwise have to work out. It never
// changes, and lasts as long as a request or a stream uses it.
struct ServedModel {
  // Also makes the plan, so that the first request does not wait for it.
  ServedModel(std::string name, int64_t version, const std::string& path, const std::string& device,
              const PrecisionRequest& precision = {});

  const std::string name;
  const std::string version;
  const Model model;

  // Whether it has the input kStreamEndKey, as one that was saved as a stream does.
  bool takes_stream_end = false;

  // Whether each sample of a batch gets what it would get alone. It does not if a Fluid model mixes
  // its samples, or if an output is a rank table.
  bool shares_batches = false;
};

}  // namespace lodrt::server
