#pragma once

#include <span>

namespace lodrt::server {

// The whole of lodrt-serve. Returns its exit status.
int Serve(std::span<const char* const> arguments);

}  // namespace lodrt::server
