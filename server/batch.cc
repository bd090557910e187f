#include "server/batch.h"

#include <algorithm>

#include "api/json_lines.h"
#include "api/json_output.h"
#include "server/infer_response.h"

namespace lodrt::server {
namespace {

constexpr const char* kJsonLinesType = "application/jsonl";

// The samples of host tensors of one type, one after another.
LoDTensor Join(std::span<const LoDTensor* const> parts) {
  const LoDTensor& first = *parts.front();
  if (parts.size() == 1) return first;
  LoD lod;
  for (int level = 0; level < first.depth(); ++level) {
    Offsets offsets = {0};
    for (const LoDTensor* part : parts) {
      const int64_t start = offsets.back();
      for (const int64_t end : std::span(part->lod()[level]).subspan(1))
        offsets.push_back(start + end);
    }
    lod = lod.With(std::move(offsets));
  }
  int64_t rows = 0;
  for (const LoDTensor* part : parts) rows += part->rows();
  LoDTensor joined = LoDTensor::OnHost(first.dtype(), first.shape(), rows, std::move(lod));
  std::byte* next = joined.data();
  for (const LoDTensor* part : parts) next = std::copy_n(part->data(), part->bytes(), next);
  return joined;
}

// The samples from `begin` to `end`, in the memory of `tensor`.
LoDTensor View(const LoDTensor& tensor, int64_t begin, int64_t end) {
  if (!tensor.has_rows()) return tensor;
  LoD lod;
  for (int level = 0; level < tensor.depth(); ++level) {
    const Offsets& all = tensor.lod()[level];
    Offsets offsets(all.begin() + begin, all.begin() + end + 1);
    begin = offsets.front();
    end = offsets.back();
    for (int64_t& offset : offsets) offset -= begin;
    lod = lod.With(std::move(offsets));
  }
  return {tensor.dtype(), tensor.shape(), end - begin, std::move(lod),
          Borrow(tensor.data() + begin * tensor.row_bytes())};
}

// A state has memory of its own, or one idle stream would keep a whole batch's.
LoDTensor Copy(const LoDTensor& tensor) {
  LoDTensor copy = tensor.WithBuffer(HostPool().Allocate(tensor.bytes()));
  std::copy_n(tensor.data(), tensor.bytes(), copy.data());
  return copy;
}

// A request that has been read.
struct Member {
  const Work& work;
  std::optional<Answer>& answer;
  FedSamples samples;
  std::vector<ChosenOutput> outputs = {};
};

std::vector<LoDTensor> JoinFeeds(const ServedModel& served, std::span<const Member> members) {
  std::vector<LoDTensor> feeds;
  std::vector<const LoDTensor*> parts(members.size());
  size_t chunk_input = 0;
  for (size_t input = 0; input < served.next_values.size(); ++input) {
    const bool is_state = served.next_values[input].has_value();
    for (size_t i = 0; i < members.size(); ++i) {
      const States& states = members[i].work.states;
      parts[i] = states && is_state ? &(*states)[input]
                                    : &members[i].samples.feeds[states ? chunk_input : input];
    }
    feeds.push_back(Join(parts));
    if (!is_state) ++chunk_input;
  }
  return feeds;
}

// `values` has just this member's samples.
Answer AnswerMember(const ServedModel& served, const Member& member,
                    const std::vector<Value>& values) {
  const std::optional<InferRequest>& request = member.work.infer;
  if (!request)
    return {{Status::kOk, FormatResults(served.model.outputs(), values, member.samples.count),
             kJsonLinesType}};
  Answer answer{FormatInferResponse(*request, served, member.outputs, values)};
  if (request->sequence_id.empty() || request->sequence_end) return answer;
  std::vector<LoDTensor> states(served.next_values.size());
  for (size_t input = 0; input < states.size(); ++input) {
    if (const auto next = served.next_values[input])
      states[input] = Copy(std::get<LoDTensor>(values[*next]));
  }
  answer.states = std::make_shared<const std::vector<LoDTensor>>(std::move(states));
  return answer;
}

void RunMembers(const ServedModel& served, std::span<const Member> members) {
  const std::vector<Value> results = served.model.Run(JoinFeeds(served, members));
  std::vector<Value> own = results;
  int64_t begin = 0;
  for (const Member& member : members) {
    const int64_t end = begin + member.samples.count;
    try {
      for (size_t i = 0; i < own.size() && members.size() > 1; ++i)
        own[i] = View(std::get<LoDTensor>(results[i]), begin, end);
      member.answer = AnswerMember(served, member, own);
    } catch (const std::exception& error) {
      member.answer = {ErrorResponse(error)};
    }
    begin = end;
  }
}

}  // namespace

std::vector<std::optional<Answer>> RunBatch(const ServedModel& served,
                                            std::span<const Work* const> batch,
                                            const Interrupt& interrupt) {
  const Interruptible interruptible(&interrupt);
  std::vector<std::optional<Answer>> answers(batch.size());
  std::vector<Member> members;
  members.reserve(batch.size());
  for (size_t i = 0; i < batch.size(); ++i) {
    const Work& work = *batch[i];
    try {
      if (work.infer) {
        std::vector<ChosenOutput> outputs = ChooseOutputs(*work.infer, served);
        FedSamples sample = {ReadInputs(*work.infer, served), 1};
        members.push_back({work, answers[i], std::move(sample), std::move(outputs)});
      } else if (served.shares_batches) {
        members.push_back({work, answers[i], ReadJsonLines(served.model, work.request->body)});
      } else {
        answers[i] = {
            {Status::kOk, RunJsonLines(served.model, work.request->body), kJsonLinesType}};
      }
    } catch (const std::exception& error) {
      answers[i] = {ErrorResponse(error)};
    }
  }
  try {
    if (!members.empty()) RunMembers(served, members);
  } catch (const Interrupted&) {
    return answers;
  } catch (const std::exception& error) {
    if (members.size() == 1) members.front().answer = {ErrorResponse(error)};
  }
  return answers;
}

}  // namespace lodrt::server
