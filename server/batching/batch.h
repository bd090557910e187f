#pragma once

#include <optional>
#include <span>
#include <vector>

#include "platform/interrupt.h"
#include "server/batching/states.h"
#include "server/protocol/infer_request.h"

namespace lodrt::server {

// One request, as a worker needs it.
struct Work {
  const Request* request = nullptr;
  std::optional<InferRequest> infer;  // Without it, the body is JSON Lines.
  States states;                      // If it continues a stream.
};

struct Answer {
  Response response;
  States states = nullptr;  // If it was a chunk that succeeded, and not the last.
};

// Runs the requests as one ragged batch. One that cannot be read gets its error, and stays out.
// If the run fails or is interrupted, any of several requests may be the cause. Those then get no
// answer, and are to run again in smaller batches.
std::vector<std::optional<Answer>> RunBatch(const ServedModel& served,
                                            std::span<const Work* const> batch,
                                            const Interrupt& interrupt);

}  // namespace lodrt::server
