// lodrt-run: runs a saved model on JSON Lines. docs/runner.md is its manual.

#include <csignal>
#include <cstdio>
#include <span>

#include "api/model.h"
#include "platform/error.h"
#include "runner/json_input.h"
#include "runner/json_output.h"
#include "runner/options.h"
#include "runner/streams.h"

namespace lodrt {
namespace {

std::string Answer(const Model& model, std::span<const Line> lines) {
  Feeds feeds(model.inputs(), Feeds::Unit::kSample, model.state_keys());
  for (const Line& line : lines) ReadSample(line.text, feeds);
  return FormatResults(model.outputs(), model.Run(feeds.Finish()), std::ssize(lines));
}

std::optional<std::string> TryAnswer(const Model& model, std::span<const Line> lines) {
  try {
    return Answer(model, lines);
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

// Samples do not affect each other, so the line to blame for a failed batch is the first that fails
// alone. There is none if the batch was merely too large for memory.
void RunBatch(const Model& model, std::span<const Line> lines, const OutputStream& output) {
  if (const auto text = TryAnswer(model, lines)) {
    output.Write(*text);
    return;
  }
  std::string singly;
  for (size_t i = 0; i < lines.size(); ++i) {
    try {
      singly += Answer(model, lines.subspan(i, 1));
    } catch (const std::exception& error) {
      // The earlier lines remain one batch, as a rank table would show.
      if (i > 0) output.Write(TryAnswer(model, lines.first(i)).value_or(singly));
      Fail(ErrorKind::kValue, "line {}: {}", lines[i].number, error.what());
    }
  }
  output.Write(singly);
}

void Serve(const Options& options) {
  const Model model(options.model, options.device, options.parameters);
  if (!options.convert.empty()) return model.Save(options.convert);
  // In a model that mixes samples, only a batch of one gives each a result of its own.
  const int64_t batch_size = model.batch_dependence().empty() ? options.batch_size : 1;
  LineReader input(options.input);
  const OutputStream output(options.output, input, model.files());
  while (std::optional<Line> line = input.Next(/*wait=*/true)) {
    std::vector<Line> batch;
    try {
      do {
        batch.push_back(std::move(*line));
      } while (std::ssize(batch) < batch_size && (line = input.Next(/*wait=*/false)));
    } catch (const Error&) {
      RunBatch(model, batch, output);
      throw;
    }
    RunBatch(model, batch, output);
  }
  output.Close();
}

}  // namespace
}  // namespace lodrt

int main(int argc, char** argv) {
  // A failed write is then an error to handle, and not the end of the process.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const lodrt::Options options = lodrt::ParseOptions({argv + 1, argv + argc});
    if (options.help) {
      std::fputs(lodrt::HelpText().c_str(), stdout);
    } else {
      lodrt::Serve(options);
    }
    return 0;
  } catch (const lodrt::OutputClosed&) {
    return 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "lodrt-run: %s\n", error.what());
    return 1;
  }
}
