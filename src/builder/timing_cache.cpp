#include "tare/timing_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/file.h"
#include "tuner/cache_json.h"

namespace tare {
namespace {

// Keeps other writers out. It creates the file, empty, and so needs no second one beside it.
class FileLock {
 public:
  explicit FileLock(const std::filesystem::path& file) {
    // The last holder may have renamed a new file over the one that this waited for.
    while (!try_lock(file)) close(descriptor_);
  }
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock() {
    flock(descriptor_, LOCK_UN);  // a process forked meanwhile shares the descriptor
    close(descriptor_);
  }

 private:
  bool try_lock(const std::filesystem::path& file) {
    descriptor_ = open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor_ < 0 || flock(descriptor_, LOCK_EX) != 0) {
      const int error = errno;
      if (error == EINTR) return false;
      if (descriptor_ >= 0) close(descriptor_);
      fail(ErrorCode::Io, "cannot {} {}: {}", descriptor_ < 0 ? "write" : "lock", file.string(),
           std::generic_category().message(error));
    }
    struct stat held {
    }, named{};
    return fstat(descriptor_, &held) == 0 && stat(file.c_str(), &named) == 0 && held.st_ino == named.st_ino;
  }

  int descriptor_ = -1;
};

}  // namespace

TimingCache::TimingCache() : state_(std::make_shared<State>()) {}

TimingCache TimingCache::parse(std::string_view json) {
  return at_api_boundary([&] {
    TimingCache cache;
    cache.state().add(tuner::parse_entries(json));
    return cache;
  });
}

TimingCache TimingCache::load(const std::filesystem::path& file) {
  return at_api_boundary([&] {
    Bytes text;
    try {
      text = read_file(file);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::FileNotFound) throw;
    }
    return with_context(file.string(), [&] {
      return parse({reinterpret_cast<const char*>(text.data()), text.size()});
    });
  });
}

void TimingCache::save(const std::filesystem::path& file) const {
  at_api_boundary([&] {
    const State::Entries entries = state().entries();
    // A file that has them all need not be writable.
    if (const TimingCache saved = load(file); saved.size() > 0 && !saved.state().add(entries)) return;
    AtomicFile replacement(file);
    const FileLock lock(file);
    const TimingCache merged = load(file);
    merged.state().add(entries);
    const std::string text = merged.json();
    std::error_code ignored;
    const std::filesystem::perms permissions = std::filesystem::status(file, ignored).permissions();
    replacement.write(std::as_bytes(std::span(text)));
    replacement.commit();
    std::filesystem::permissions(file, permissions, ignored);
  });
}

std::string TimingCache::json() const {
  return at_api_boundary([&] { return tuner::to_json(state().entries()); });
}

void TimingCache::merge(const TimingCache& other) {
  at_api_boundary([&] { state().add(other.state().entries()); });
}

std::size_t TimingCache::size() const { return state().entries().size(); }

}  // namespace tare
