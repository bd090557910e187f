#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lodrt {

// The arguments of lodrt-run or lodrt-serve.
struct CommandLine {
  bool help = false;
  std::vector<std::string> models;            // At least one, unless `help`.
  std::map<std::string, std::string> values;  // By the flag's name. A bare switch is "true".
};

// `known` has the program's own flags, each with whether it needs a value. The core's are known
// too. It sets none of them. gflags' own parser would exit on a mistake, and would offer the flags
// of every library in the process.
CommandLine ParseCommandLine(std::string_view program, std::span<const char* const> arguments,
                             std::map<std::string, bool> known);

// The value of a flag such as --copy_keys=a,b. Throws if a name is empty, or comes twice.
std::vector<std::string> ParseList(std::string_view flag, std::string_view text);

// Parts of the text of --help.
std::string HelpEntry(const std::string& usage, std::string_view help);
std::string HelpForCoreFlags();

}  // namespace lodrt
