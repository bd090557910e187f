#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/ir/program.h"

namespace lodrt {

// The newest version. A program is written with the oldest that can express it, and needs 2 only if
// a tensor array has symbols, or is carried by a `while` in which each sample stops by itself.
inline constexpr uint32_t kProgramVersion = 2;

// The feed key that marks a sample's last chunk, in a model that was saved as a stream.
inline constexpr std::string_view kStreamEndKey = "stream_end";

// Entry t of such a model's output comes, at the latest, with the inputs' entry t * stride + delay.
struct StreamTiming {
  double stride = 1;
  int64_t delay = 0;
};

struct NamedOutput {
  std::string name;
  Var var = kNoVar;
  bool is_state = false;  // Whether it is the next value of the input with the feed key `name`.
  std::optional<StreamTiming> timing = std::nullopt;
};

using NamedOutputs = std::vector<NamedOutput>;

// Throws unless the names are distinct, the variables belong to the root block, and each state
// fits its input.
void CheckOutputs(const Program& program, const NamedOutputs& outputs);

struct ParsedProgram {
  Program program;
  NamedOutputs outputs;
};

// The bytes of a proto/program.proto message. Variables are numbered afresh in the order that they
// are defined, so serializing what ParseProgram returns gives the same bytes again.
std::string SerializeProgram(const Program& program, const NamedOutputs& outputs = {});

// Builds the program again, operator by operator, so it meets every check that the original met
// and no variable's type is taken on trust. Variables keep their names but not their numbers.
// Throws a value error for any bytes that are not a valid program of a known version.
ParsedProgram ParseProgram(std::string_view bytes);

}  // namespace lodrt
