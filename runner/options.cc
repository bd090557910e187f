#include "runner/options.h"

#include <charconv>

#include "api/command_line.h"
#include "framework/text.h"
#include "platform/error.h"
#include "platform/flags.h"

namespace lodrt {
namespace {

int64_t ParseBatchSize(const std::string& text) {
  int64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  LODRT_REQUIRE(error == std::errc() && end == text.data() + text.size() && size > 0,
                "--batch_size cannot be {}. It takes a whole number from 1.", Quote(text));
  return size;
}

bool ParseSwitch(const std::string& name, const std::string& text) {
  LODRT_REQUIRE(text == "true" || text == "1" || text == "false" || text == "0",
                "--{} cannot be {}. It takes true or false.", name, Quote(text));
  return text == "true" || text == "1";
}

}  // namespace

Options ParseOptions(std::span<const char* const> arguments) {
  auto [help, paths, values] = ParseCommandLine("lodrt-run", arguments,
                                                {{"input", true},
                                                 {"output", true},
                                                 {"batch_size", true},
                                                 {"device", true},
                                                 {"parameters", true},
                                                 {"convert", true},
                                                 {"copy_keys", true},
                                                 {"precision", true},
                                                 {"keep_float32", true},
                                                 {"describe", false},
                                                 {"keep_going", false}});
  Options options;
  options.help = help;
  if (help) return options;
  LODRT_REQUIRE(
      paths.size() == 1,
      "There is an argument {} after the model. To read samples from a file, use --input. A switch "
      "takes its value as in --keep_going=false.",
      Quote(paths[1]));

  options.model = paths.front();
  LODRT_REQUIRE(
      !values.contains("convert") || !(values.contains("input") || values.contains("output")),
      "--convert runs no samples, so it takes no --input or --output.");
  if (auto flag = values.extract("convert")) options.convert = flag.mapped();
  if (auto flag = values.extract("parameters")) options.parameters = flag.mapped();
  if (auto flag = values.extract("precision")) options.precision = flag.mapped();
  if (auto flag = values.extract("keep_float32"))
    options.keep_float32 = ParseList(flag.key(), flag.mapped());
  if (auto flag = values.extract("input")) options.input = flag.mapped();
  if (auto flag = values.extract("output")) options.output = flag.mapped();
  if (auto flag = values.extract("device")) options.device = flag.mapped();
  if (auto flag = values.extract("batch_size")) options.batch_size = ParseBatchSize(flag.mapped());
  if (auto flag = values.extract("copy_keys"))
    options.copy_keys = ParseList(flag.key(), flag.mapped());
  if (auto flag = values.extract("describe"))
    options.describe = ParseSwitch(flag.key(), flag.mapped());
  if (auto flag = values.extract("keep_going"))
    options.keep_going = ParseSwitch(flag.key(), flag.mapped());
  LODRT_REQUIRE(!options.describe || options.convert.empty(),
                "Give --describe or --convert, but not both.");
  SetFlagsFromEnvironment();
  SetFlags(values);
  return options;
}

std::string HelpText() {
  const Options defaults;
  std::string text =
      "Usage: lodrt-run MODEL [flags]\n\n"
      "Runs a saved model on JSON Lines: one sample a line, one result a line, in order.\n"
      "At a bad line, it writes all earlier results, names the line, and exits with 1.\n\n"
      "  echo '{\"words\": [\"a\", \"cat\"]}' | lodrt-run tagger.lodrt\n\n"
      "Flags, with their defaults:\n";
  text += HelpEntry("--input=" + defaults.input, "The file of samples, or - for standard input.");
  text +=
      HelpEntry("--output=" + defaults.output, "The file of results, or - for standard output.");
  text += HelpEntry(fmt::format("--batch_size={}", defaults.batch_size),
                    "The most samples to run together. It never waits for a batch to fill.");
  text += HelpEntry("--device=" + defaults.device, "The device to run on.");
  text += HelpEntry("--precision=NAME",
                    "float32, bf16 or int8, for the products. By default, the file's own.");
  text += HelpEntry("--keep_float32=A,B", "Weights or layers that are exempt from the precision.");
  text += HelpEntry("--convert=OUT",
                    "Writes the model as one lodrt file, in that precision, and runs nothing.");
  text += HelpEntry("--keep_going=false",
                    "Answers a bad line with {\"error\": ..., \"line\": ...}, and goes on.");
  text += HelpEntry("--copy_keys=KEY,...",
                    "Copies these keys, such as an id, from each line to its result.");
  text += HelpEntry("--describe=false", "Lists the inputs and outputs, with a sample line.");
  text += "\nMODEL may be a PaddlePaddle Fluid inference model, as its folder or program file:\n";
  text +=
      HelpEntry("--parameters=FILE", "Its combined parameter file, if that has an unusual name.");
  return text + HelpForCoreFlags();
}

}  // namespace lodrt
