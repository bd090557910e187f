#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "framework/runtime/tensor_stream.h"

namespace lodrt {

// Makes the file at `path` hold `content`. It writes a temporary file beside it, syncs that and
// renames it, so a reader or a power cut meets the old file or the new one, whole. If it throws,
// the file has not changed. A symbolic link and the old file's permissions are kept.
//
// First it removes from that folder the temporary files of writers that were killed.
void ReplaceFile(const std::string& path, const ByteStream& content);

// The same with `parts`, one after another.
void ReplaceFile(const std::string& path, const std::vector<std::string_view>& parts);

}  // namespace lodrt
