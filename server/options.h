#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "framework/ir/narrow_weights.h"

namespace lodrt::server {

using Seconds = std::chrono::duration<double>;

// The flags, whose meanings are with their definitions.
struct Options {
  bool help = false;
  std::vector<std::string> models;
  std::string device;
  PrecisionRequest precision;
  std::string host;
  int port = 0;
  int64_t batch_size = 0;
  int64_t max_body_mb = 0;
  int64_t max_buffered_mb = 0;
  int64_t max_connections = 0;
  int64_t max_queue = 0;
  int64_t max_streams = 0;
  Seconds request_seconds{};
  Seconds stream_idle_seconds{};
  Seconds connection_idle_seconds{};
};

// Also sets the core's flags, from the environment and then from `arguments`.
Options ParseOptions(std::span<const char* const> arguments);

std::string HelpText();

}  // namespace lodrt::server
