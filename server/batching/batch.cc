#include "server/batching/batch.h"

#include "api/json_lines.h"
#include "api/json_output.h"
#include "operators/sequence/entries.h"
#include "platform/error.h"
#include "server/protocol/infer_response.h"

namespace lodrt::server {
namespace {

constexpr const char* kJsonLinesType = "application/jsonl";

// A request that has been read, as the batch's samples from `begin` to `end`.
struct Member {
  const Work& work;
  std::optional<Answer>& answer;
  int64_t begin;
  int64_t end = 0;
  std::vector<ChosenOutput> outputs = {};
};

void Read(const ServedModel& served, Member& member, Feeds& feeds) {
  const Work& work = member.work;
  if (work.infer) {
    member.outputs = ChooseOutputs(*work.infer, served);
    ReadInputs(*work.infer, served, feeds);
    if (work.states) FeedStates(served.model, work.states, feeds);
    feeds.EndSample();
  } else {
    ReadJsonLines(work.request->body, feeds);
  }
  member.end = feeds.samples();
}

// `own` is scratch space, with a place for each of the `results`.
Answer AnswerMember(const ServedModel& served, const Member& member,
                    const std::vector<Value>& results, std::vector<Value>& own) {
  const auto take = [&](size_t output) {
    const auto* all = std::get_if<LoDTensor>(&results[output]);
    own[output] = served.shares_batches && all->has_rows()
                      ? SliceSamples(*all, member.begin, member.end)
                      : results[output];
  };
  const std::optional<InferRequest>& request = member.work.infer;
  if (!request) {
    for (size_t output = 0; output < own.size(); ++output) take(output);
    return {{Status::kOk, FormatResults(served.model.outputs(), own, member.end - member.begin),
             kJsonLinesType}};
  }
  for (const ChosenOutput& output : member.outputs) take(output.index);
  Answer answer{FormatInferResponse(*request, served, member.outputs, own)};
  if (!request->sequence_id.empty() && !request->sequence_end)
    answer.states = KeepStates(served.model, results, member.begin);
  return answer;
}

void RunMembers(const ServedModel& served, std::span<const Member> members, Feeds& feeds) {
  served.model.LogWarnings(feeds);
  const std::vector<Value> results = served.model.Run(feeds.Finish());
  std::vector<Value> own(results.size());
  for (const Member& member : members) {
    try {
      member.answer = AnswerMember(served, member, results, own);
    } catch (const std::exception& error) {
      member.answer = {ErrorResponse(error)};
    }
  }
}

}  // namespace

std::vector<std::optional<Answer>> RunBatch(const ServedModel& served,
                                            std::span<const Work* const> batch,
                                            const Interrupt& interrupt) try {
  const Interruptible interruptible(&interrupt);
  Feeds feeds(served.model.inputs(), Feeds::Unit::kSample, served.model.optional_keys());
  std::vector<std::optional<Answer>> answers(batch.size());
  std::vector<Member> members;
  members.reserve(batch.size());
  for (size_t i = 0; i < batch.size(); ++i) {
    Member member{*batch[i], answers[i], feeds.samples()};
    const int64_t begin = member.begin;
    try {
      if (member.work.infer || served.shares_batches) {
        Read(served, member, feeds);
        members.push_back(std::move(member));
      } else {
        answers[i] = Answer{
            {Status::kOk, RunJsonLines(served.model, member.work.request->body), kJsonLinesType}};
      }
    } catch (const std::exception& error) {
      feeds.Truncate(begin);
      // Memory that was lacking beside the others may be there for it alone.
      Response response = ErrorResponse(error);
      if (response.status != Status::kUnavailable || batch.size() == 1)
        answers[i] = {std::move(response)};
    }
  }
  try {
    if (!members.empty()) RunMembers(served, members, feeds);
  } catch (const Interrupted&) {
    return answers;
  } catch (const std::exception& error) {
    if (batch.size() == 1) answers.front() = {ErrorResponse(error)};
  }
  return answers;
} catch (const Error& error) {
  // At the memory cap, even an empty batch is refused.
  return {batch.size(), Answer{ErrorResponse(error)}};
}

}  // namespace lodrt::server
