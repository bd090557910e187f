#include "framework/files/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>
#include <utility>

#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

namespace fs = std::filesystem;

void Check(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

// A new file, which is removed again unless it is renamed.
class TemporaryFile {
 public:
  explicit TemporaryFile(const fs::path& folder) {
    std::random_device random;
    path_ = folder / fmt::format(".lodrt-{:08x}{:08x}.tmp", random(), random());
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    Check(descriptor_ >= 0);
  }

  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;

  ~TemporaryFile() {
    if (descriptor_ >= 0) close(descriptor_);
    if (!path_.empty()) unlink(path_.c_str());
  }

  // Some file systems have no permissions, which is no reason to fail.
  void TryPermissions(fs::perms permissions) const {
    fchmod(descriptor_, static_cast<mode_t>(permissions));
  }

  void Write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
      Check(written >= 0 || errno == EINTR);
      if (written > 0) bytes.remove_prefix(written);
    }
  }

  void RenameTo(const fs::path& target) {
    Check(fsync(descriptor_) == 0);
    Check(close(std::exchange(descriptor_, -1)) == 0);
    fs::rename(path_, target);
    path_.clear();
  }

 private:
  fs::path path_;
  int descriptor_ = -1;
};

// Makes a rename outlast a power cut. The file is in place by now, so a failure is not an error.
void TrySyncFolder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

void ReplaceFile(const std::string& path, const std::vector<std::string_view>& parts) {
  const auto fail = [&](std::string_view cause) {
    Fail(ErrorKind::kFile, "Cannot write \"{}\": {}. Nothing was changed.", Printable(path), cause);
  };
  if (path.empty() || path.find('\0') != std::string::npos) fail("it is not a file name");
  try {
    const fs::path target = fs::weakly_canonical(fs::absolute(path));
    const fs::file_status old = fs::status(target);
    if (fs::is_directory(old)) fail("it is a directory");
    if (fs::exists(old) && !fs::is_regular_file(old)) fail("it is not a regular file");

    TemporaryFile file(target.parent_path());
    if (fs::exists(old)) file.TryPermissions(old.permissions());
    for (const std::string_view part : parts) file.Write(part);
    file.RenameTo(target);
    TrySyncFolder(target.parent_path());
  } catch (const std::system_error& error) {
    fail(error.code().message());
  }
}

}  // namespace lodrt
