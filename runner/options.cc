#include "runner/options.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <sstream>

#include "framework/text.h"
#include "platform/error.h"
#include "platform/flags.h"

namespace lodrt {
namespace {

constexpr const char* kSeeHelp = "Run lodrt-run --help for the usage.";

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

std::vector<std::string> ParseList(const std::string& text) {
  std::vector<std::string> items;
  std::istringstream stream(text);
  for (std::string item; std::getline(stream, item, ',');) items.push_back(item);
  return items;
}

// The runner's flags and the core's, each with whether it needs a value.
std::map<std::string, bool> KnownFlags() {
  std::map<std::string, bool> flags = {
      {"input", true},      {"output", true},      {"batch_size", true}, {"device", true},
      {"parameters", true}, {"convert", true},     {"describe", false},  {"keep_going", false},
      {"precision", true},  {"keep_float32", true}};
  for (const FlagInfo& flag : ListFlags()) {
    flags[flag.name] = !std::holds_alternative<bool>(flag.value);
  }
  return flags;
}

std::string FlagName(std::string_view argument) {
  argument.remove_prefix(argument.starts_with("--") ? 2 : 1);
  if (argument.starts_with("FLAGS_")) argument.remove_prefix(std::string_view("FLAGS_").size());
  std::string name(argument.substr(0, argument.find('=')));
  std::ranges::replace(name, '-', '_');
  return name == "GLOG_v" ? "v" : name;
}

std::string HelpEntry(const std::string& usage, std::string_view help) {
  constexpr size_t kHelpWidth = 74;
  std::string text = fmt::format("  {}\n", usage);
  while (!help.empty()) {
    const size_t end = help.size() <= kHelpWidth ? help.npos : help.rfind(' ', kHelpWidth);
    text += fmt::format("      {}\n", help.substr(0, end));
    help.remove_prefix(end == help.npos ? help.size() : end + 1);
  }
  return text;
}

}  // namespace

Options ParseOptions(std::span<const char* const> arguments) {
  const std::map<std::string, bool> known = KnownFlags();
  std::map<std::string, std::string> values;
  std::vector<std::string> paths;
  Options options;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string_view argument = arguments[i];
    if (!argument.starts_with('-')) {
      paths.emplace_back(argument);
      continue;
    }
    const std::string name = FlagName(argument);
    options.help = name == "help" || name == "h";
    if (options.help) return options;
    const auto flag = known.find(name);
    if (flag == known.end()) {
      // As in gflags, --noname turns a switch off.
      const auto negated = name.starts_with("no") ? known.find(name.substr(2)) : known.end();
      LODRT_REQUIRE(
          negated != known.end() && !negated->second && argument.find('=') == argument.npos,
          "There is no flag {}. {}", Quote(argument), kSeeHelp);
      values[negated->first] = "false";
      continue;
    }
    std::string& value = values[name];
    if (const size_t equals = argument.find('='); equals != argument.npos) {
      value = argument.substr(equals + 1);
    } else if (!flag->second) {
      value = "true";
    } else if (i + 1 < arguments.size()) {
      value = arguments[++i];
    }
    LODRT_REQUIRE(!value.empty(), "--{} needs a value. {}", name, kSeeHelp);
  }
  LODRT_REQUIRE(!paths.empty(), "No model file is given. {}", kSeeHelp);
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
  if (auto flag = values.extract("keep_float32")) options.keep_float32 = ParseList(flag.mapped());
  if (auto flag = values.extract("input")) options.input = flag.mapped();
  if (auto flag = values.extract("output")) options.output = flag.mapped();
  if (auto flag = values.extract("device")) options.device = flag.mapped();
  if (auto flag = values.extract("batch_size")) options.batch_size = ParseBatchSize(flag.mapped());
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
  text += HelpEntry("--describe=false", "Lists the inputs and outputs, with a sample line.");
  text += "\nMODEL may be a PaddlePaddle Fluid inference model, as its folder or program file:\n";
  text +=
      HelpEntry("--parameters=FILE", "Its combined parameter file, if that has an unusual name.");
  text += "\nThese can also be set in the environment, as in FLAGS_num_threads=1:\n";
  for (const FlagInfo& flag : ListFlags()) {
    const auto usage = [&](const auto& value) { return fmt::format("--{}={}", flag.name, value); };
    text += HelpEntry(std::visit(usage, flag.value), flag.help);
  }
  return text;
}

}  // namespace lodrt
