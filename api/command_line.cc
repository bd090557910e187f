#include "api/command_line.h"

#include <algorithm>

#include "framework/text.h"
#include "platform/error.h"
#include "platform/flags.h"

namespace lodrt {
namespace {

std::string FlagName(std::string_view argument) {
  argument.remove_prefix(argument.starts_with("--") ? 2 : 1);
  if (argument.starts_with("FLAGS_")) argument.remove_prefix(std::string_view("FLAGS_").size());
  std::string name(argument.substr(0, argument.find('=')));
  std::ranges::replace(name, '-', '_');
  return name == "GLOG_v" ? "v" : name;
}

}  // namespace

CommandLine ParseCommandLine(std::string_view program, std::span<const char* const> arguments,
                             std::map<std::string, bool> known) {
  for (const FlagInfo& flag : ListFlags()) {
    known[flag.name] = !std::holds_alternative<bool>(flag.value);
  }
  const std::string see_help = fmt::format("Run {} --help for the usage.", program);
  CommandLine line;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string_view argument = arguments[i];
    if (!argument.starts_with('-')) {
      line.models.emplace_back(argument);
      continue;
    }
    const std::string name = FlagName(argument);
    line.help = name == "help" || name == "h";
    if (line.help) return line;
    const auto flag = known.find(name);
    if (flag == known.end()) {
      // As in gflags, --noname turns a switch off.
      const auto negated = name.starts_with("no") ? known.find(name.substr(2)) : known.end();
      LODRT_REQUIRE(
          negated != known.end() && !negated->second && argument.find('=') == argument.npos,
          "There is no flag {}. {}", Quote(argument), see_help);
      line.values[negated->first] = "false";
      continue;
    }
    std::string& value = line.values[name];
    if (const size_t equals = argument.find('='); equals != argument.npos) {
      value = argument.substr(equals + 1);
    } else if (!flag->second) {
      value = "true";
    } else if (i + 1 < arguments.size()) {
      value = arguments[++i];
    }
    LODRT_REQUIRE(!value.empty(), "--{} needs a value. {}", name, see_help);
  }
  LODRT_REQUIRE(!line.models.empty(), "No model file is given. {}", see_help);
  return line;
}

std::vector<std::string> ParseList(std::string_view flag, std::string_view text) {
  std::vector<std::string> names;
  for (size_t start = 0; !text.empty() && start <= text.size(); start += names.back().size() + 1) {
    const std::string_view name = text.substr(start, text.find(',', start) - start);
    LODRT_REQUIRE(!name.empty() && std::ranges::find(names, name) == names.end(),
                  "--{} cannot be {}. It takes different names with commas between them.", flag,
                  Quote(text));
    names.emplace_back(name);
  }
  return names;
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

std::string HelpForCoreFlags() {
  std::string text = "\nThese can also be set in the environment, as in FLAGS_num_threads=1:\n";
  for (const FlagInfo& flag : ListFlags()) {
    const auto usage = [&](const auto& value) { return fmt::format("--{}={}", flag.name, value); };
    text += HelpEntry(std::visit(usage, flag.value), flag.help);
  }
  return text;
}

}  // namespace lodrt
