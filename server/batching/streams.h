#pragma once

#include <functional>
#include <list>
#include <string>
#include <string_view>
#include <unordered_map>

#include "server/batching/job.h"

namespace lodrt::server {

struct Stream {
  std::string key;
  ModelMetrics* metrics;
  Clock::time_point last_used;
  std::shared_ptr<const ServedModel> served = nullptr;
  States states = nullptr;        // Null until its first chunk has succeeded, and after its last.
  std::list<JobPtr> chunks = {};  // The first has its turn.
};

// The open streams, with their states. It lives on the loop's thread, and lets the chunks of each
// stream run one at a time, in the order in which they were added.
class Streams {
 public:
  // It calls `start` for a chunk whose turn has come, once that has its states and its model. If
  // `start` throws, or the stream is not what the chunk expects, it calls `fail`.
  Streams(const Options& options, std::function<void(const JobPtr&)> start,
          std::function<void(const JobPtr&, const std::exception&)> fail)
      : options_(options), start_(std::move(start)), fail_(std::move(fail)) {}

  // Throws if it would open a stream too many.
  void Add(const JobPtr& chunk);

  // For a chunk that has succeeded: its stream goes on from `states`, or ends if that is null.
  void Commit(const Job& chunk, States states);

  // For a chunk that is answered or abandoned. The next one gets its turn.
  void Remove(const JobPtr& chunk);

  void Expire(Clock::time_point now);

  size_t size() const { return streams_.size(); }

 private:
  using Position = std::list<Stream>::iterator;

  void Advance(Position stream);
  void Prepare(const Stream& stream, Job& chunk) const;
  void Touch(Position stream, Clock::time_point now);
  void Erase(Position stream);

  const Options& options_;
  std::function<void(const JobPtr&)> start_;
  std::function<void(const JobPtr&, const std::exception&)> fail_;
  std::list<Stream> streams_;  // The longest idle is first.
  std::unordered_map<std::string_view, Position> positions_;
};

}  // namespace lodrt::server
