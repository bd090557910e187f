#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace lodrt {

// As a path, it means standard input or output.
inline constexpr const char* kStandardStream = "-";

struct Options {
  std::string model;
  std::string parameters;
  std::string precision;  // Or empty, for the file's own.
  std::vector<std::string> keep_float32;
  std::string convert;
  std::string input = kStandardStream;
  std::string output = kStandardStream;
  std::string device = "cpu";
  std::vector<std::string> copy_keys;
  int64_t batch_size = 64;
  bool describe = false;
  bool keep_going = false;
  bool help = false;
};

// Also sets the core's flags, from the environment and then from `arguments`.
Options ParseOptions(std::span<const char* const> arguments);

std::string HelpText();

}  // namespace lodrt
