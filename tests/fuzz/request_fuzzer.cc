// An input is a byte that chooses one of the committed models, a line with the target, a line with
// the header Inference-Header-Content-Length, and then the body. A header of "=" stands for the
// length up to the body's last '}', so that a change to the JSON does not spoil it.

#include <cstdlib>
#include <deque>

#include "api/json_outline.h"
#include "platform/error.h"
#include "server/protocol/infer_response.h"
#include "server/protocol/route.h"
#include "tests/fuzz/support.h"

namespace lodrt::fuzz {
namespace {

std::string TakeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return std::string(line);
}

// Whatever the client sent, the JSON of an answer is valid.
void CheckJson(std::string_view text) {
  std::pmr::monotonic_buffer_resource arena;
  if (!Attempt([&] { OutlineJson(text, arena, "The answer", 0); })) std::abort();
}

// An answer, as far as it needs no run of the model. That has targets of its own.
void Read(const server::Request& request, const server::ServedModel& served) {
  Feeds feeds(served.model.inputs(), Feeds::Unit::kSample, served.model.optional_keys());
  try {
    const server::InferRequest parsed = server::ParseInferRequest(request);
    server::ReadInputs(parsed, served, feeds);
    feeds.EndSample();
    server::ChooseOutputs(parsed, served);
    CheckJson(server::FormatInferResponse(parsed, served, {}, {}).body);
  } catch (const Error& error) {
    CheckJson(server::ErrorResponse(error).body);
    feeds.Truncate(0);
  }
  feeds.Finish();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static std::deque<server::ServedModel> models;
  if (models.empty()) {
    for (const fs::path& path : ModelFixtures()) models.emplace_back("model", 1, path, "cpu");
  }
  if (size == 0) return 0;
  std::string_view text = AsText(data + 1, size - 1);
  server::Request request;
  request.target = TakeLine(text);
  if (const std::string length = TakeLine(text); !length.empty())
    request.json_length = length == "=" ? std::to_string(text.rfind('}') + 1) : length;
  request.body = text;
  try {
    server::ParseRoute(request.target);
  } catch (const server::Refusal& refusal) {
    CheckJson(server::ErrorResponse(refusal).body);
  }
  Read(request, models[data[0] % models.size()]);
  return 0;
}

}  // namespace lodrt::fuzz
