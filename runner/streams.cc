#include "runner/streams.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include "framework/text.h"
#include "platform/error.h"
#include "runner/options.h"

namespace lodrt {
namespace {

constexpr size_t kMaxLineMiB = 256;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string StreamName(const std::string& path, const char* standard) {
  return path == kStandardStream ? standard : fmt::format("\"{}\"", Printable(path));
}

[[noreturn]] void FailToRead(const std::string& name, int code) {
  Fail(ErrorKind::kFile, "Cannot read {}: {}.", name, std::generic_category().message(code));
}

// A parent process may hand us a descriptor that does not block, so waiting is explicit.
bool IsReady(int descriptor, int16_t event, bool wait) {
  pollfd request{descriptor, event, 0};
  return poll(&request, 1, wait ? -1 : 0) > 0;
}

bool IsSameFile(const struct stat& a, const struct stat& b) {
  return S_ISREG(a.st_mode) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

}  // namespace

LineReader::LineReader(const std::string& path)
    : name_(StreamName(path, "standard input")),
      descriptor_(path == kStandardStream ? STDIN_FILENO : open(path.c_str(), O_RDONLY)) {
  struct stat status = {};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) FailToRead(name_, errno);
  if (S_ISDIR(status.st_mode)) FailToRead(name_, EISDIR);
}

std::optional<Line> LineReader::Next(bool wait) {
  while (!at_end_ || start_ < buffer_.size()) {
    const size_t end = std::min(buffer_.find('\n', searched_), buffer_.size());
    if (!is_skipping_ && end - start_ > kMaxLineMiB << 20) {
      is_skipping_ = true;
      return Line{++lines_, "",
                  fmt::format("it is longer than the limit of {} MiB. Put one sample on each line.",
                              kMaxLineMiB)};
    }
    if (is_skipping_) start_ = end;
    if (end == buffer_.size() && !at_end_) {
      searched_ = end;
      if (!ReadMore(wait)) break;
      continue;
    }
    std::string_view text = std::string_view(buffer_).substr(start_, end - start_);
    start_ = searched_ = end + 1;
    if (std::exchange(is_skipping_, false)) continue;
    ++lines_;
    if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
    if (text.find_first_not_of(" \t\r") != text.npos) return Line{lines_, std::string(text)};
  }
  return std::nullopt;
}

// Returns false if there is nothing to read, and it may not wait.
bool LineReader::ReadMore(bool wait) {
  if (!IsReady(descriptor_, POLLIN, wait) && !wait) return false;
  std::array<char, 1 << 16> chunk;
  const ssize_t count = read(descriptor_, chunk.data(), chunk.size());
  if (count < 0 && errno != EINTR && errno != EAGAIN) FailToRead(name_, errno);
  at_end_ = count == 0;
  buffer_.erase(0, start_);
  searched_ -= start_;
  start_ = 0;
  if (count > 0) buffer_.append(chunk.data(), count);
  return true;
}

OutputStream::OutputStream(const std::string& path, const LineReader& input,
                           std::span<const std::string> model_files)
    : name_(StreamName(path, "standard output")),
      descriptor_(path == kStandardStream ? STDOUT_FILENO
                                          : open(path.c_str(), O_WRONLY | O_CREAT, 0666)) {
  struct stat ours = {};
  struct stat other = {};
  if (descriptor_ < 0 || fstat(descriptor_, &ours) != 0) FailToWrite();
  const bool is_input = fstat(input.descriptor(), &other) == 0 && IsSameFile(ours, other);
  const bool is_model = std::ranges::any_of(model_files, [&](const std::string& file) {
    return stat(file.c_str(), &other) == 0 && IsSameFile(ours, other);
  });
  LODRT_REQUIRE(!is_input && !is_model, "Cannot write {}: it is also the {}. Choose another file.",
                name_, is_input ? "input" : "model");
  if (path != kStandardStream && S_ISREG(ours.st_mode) && ftruncate(descriptor_, 0) != 0) {
    FailToWrite();
  }
}

void OutputStream::Write(std::string_view text) const {
  while (!text.empty()) {
    const ssize_t count = write(descriptor_, text.data(), text.size());
    if (count >= 0) {
      text.remove_prefix(count);
    } else if (errno == EAGAIN || errno == EINTR) {
      IsReady(descriptor_, POLLOUT, /*wait=*/true);
    } else {
      FailToWrite();
    }
  }
}

void OutputStream::Close() const {
  if (close(descriptor_) != 0) FailToWrite();
}

void OutputStream::FailToWrite() const {
  if (errno == EPIPE) throw OutputClosed();
  Fail(ErrorKind::kFile, "Cannot write {}: {}.", name_, std::generic_category().message(errno));
}

}  // namespace lodrt
