// An input is a byte that chooses one of the committed models, a line with the target, a line with
// the header Inference-Header-Content-Length, and then the body. A header of "=" stands for the
// length up to the body's last '}', so that a change to the JSON does not spoil it.
//
// After a first byte of 128 or more, the rest is what a connection receives, as it is.

#include <cstdlib>
#include <deque>
#include <tuple>
#include <vector>

#include "api/json_outline.h"
#include "platform/error.h"
#include "server/http/wire_format.h"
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

// The whole requests in `bytes`, if those come in pieces of this size, up to the first refusal.
std::vector<server::Request> Receive(std::string_view bytes, size_t piece) {
  std::vector<server::Request> requests;
  server::Request request;
  server::HttpParser parser(/*max_body_mb=*/1);
  parser.Begin(request);
  try {
    for (size_t taken = 0, arrived = 0; arrived < bytes.size();) {
      arrived = std::min(arrived + piece, bytes.size());
      std::string_view input = bytes.substr(taken, arrived - taken);
      for (; parser.Parse(input); parser.Begin(request)) requests.push_back(request);
      taken = arrived - input.size();
    }
  } catch (const server::Refusal& refusal) {
    CheckJson(server::ErrorResponse(refusal).body);
  }
  return requests;
}

// How the bytes are cut may decide how soon a fault is seen, but never what a request holds.
std::vector<server::Request> ReceiveTwice(std::string_view bytes, size_t piece) {
  std::vector<server::Request> whole = Receive(bytes, bytes.size());
  const std::vector<server::Request> cut = Receive(bytes, piece);
  const auto parts = [](const server::Request& r) {
    return std::tie(r.method, r.target, r.json_length, r.body);
  };
  for (size_t i = 0; i < std::min(whole.size(), cut.size()); ++i) {
    if (parts(whole[i]) != parts(cut[i])) std::abort();
  }
  return whole;
}

server::Request FromLines(std::string_view text) {
  server::Request request;
  request.target = TakeLine(text);
  if (const std::string length = TakeLine(text); !length.empty())
    request.json_length = length == "=" ? std::to_string(text.rfind('}') + 1) : length;
  request.body = text;
  return request;
}

// An answer, as far as it needs no run of the model. That has targets of its own.
void Read(const server::Request& request, const server::ServedModel& served) {
  try {
    server::ParseRoute(request.target);
  } catch (const server::Refusal& refusal) {
    CheckJson(server::ErrorResponse(refusal).body);
  }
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
  const std::string_view text = AsText(data + 1, size - 1);
  const std::vector<server::Request> requests =
      data[0] < 128 ? std::vector{FromLines(text)} : ReceiveTwice(text, data[0] - 127);
  for (const server::Request& request : requests) Read(request, models[data[0] % models.size()]);
  return 0;
}

}  // namespace lodrt::fuzz
