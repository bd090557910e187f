// lodrt-run: runs a saved model on JSON Lines. docs/runner.md is its manual.

#include <csignal>
#include <cstdio>
#include <span>

#include "api/json_string.h"
#include "api/lodrt.hpp"
#include "platform/error.h"
#include "runner/copied_keys.h"
#include "runner/describe.h"
#include "runner/options.h"
#include "runner/streams.h"

namespace lodrt {
namespace {

// A batch takes no more lines once it has this much, so that long lines do not add up.
constexpr size_t kBatchBytes = size_t{64} << 20;

std::string Answer(const Model& model, const Options& options, std::span<const Line> lines) {
  size_t size = 0;
  for (const Line& line : lines) size += line.text.size() + 1;
  std::string text;
  text.reserve(size);
  for (const Line& line : lines) {
    if (!line.error.empty()) throw std::length_error(line.error);
    text.append(line.text).push_back('\n');
  }
  return WithCopiedKeys(options.copy_keys, lines, model.RunJson(text));
}

std::optional<std::string> TryAnswer(const Model& model, const Options& options,
                                     std::span<const Line> lines) {
  try {
    return Answer(model, options, lines);
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

// Samples do not affect each other, so the lines to blame for a failed batch are those that fail
// alone. There is none if the batch was merely too large for memory. Returns how many there were.
int64_t RunBatch(const Model& model, const Options& options, std::span<const Line> lines,
                 const OutputStream& output) {
  if (const auto text = TryAnswer(model, options, lines)) {
    output.Write(*text);
    return 0;
  }
  int64_t failures = 0;
  size_t first = 0;  // Of the lines that `singly` answers.
  std::string singly;
  // The good lines in a row remain one batch, as a rank table would show.
  const auto write_up_to = [&](size_t end) {
    output.Write(TryAnswer(model, options, lines.subspan(first, end - first)).value_or(singly));
    singly.clear();
    first = end + 1;
  };
  for (size_t i = 0; i < lines.size(); ++i) {
    try {
      singly += Answer(model, options, lines.subspan(i, 1));
    } catch (const std::exception& error) {
      write_up_to(i);
      LODRT_REQUIRE(options.keep_going, "line {}: {}", lines[i].number, error.what());
      output.Write(fmt::format("{{{}\"error\":{},\"line\":{}}}\n",
                               TryCopyKeys(options.copy_keys, lines[i]), JsonString(error.what()),
                               lines[i].number));
      ++failures;
    }
  }
  failures == 0 ? output.Write(singly) : write_up_to(lines.size());
  return failures;
}

void Serve(const Options& options) {
  const Model model(options.model, options.device, options.parameters, options.precision,
                    options.keep_float32);
  if (!options.convert.empty()) return model.Save(options.convert);
  CheckCopiedKeys(options, model);
  LineReader input(options.input);
  const OutputStream output(options.output, input, model.files());
  if (options.describe) {
    output.Write(DescribeModel(model));
    return output.Close();
  }
  int64_t failures = 0;
  while (std::optional<Line> line = input.Next(/*wait=*/true)) {
    std::vector<Line> batch;
    size_t bytes = 0;
    try {
      do {
        bytes += batch.emplace_back(std::move(*line)).text.size();
      } while (std::ssize(batch) < options.batch_size && bytes < kBatchBytes &&
               batch.back().error.empty() && (line = input.Next(/*wait=*/false)));
    } catch (const Error&) {
      RunBatch(model, options, batch, output);
      throw;
    }
    failures += RunBatch(model, options, batch, output);
  }
  output.Close();
  LODRT_REQUIRE(failures == 0, "{} of the lines failed. Each has an error record in the output.",
                failures);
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
