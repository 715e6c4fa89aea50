#include "base/file.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "tare/error.h"

namespace tare {
namespace {

namespace fs = std::filesystem;

class Files : public ::testing::Test {
 protected:
  Files() { fs::create_directories(folder); }
  ~Files() override {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  }

  void replace(std::string_view text) const {
    AtomicFile file(path);
    file.write(std::as_bytes(std::span(text)));
    file.commit();
  }

  const fs::path folder = fs::path(::testing::TempDir()) / ("tare-files-" + std::to_string(getpid()));
  const fs::path path = folder / "file";
};

TEST_F(Files, ReplacingOneKeepsItsMode) {
  const mode_t mask = umask(022);
  replace("new");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms{0644});
  for (const fs::perms mode : {fs::perms{0600}, fs::perms{0664}}) {
    fs::permissions(path, mode);
    replace("newer");
    EXPECT_EQ(fs::status(path).permissions(), mode);
    EXPECT_EQ(fs::file_size(path), 5);
  }
  umask(mask);
}

TEST_F(Files, AKilledWriterLeavesNothing) {
  replace("old");
  const int probe = open(folder.c_str(), O_TMPFILE | O_WRONLY, 0600);
  if (probe < 0) GTEST_SKIP() << "this file system has no files without names";
  close(probe);
  const pid_t child = fork();
  if (child == 0) {
    AtomicFile file(path);
    file.write(std::vector<std::byte>(100));
    raise(SIGKILL);
  }
  waitpid(child, nullptr, 0);
  EXPECT_THAT(std::vector<fs::path>(fs::directory_iterator(folder), {}), ::testing::ElementsAre(path));
  EXPECT_EQ(fs::file_size(path), 3);
}

TEST_F(Files, TruncatingOneIsAnErrorForItsReader) {
  replace(std::string(10000, 'x'));
  const InputFile file(path);
  file.require_unchanged();
  fs::resize_file(path, 10);
  std::vector<std::byte> room(100);
  const auto is_truncated =
      ::testing::Throws<Error>(::testing::Property(&Error::code, ErrorCode::TruncatedFile));
  EXPECT_THAT([&] { file.read(5000, room); }, is_truncated);
  EXPECT_THAT([&] { file.require_unchanged(); }, is_truncated);
}

TEST_F(Files, ASnapshotOutlastsItsFile) {
  for (const std::size_t size : {std::size_t{100}, (std::size_t{9} << 20) + 1}) {
    std::string text(size, '\0');
    text.front() = text[size / 2] = 'x';
    replace(text);
    const Bytes bytes = snapshot_file(path);
    bytes.release_pages();
    fs::resize_file(path, 0);
    EXPECT_TRUE(std::ranges::equal(bytes.span(), std::as_bytes(std::span(text))));
  }
}

}  // namespace
}  // namespace tare
