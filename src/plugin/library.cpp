#include "plugin/library.h"

#include <cstring>

#include "base/error.h"
#include "base/file.h"
#include "base/shared_library.h"

namespace tare::plugin {
namespace {

constexpr const char* kEntry = "tare_plugins";

bool contains(const Bytes& file, std::string_view text) {
  return memmem(file.data(), file.size(), text.data(), text.size()) != nullptr;
}

[[noreturn]] void refuse_library(const Bytes& file) {
  if (contains(file, "nvinfer")) {
    fail(ErrorCode::NotAPlugin,
         "this is a TensorRT plugin library, which only TensorRT can load; keep its kernels, and wrap them "
         "in tare/plugin.h as docs/plugins.md shows");
  }
  fail(ErrorCode::NotAPlugin,
       "this library is no Tare plugin: it does not export {}(), which tare/plugin.h declares", kEntry);
}

// The file is read first: loading a foreign library would run its code, or fail for a misleading reason.
std::vector<const TarePlugin*> list_plugins(const std::filesystem::path& path, const Bytes& file) {
  constexpr std::string_view kElf = "\177ELF";
  if (file.size() < kElf.size() || std::memcmp(file.data(), kElf.data(), kElf.size()) != 0)
    fail(ErrorCode::NotAPlugin, "this is not a shared library; compile the plugin with -shared -fPIC");
  if (!contains(file, kEntry)) refuse_library(file);

  std::string why_not;
  // Given a bare name, the loader would search its own folders.
  const auto library = SharedLibrary::open(std::filesystem::absolute(path).string(), why_not);
  if (!library) fail(ErrorCode::MissingLibrary, "cannot load the plugin library: {}", why_not);
  const auto entry = reinterpret_cast<decltype(&tare_plugins)>(library->find(kEntry));
  if (entry == nullptr) refuse_library(file);

  std::vector<const TarePlugin*> plugins;
  for (const TarePlugin* const* next = entry(); next != nullptr && *next != nullptr; ++next)
    plugins.push_back(*next);
  if (plugins.empty()) fail(ErrorCode::NotAPlugin, "its {}() lists no plugin", kEntry);
  return plugins;
}

}  // namespace

std::vector<const TarePlugin*> open_library(const std::filesystem::path& path) {
  const Bytes file = snapshot_file(path);
  return with_context(path.string(), [&] { return list_plugins(path, file); });
}

}  // namespace tare::plugin
