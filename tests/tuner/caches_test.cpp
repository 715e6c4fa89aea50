#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "base/error.h"
#include "targets/cuda/jit/kernel_cache.h"
#include "tuner/cache_entries.h"

namespace tare {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

class InFolder : public ::testing::Test {
 protected:
  void SetUp() override { fs::create_directories(folder); }
  void TearDown() override { fs::remove_all(folder); }

  static void write(const fs::path& file, const std::string& text) { std::ofstream(file) << text; }
  static std::string read(const fs::path& file) {
    return (std::ostringstream() << std::ifstream(file).rdbuf()).str();
  }
  std::vector<fs::path> files() const { return {fs::directory_iterator(folder), {}}; }

  const fs::path folder = ::testing::TempDir() + "tare_caches_" + std::to_string(getpid());
};

using TimingCaches = InFolder;

TimingCache cache_of(const std::string& layer, const std::string& tactic) {
  TimingCache cache;
  cache.state().record(layer, {.tactic = tactic}, std::nullopt);
  return cache;
}

TEST_F(TimingCaches, ReadTheSameWithAByteOrderMarkAndCrlf) {
  const std::string text = cache_of("a", "x").json();
  std::string windows = "\xEF\xBB\xBF";
  for (const char letter : text) windows += letter == '\n' ? std::string("\r\n") : std::string(1, letter);
  EXPECT_EQ(TimingCache::parse(windows).json(), text);
  EXPECT_EQ(TimingCache::parse("").size(), 0);
  EXPECT_EQ(TimingCache::load(folder / "absent").size(), 0);
}

TEST_F(TimingCaches, KeepTheFirstChoiceAndUnknownFieldsAndPermissions) {
  const fs::path file = folder / "cache.json";
  write(file,
        R"({"format": "tare timing cache", "version": 1, "layers": {"b": {"tactic": "first", "watts": 7}}})");
  fs::permissions(file, fs::perms(0660));
  TimingCache cache = cache_of("b", "second");
  cache.merge(cache_of("a", "x"));
  cache.save(file);
  EXPECT_EQ(TimingCache::load(file).size(), 2);
  EXPECT_EQ(TimingCache::load(file).state().find("b")->tactic, "first");
  EXPECT_THAT(read(file), HasSubstr("\"watts\": 7"));
  EXPECT_EQ(fs::status(file).permissions(), fs::perms(0660));
}

TEST_F(TimingCaches, OfVersion1GetTodaysNames) {
  for (const auto& [layer, before, after, is_for_any_card] :
       {std::tuple{"sm_90 a", "hopper_gemm 64x32 stages=1 residents=1 solo",
                   "hopper_gemm 64x32 stages=1 occupancy=1", false},
        {"sm_90 a", "hopper_conv tf32 128x64 stages=4 residents=2 split=4",
         "hopper_conv tf32 128x64 stages=4 occupancy=2 cooperative split-k=4", false},
        {"sm_90 a", "hopper_gemm 64x128 stages=8 residents=1 turns paired",
         "hopper_gemm 64x128 stages=8 occupancy=1 ping-pong multicast", false},
        {"sm_90 a", "hopper_attention 64x128 stages=1 residents=3",
         "hopper_attention 64x128 stages=1 occupancy=3", false},
        {"sm_86 a", "ampere_attention 64x128 #2", "ampere_attention 64x128 #2", false},
        {"sm_120 a", "ampere_attention 64x128", "ampere_attention 64x128", true},
        {"sm_86 a", "map lanes=8 turned #2", "map vector=8 transposed #2", true}}) {
    write(folder / "old.json",
          fmt::format(
              R"({{"format": "tare timing cache", "version": 1, "layers": {{"{}": {{"tactic": "{}"}}}}}})",
              layer, before));
    fs::remove(folder / "new.json");
    TimingCache::load(folder / "old.json").save(folder / "new.json");
    for (const char* file : {"old.json", "new.json"}) {
      const auto entry = TimingCache::load(folder / file).state().find(layer).value();
      EXPECT_EQ(entry.tactic, after);
      EXPECT_EQ(entry.is_for_any_card, is_for_any_card) << before;
    }
  }
}

TEST_F(TimingCaches, NameOtherFilesAndNeverOverwriteThem) {
  const std::string good = cache_of("a", "x").json(), head = R"({"format": "tare timing cache", )";
  const std::tuple<std::string, ErrorCode, std::string> cases[] = {
      {std::string("\x01\0\0\0binary", 10), ErrorCode::TensorRtPlan, "TensorRT timing cache"},
      {good.substr(0, good.size() / 2), ErrorCode::DamagedFile, "damaged"},
      {good + std::string("\0more", 5), ErrorCode::DamagedFile, "damaged"},
      {head + R"("version": 99})", ErrorCode::NewerFormat, "version 99"},
      {head + R"("version": "1"})", ErrorCode::DamagedFile, "version"},
      {head + R"("version": 1, "layers": {"a": 3}})", ErrorCode::DamagedFile, "\"a\" has no \"tactic\""},
      {"{\"a\":" + std::string(100000, '['), ErrorCode::DamagedFile, "nested"},
      {R"({"name": "other"})", ErrorCode::DamagedFile, "not a timing cache"},
      {"notes", ErrorCode::DamagedFile, "not a timing cache"},
      {std::string("\xFF\xFE{\0", 4), ErrorCode::DamagedFile, "UTF-16"}};
  for (const auto& [text, code, words] : cases) {
    write(folder / "cache", text);
    try {
      cache_of("b", "y").save(folder / "cache");
      ADD_FAILURE() << words;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), code) << error.what();
      EXPECT_THAT(error.what(), ::testing::AllOf(HasSubstr(words), HasSubstr(folder.string())));
    }
    EXPECT_TRUE(read(folder / "cache") == text);
  }
  EXPECT_EQ(files().size(), 1);
}

