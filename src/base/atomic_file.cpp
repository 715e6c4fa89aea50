#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <system_error>

#include "base/error.h"
#include "base/file.h"

namespace tare {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_write(const std::filesystem::path& path, int error) {
  if (error == ENOSPC || error == EDQUOT) {
    fail(ErrorCode::DiskFull, "cannot write {}: the disk is full; free some space or write elsewhere",
         path.string());
  }
  if (error == ENOENT) {
    fail(ErrorCode::FileNotFound, "cannot write {}: its folder does not exist; create it first",
         path.string());
  }
  fail(ErrorCode::Io, "cannot write {}: {}", path.string(), std::generic_category().message(error));
}

// Calls `create` with names beside `path` until one is new. It returns as a system call does.
template <class Create>
fs::path create_beside(const fs::path& path, const Create& create) {
  static std::atomic<unsigned> counter{0};
  for (;;) {
    fs::path name = path.parent_path() / fmt::format(".tare-{}-{}.tmp", getpid(), counter++);
    if (create(name.c_str()) >= 0) return name;
    if (errno != EEXIST) fail_to_write(path, errno);
  }
}

// A writer that lives never pauses for this long.
void remove_abandoned_files(const fs::path& folder) {
  constexpr std::chrono::minutes kLongestPause{10};
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(".tare-") && name.ends_with(".tmp") &&
        entry.last_write_time(ignored) < fs::file_time_type::clock::now() - kLongestPause)
      fs::remove(entry, ignored);
  }
}

// Nobody gains access. Where the group cannot be kept, the new one gets none.
void copy_permissions(const fs::path& from, int descriptor) {
  constexpr const char* kAccessList = "system.posix_acl_access";
  struct stat old {};
  if (stat(from.c_str(), &old) != 0) return;
  const bool keeps_group =
      fchown(descriptor, old.st_uid, old.st_gid) == 0 || fchown(descriptor, -1, old.st_gid) == 0;
  std::vector<char> list(std::size_t{64} << 10);
  if (const ssize_t size = getxattr(from.c_str(), kAccessList, list.data(), list.size()); size > 0)
    fsetxattr(descriptor, kAccessList, list.data(), size, 0);
  else
    fremovexattr(descriptor, kAccessList);
  fchmod(descriptor, old.st_mode & (keeps_group ? 0777 : 0707));
}

}  // namespace

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
  std::error_code ignored;
  const bool exists = fs::exists(path_, ignored);
  // A rename would replace a device or a link itself.
  if (exists && !fs::is_regular_file(path_, ignored))
    fail(ErrorCode::Io, "cannot write {}: it is not a regular file; give the path of a file", path_.string());
  if (exists && fs::is_symlink(path_, ignored)) path_ = fs::canonical(path_);
  const fs::path folder = path_.parent_path() / ".";
  const mode_t mode = exists ? 0600 : 0666;
  descriptor_ = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  if (descriptor_ >= 0) return;
  // NFS has no files without names, so there a killed process's file is left for a later one to remove.
  remove_abandoned_files(folder);
  temporary_ = create_beside(path_, [&](const char* name) {
    return descriptor_ = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  });
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes = bytes.subspan(written);
    } else if (errno != EINTR) {
      fail_to_write(path_, errno);
    }
  }
}

void AtomicFile::commit() {
  copy_permissions(path_, descriptor_);
  if (fsync(descriptor_) != 0) fail_to_write(path_, errno);
  if (temporary_.empty()) {
    const std::string own = fmt::format("/proc/self/fd/{}", descriptor_);
    temporary_ = create_beside(path_, [&](const char* name) {
      return linkat(AT_FDCWD, own.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW);
    });
  }
  if (close(std::exchange(descriptor_, -1)) != 0 || rename(temporary_.c_str(), path_.c_str()) != 0)
    fail_to_write(path_, errno);
  temporary_.clear();
}

}  // namespace tare
