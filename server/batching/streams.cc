#include "server/batching/streams.h"

#include "framework/text.h"

namespace lodrt::server {

void Streams::Add(const JobPtr& chunk) {
  // No model's name has a slash.
  std::string key = chunk->served->name + '/' + chunk->work.infer->sequence_id;
  auto found = positions_.find(key);
  if (found == positions_.end()) {
    if (chunk->work.infer->sequence_start && std::ssize(streams_) >= options_.max_streams) {
      throw Refusal(
          Status::kUnavailable,
          "The server has {} open streams, which is its limit. End one, or raise --max_streams.",
          options_.max_streams);
    }
    const auto stream =
        streams_.insert(streams_.end(), {std::move(key), chunk->exchange->metrics, Clock::now()});
    found = positions_.emplace(stream->key, stream).first;
    ++stream->metrics->open_streams;
  }
  const Position stream = chunk->stream = found->second;
  stream->chunks.push_back(chunk);
  if (stream->chunks.size() == 1) Advance(stream);
}

void Streams::Commit(const Job& chunk, States states) {
  Stream& stream = *chunk.stream;
  stream.served = chunk.served;
  stream.states = std::move(states);
}

void Streams::Remove(const JobPtr& chunk) {
  const Position stream = chunk->stream;
  const bool had_turn = stream->chunks.front() == chunk;
  stream->chunks.remove(chunk);
  if (had_turn) Advance(stream);
}

void Streams::Advance(Position stream) {
  Touch(stream, Clock::now());
  while (!stream->chunks.empty()) {
    const JobPtr chunk = stream->chunks.front();
    try {
      Prepare(*stream, *chunk);
      return start_(chunk);
    } catch (const Refusal& refusal) {
      stream->chunks.pop_front();
      fail_(chunk, refusal);
    }
  }
  if (!stream->states) Erase(stream);
}

void Streams::Prepare(const Stream& stream, Job& chunk) const {
  const InferRequest& request = *chunk.work.infer;
  if (request.sequence_start) {
    if (!stream.states) return;
    throw Refusal(Status::kConflict,
                  "The stream {} is open already. End it with sequence_end, or choose another id.",
                  Quote(request.sequence_id));
  }
  if (!stream.states) {
    throw Refusal(
        Status::kNotFound,
        "The stream {} is not open on this server. It never started here, has ended, or was "
        "idle for more than the {} s of --stream_idle_seconds. Start it with sequence_start.",
        Quote(request.sequence_id), options_.stream_idle_seconds.count());
  }
  chunk.served = stream.served;
  chunk.work.states = stream.states;
}

void Streams::Expire(Clock::time_point now) {
  while (!streams_.empty() && now - streams_.front().last_used > options_.stream_idle_seconds) {
    if (streams_.front().chunks.empty()) {
      ++streams_.front().metrics->expired_streams;
      Erase(streams_.begin());
    } else {
      Touch(streams_.begin(), now);
    }
  }
}

void Streams::Touch(Position stream, Clock::time_point now) {
  stream->last_used = now;
  streams_.splice(streams_.end(), streams_, stream);
}

void Streams::Erase(Position stream) {
  --stream->metrics->open_streams;
  positions_.erase(stream->key);
  streams_.erase(stream);
}

}  // namespace lodrt::server
