#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lodrt {

// Makes the file at `path` hold `parts`, one after another. It writes a temporary file beside it,
// syncs that and renames it, so a reader or a power cut meets the old file or the new one, whole.
// If it throws, nothing has changed. A symbolic link and the old file's permissions are kept.
void ReplaceFile(const std::string& path, const std::vector<std::string_view>& parts);

}  // namespace lodrt
