#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <span>

#include "base/bytes.h"

// No file of the user's is mapped: `cp` truncates its target, and touching a mapping would then kill the
// process.
namespace tare {

// A regular file, open for reading.
class InputFile {
 public:
  // Errors name the path. Those of the other calls do not.
  explicit InputFile(const std::filesystem::path& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  // As it was when it was opened.
  std::uint64_t size() const { return opened_.st_size; }
  // Fills `to`. Throws TruncatedFile if the file has shrunk.
  void read(std::uint64_t offset, std::span<std::byte> to) const;
  // Throws TruncatedFile if it has been written to since it was opened.
  void require_unchanged() const;

 private:
  int descriptor_;
  struct stat opened_ {};
};

// The contents of a file, in memory. Errors name the path.
Bytes read_file(const std::filesystem::path& path);
// The same for what may be large. Where there is room, the bytes are a mapped copy that has no name, so
// Bytes::release_pages() can drop them from memory.
Bytes snapshot_file(const std::filesystem::path& path);

// Replaces `path` on commit(), and keeps its permissions. Without a commit, `path` is left as it was, and
// nothing else is left, even if the process is killed.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;  // empty while the new file has no name
  int descriptor_ = -1;
};

}  // namespace tare
