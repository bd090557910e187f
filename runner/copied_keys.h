#pragma once

#include <span>
#include <string>

#include "api/lodrt.hpp"
#include "runner/options.h"
#include "runner/streams.h"

namespace lodrt {

// --copy_keys. A value is copied as it is written, so an id of any length keeps all its digits.

// Throws if a result would have one of the keys twice.
void CheckCopiedKeys(const Options& options, const Model& model);

// `results` has a line for each of `lines`. Each then starts with those keys that its line has.
std::string WithCopiedKeys(std::span<const std::string> keys, std::span<const Line> lines,
                           std::string results);

// Those members, each with a comma after it. Empty if the line is not JSON.
std::string TryCopyKeys(std::span<const std::string> keys, const Line& line);

}  // namespace lodrt
