#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace lodrt {

// Both streams use descriptors, because stdio cannot say whether more input has arrived.

struct Line {
  int64_t number;  // From 1, counting blank lines too.
  std::string text;
  std::string error = {};  // Why it has no text, if it could not be read.
};

class LineReader {
 public:
  explicit LineReader(const std::string& path);

  // The next line that is not blank. Nothing at the end of the input or, unless `wait`, if the
  // whole of it has not arrived yet.
  std::optional<Line> Next(bool wait);

  int descriptor() const { return descriptor_; }

 private:
  bool ReadMore(bool wait);

  std::string name_;
  int descriptor_;
  std::string buffer_;
  size_t start_ = 0;     // Of the next line in `buffer_`.
  size_t searched_ = 0;  // There is no line end from `start_` up to here.
  int64_t lines_ = 0;
  bool is_skipping_ = false;  // Within a line that was refused as too long.
  bool at_end_ = false;
};

// Thrown when nobody reads the results any more, as after `| head`.
struct OutputClosed : std::exception {};

class OutputStream {
 public:
  // Empties the file, but refuses it if it is the input or the model.
  OutputStream(const std::string& path, const LineReader& input,
               std::span<const std::string> model_files);

  void Write(std::string_view text) const;

  // Some file systems report a failed write only here.
  void Close() const;

 private:
  [[noreturn]] void FailToWrite() const;

  std::string name_;
  int descriptor_;
};

}  // namespace lodrt
