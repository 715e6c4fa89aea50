#include "targets/cuda/jit/kernel_cache.h"

#define XXH_INLINE_ALL
#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <ctime>
#include <map>
#include <optional>

#include "base/file.h"
#include "base/record.h"
#include "targets/cuda/jit/kernel_headers.h"

namespace tare::targets::cuda {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".tare-kernel";
constexpr std::size_t kHashDigits = 32;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Empty if there is to be no cache.
fs::path cache_folder() {
  if (const auto chosen = variable("TARE_KERNEL_CACHE"); !chosen.empty())
    return chosen == "off" ? "" : chosen;
  if (const fs::path base = variable("XDG_CACHE_HOME"); base.is_absolute()) return base / "tare/kernels";
  if (const fs::path home = variable("HOME"); home.is_absolute()) return home / ".cache/tare/kernels";
  return {};
}

std::uint64_t most_bytes() {
  const std::string_view text = variable("TARE_KERNEL_CACHE_MIB");
  if (text.empty()) return std::uint64_t{256} << 20;
  std::uint32_t mebibytes = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), mebibytes);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail(ErrorCode::InvalidArgument, "TARE_KERNEL_CACHE_MIB is '{}'; give a whole number of MiB, such as 256",
         text);
  }
  return std::uint64_t{mebibytes} << 20;
}

std::string hash_of(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

// Adds each header that `text` includes, at any depth.
void add_headers(std::string_view text, std::map<std::string, std::string>& headers) {
  for (const KernelHeader& header : kernel_headers()) {
    if (text.find(fmt::format("#include \"{}\"", header.name)) != std::string_view::npos &&
        headers.try_emplace(header.name, header.text).second) {
      add_headers(header.text, headers);
    }
  }
}

std::string key_of(const std::vector<std::string>& inputs) {
  std::map<std::string, std::string> headers;
  for (const std::string& input : inputs) add_headers(input, headers);
  RecordWriter record;
  record(std::string_view(TARE_VERSION), Cubin{}, inputs);  // the second stands for the entries' layout
  for (const auto& [name, text] : headers) record(name, text);
  return hash_of(record.bytes);
}

// An entry is its checksum, and then a record of its key and its Cubin.
std::optional<Cubin> read_entry(const fs::path& file, const std::string& key) try {
  const Bytes entry = read_file(file);
  if (entry.size() < kHashDigits) return std::nullopt;
  const std::span<const std::byte> record = entry.span().subspan(kHashDigits);
  if (std::memcmp(entry.data(), hash_of(record).data(), kHashDigits) != 0) return std::nullopt;
  std::string own_key;
  Cubin cubin;
  RecordReader{record}(own_key, cubin);
  if (own_key != key) return std::nullopt;
  utimensat(AT_FDCWD, file.c_str(), nullptr, 0);  // its last use, for evict()
  return cubin;
} catch (const Error&) {
  return std::nullopt;
}

// The folder may hold the user's files too, so only those with Tare's names count.
void evict(const fs::path& folder, std::uint64_t limit) {
  constexpr std::time_t kDay = 86400;
  std::vector<std::tuple<std::pair<std::time_t, long>, fs::path, std::uint64_t>> entries;
  std::uint64_t total = 0;
  for (const fs::path& file : fs::directory_iterator(folder)) {
    const std::string name = file.filename().string();
    struct stat status {};
    if (lstat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    if (name.ends_with(kExtension)) {
      entries.emplace_back(std::pair(status.st_mtim.tv_sec, status.st_mtim.tv_nsec), file, status.st_size);
      total += status.st_size;
    } else if (name.starts_with(".tare-") && name.ends_with(".tmp") &&
               status.st_mtime < std::time(nullptr) - kDay) {
      std::remove(file.c_str());  // its writer was killed
    }
  }
  if (total <= limit) return;
  std::ranges::sort(entries);
  for (const auto& [last_use, file, bytes] : entries) {
    if (total <= limit) break;
    std::remove(file.c_str());
    total -= bytes;
  }
}

// Engines take machine code from here, so the folders that this makes are their owner's alone.
void make_folder(const fs::path& folder) {
  if (mkdir(folder.c_str(), 0700) == 0 || errno != ENOENT || folder.parent_path() == folder) return;
  make_folder(folder.parent_path());
  mkdir(folder.c_str(), 0700);
}

bool write_entry(const fs::path& file, const std::string& key, const Cubin& cubin, std::uint64_t limit) try {
  const std::vector<std::byte> record = to_record(key, cubin);
  const std::string checksum = hash_of(record);
  if (checksum.size() + record.size() > limit) return false;
  make_folder(file.parent_path());
  AtomicFile entry(file);
  entry.write(std::as_bytes(std::span(checksum)));
  entry.write(record);
  entry.commit();
  evict(file.parent_path(), limit);
  return true;
} catch (const std::exception&) {
  return false;
}

}  // namespace

Cubin through_kernel_cache(const std::vector<std::string>& inputs, const std::function<Cubin()>& compile) {
  const fs::path folder = cache_folder();
  if (folder.empty()) return compile();
  const std::uint64_t limit = most_bytes();
  const std::string key = key_of(inputs);
  const fs::path file = folder / (key + std::string(kExtension));
  if (auto cubin = read_entry(file, key)) return std::move(*cubin);
  Cubin cubin = compile();
  write_entry(file, key, cubin, limit);
  return cubin;
}

}  // namespace tare::targets::cuda
