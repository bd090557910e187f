#include "framework/files/atomic_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <random>

#include "framework/files/descriptor.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

namespace fs = std::filesystem;

// The name of a temporary file has hex digits between these two: those of BootId(), and then 16
// random ones. Earlier releases wrote only the random ones.
constexpr std::string_view kPrefix = ".lodrt-";
constexpr std::string_view kSuffix = ".tmp";
constexpr size_t kBootDigits = 8;
constexpr size_t kRandomDigits = 16;

constexpr time_t kIdleSeconds = 3600;

void Check(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

// The same for all processes on one running kernel, those in containers too. Empty if unknown.
std::string BootId() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id.substr(0, kBootDigits);
}

// The digits of a temporary file's name. Empty for any other name.
std::string_view DigitsOf(std::string_view name) {
  if (!name.starts_with(kPrefix) || !name.substr(kPrefix.size()).ends_with(kSuffix)) return {};
  name = name.substr(kPrefix.size(), name.size() - kPrefix.size() - kSuffix.size());
  const bool fits = name.size() == kRandomDigits || name.size() == kBootDigits + kRandomDigits;
  return fits && name.find_first_not_of("0123456789abcdef") == name.npos ? name : "";
}

// A writer locks its file, and the kernel drops that lock however the writer ends. But a network
// file system may not show the locks of other machines, and earlier releases took none. So a file
// from elsewhere must also have lain idle for long.
void RemoveIfAbandoned(const fs::path& path, bool is_from_this_boot) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status = {};
  if (!file.is_open() || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  if (!is_from_this_boot && status.st_mtime > std::time(nullptr) - kIdleSeconds) return;
  if (flock(file.get(), LOCK_SH | LOCK_NB) == 0) unlink(path.c_str());
}

// What cannot be listed or removed stays, as it is no reason to give up a save.
void RemoveAbandonedFiles(const fs::path& folder) {
  const std::string boot = BootId();
  std::error_code code;
  for (fs::directory_iterator at(folder, code), end; !code && at != end; at.increment(code)) {
    const std::string name = at->path().filename();
    const std::string_view digits = DigitsOf(name);
    if (digits.empty()) continue;
    RemoveIfAbandoned(*at, digits.size() > kRandomDigits && digits.substr(0, kBootDigits) == boot);
  }
}

// A new, locked file, which is removed again unless it is renamed.
class TemporaryFile {
 public:
  explicit TemporaryFile(const fs::path& folder) {
    // Between the open and the lock, another save may take the file for abandoned.
    std::random_device random;
    do {
      path_ = folder /
              fmt::format("{}{}{:08x}{:08x}{}", kPrefix, BootId(), random(), random(), kSuffix);
      file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
      Check(file_.is_open());
      // On a file system without locks, nobody else gets one either, so nobody removes the file.
      while (flock(file_.get(), LOCK_EX) != 0 && errno == EINTR) continue;
    } while (!fs::exists(path_));
  }

  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;

  ~TemporaryFile() {
    if (!path_.empty()) unlink(path_.c_str());
  }

  // Some file systems have no permissions, which is no reason to fail.
  void TryPermissions(fs::perms permissions) const {
    fchmod(file_.get(), static_cast<mode_t>(permissions));
  }

  void Write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = write(file_.get(), bytes.data(), bytes.size());
      Check(written >= 0 || errno == EINTR);
      if (written > 0) bytes.remove_prefix(written);
    }
  }

  // It stays open, and so locked, until it has its new name. The sync reports a failed write.
  void RenameTo(const fs::path& target) {
    Check(fsync(file_.get()) == 0);
    fs::rename(path_, target);
    path_.clear();
  }

 private:
  fs::path path_;
  Descriptor file_;
};

// Makes a rename outlast a power cut. The file is in place by now, so a failure is not an error.
void TrySyncFolder(const fs::path& path) {
  const Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder.is_open()) fsync(folder.get());
}

}  // namespace

void ReplaceFile(const std::string& path, const ByteStream& content) {
  const auto fail = [&](std::string_view cause) {
    Fail(ErrorKind::kFile, "Cannot write \"{}\": {}. Nothing was changed.", Printable(path), cause);
  };
  if (path.empty() || path.find('\0') != std::string::npos) fail("it is not a file name");
  try {
    const fs::path target = fs::weakly_canonical(fs::absolute(path));
    const fs::file_status old = fs::status(target);
    if (fs::is_directory(old)) fail("it is a directory");
    if (fs::exists(old) && !fs::is_regular_file(old)) fail("it is not a regular file");

    RemoveAbandonedFiles(target.parent_path());  // First, as this save may need their room.
    TemporaryFile file(target.parent_path());
    if (fs::exists(old)) file.TryPermissions(old.permissions());
    content([&](std::string_view piece) { file.Write(piece); });
    file.RenameTo(target);
    TrySyncFolder(target.parent_path());
  } catch (const std::system_error& error) {
    fail(error.code().message());
  }
}

void ReplaceFile(const std::string& path, const std::vector<std::string_view>& parts) {
  ReplaceFile(path, [&](const PieceSink& sink) {
    for (const std::string_view part : parts) sink(part);
  });
}

}  // namespace lodrt
