#pragma once

#include <string_view>

namespace lodrt {

// Loads an optional library that lies beside the core, for good, and returns one of its symbols.
// If it cannot, the error names the back end and ends with the sentence `mend`.
void* LoadBackEnd(std::string_view name, const char* file, const char* symbol,
                  std::string_view mend);

}  // namespace lodrt