TEST_F(TimingCaches, LoseNothingToConcurrentSaves) {
  {
    std::vector<std::jthread> writers(6);
    for (std::size_t i = 0; i < writers.size(); ++i) {
      writers[i] = std::jthread([&, i] {
        for (int k = 0; k < 5; ++k) cache_of(std::to_string(10 * i + k), "x").save(folder / "cache");
      });
    }
  }
  EXPECT_EQ(TimingCache::load(folder / "cache").size(), 30);
  EXPECT_EQ(files().size(), 1);
}

class KernelCache : public InFolder {
 protected:
  void SetUp() override {
    InFolder::SetUp();
    setenv("TARE_KERNEL_CACHE", folder.c_str(), 1);
  }
  void TearDown() override {
    setenv("TARE_KERNEL_CACHE", usual_.c_str(), 1);
    unsetenv("TARE_KERNEL_CACHE_MIB");
    InFolder::TearDown();
  }

  static bool is_hit(const std::vector<std::string>& inputs) {
    const std::vector code(300 << 10, static_cast<std::byte>(inputs.front().front()));
    bool has_compiled = false;
    const auto cubin = targets::cuda::through_kernel_cache(inputs, [&] {
      has_compiled = true;
      return targets::cuda::Cubin{.bytes = Bytes(code), .registers = 40, .spill_bytes = 8};
    });
    EXPECT_TRUE(std::ranges::equal(cubin.bytes.span(), code));
    EXPECT_EQ(std::pair(cubin.registers, cubin.spill_bytes), std::pair(40, 8));
    return !has_compiled;
  }

 private:
  std::string usual_ = std::getenv("TARE_KERNEL_CACHE");
};

TEST_F(KernelCache, IsKeyedOnEveryInput) {
  EXPECT_FALSE(is_hit({"a", "bc"}));
  EXPECT_TRUE(is_hit({"a", "bc"}));
  EXPECT_FALSE(is_hit({"ab", "c"}));
  const std::string source = "extern \"C\" __global__ void nothing() {}";
  for (const int architecture : {80, 90, 80}) targets::cuda::compile_kernel(source, {architecture});
  EXPECT_EQ(files().size(), 4);
}

TEST_F(KernelCache, MendsDamagedEntries) {
  is_hit({"a"});
  const fs::path entry = files().front();
  std::string flipped = read(entry);
  flipped[1000] ^= 1;
  is_hit({"b"});
  const std::string anothers = read(files().front() == entry ? files().back() : files().front());
  for (const std::string& damaged : {flipped, flipped.substr(0, 40), std::string(), anothers}) {
    write(entry, damaged);
    EXPECT_FALSE(is_hit({"a"}));
    EXPECT_TRUE(is_hit({"a"}));
  }
}

TEST_F(KernelCache, EvictsTheLeastRecentlyUsedAndOnlyItsOwn) {
  setenv("TARE_KERNEL_CACHE_MIB", "1", 1);
  write(folder / "notes.txt", std::string(2 << 20, 'x'));
  for (const char* input : {"a", "b", "c", "a", "d"}) {
    is_hit({input});
    for (const fs::path& file : files())
      last_write_time(file, last_write_time(file) - std::chrono::minutes(1));
  }
  EXPECT_EQ(files().size(), 4);
  EXPECT_TRUE(exists(folder / "notes.txt"));
  for (const char* input : {"a", "c", "d"}) EXPECT_TRUE(is_hit({input})) << input;
  EXPECT_FALSE(is_hit({"b"}));
}

TEST_F(KernelCache, MayBeOffOrUnwritable) {
  write(folder / "file", "");
  for (const fs::path& place : {fs::path("off"), folder / "file/kernels"}) {
    setenv("TARE_KERNEL_CACHE", place.c_str(), 1);
    EXPECT_FALSE(is_hit({"a"}));
    EXPECT_FALSE(is_hit({"a"}));
  }
}

}  // namespace
}  // namespace tare
