#include "api/json_lines.h"

#include <algorithm>
#include <span>
#include <vector>

#include "api/json_input.h"
#include "api/json_output.h"
#include "platform/error.h"

namespace lodrt {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

struct Sample {
  int64_t line;
  std::string_view text;
};

std::vector<Sample> SplitSamples(std::string_view text) {
  std::vector<Sample> samples;
  for (int64_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    if (line.find_first_not_of(" \t\r") != line.npos) samples.push_back({number, line});
  }
  return samples;
}

void ReadSamples(std::span<const Sample> samples, bool names_lines, Feeds& feeds) {
  for (const Sample& sample : samples) {
    try {
      ReadSample(sample.text, feeds);
    } catch (const Error& error) {
      if (!names_lines) throw;
      Fail(error.kind(), "line {}: {}", sample.line, error.what());
    }
  }
}

}  // namespace

void ReadJsonLines(std::string_view text, Feeds& feeds) {
  const std::vector<Sample> samples = SplitSamples(text);
  ReadSamples(samples, samples.size() > 1, feeds);
}

std::string RunJsonLines(const Model& model, std::string_view text) {
  const std::vector<Sample> samples = SplitSamples(text);
  // In a model that mixes samples, only a batch of one gives each a result of its own.
  const size_t batch_size = model.batch_dependence().empty() ? samples.size() : 1;
  std::string results;
  for (size_t i = 0; i < samples.size(); i += batch_size) {
    Feeds feeds(model.inputs(), Feeds::Unit::kSample, model.optional_keys());
    ReadSamples(std::span(samples).subspan(i, batch_size), samples.size() > 1, feeds);
    model.LogWarnings(feeds);
    results += FormatResults(model.outputs(), model.Run(feeds.Finish()), feeds.samples());
  }
  return results;
}

}  // namespace lodrt
