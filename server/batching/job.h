#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>

#include "server/batching/batch.h"
#include "server/http/event_loop.h"

namespace lodrt::server {

struct Stream;

// A request for inference, from its acceptance to its answer. Only the loop's thread changes it,
// and never `work` while a worker has that.
struct Job {
  bool is_large() const { return exchange->request.body.size() > kLargeBodyBytes; }

  std::shared_ptr<Exchange> exchange;
  std::shared_ptr<const ServedModel> served;  // For a chunk, the version that its stream began on.
  std::string asked_version;                  // Empty unless the route names one.
  Work work;
  int64_t batch_limit = 0;  // The most requests in its batch. It falls when a batch is split.
  std::list<Stream>::iterator stream = {};  // Of a chunk, from Streams::Add to Streams::Remove.
};

using JobPtr = std::shared_ptr<Job>;

}  // namespace lodrt::server
