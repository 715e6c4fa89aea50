#include "base/file_kind.h"

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <cstring>

namespace tare {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::size_t offset;
  std::string_view bytes;
  FileGuess guess;
};

constexpr std::string_view kZipName = "a zip archive, such as a PyTorch checkpoint",
                           kPickleName = "a PyTorch checkpoint or another Python pickle";
constexpr FileGuess kPlan{FileKind::TensorRtPlan, "a TensorRT plan"},
    kAnyPickle{FileKind::Pickle, kPickleName};

constexpr Signature kSignatures[] = {
    {0,
     "version https://git-lfs",
     {FileKind::LfsPointer, "a Git LFS pointer", "fetch the real file with `git lfs pull`", true}},
    {0, "\x1f\x8b", {FileKind::Gzip, "a gzip archive", "unpack it first"}},
    {0, "PK\x03\x04", {FileKind::Zip, kZipName, "", true}},
    {0, "PK\x05\x06", {FileKind::Zip, kZipName, "", true}},
    {0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", {FileKind::Pickle, kPickleName, "", true}},
    {0, "\x80\x02", kAnyPickle},
    {0, "\x80\x03", kAnyPickle},
    {0, "\x80\x04", kAnyPickle},
    {0, "\x80\x05", kAnyPickle},
    {0, "\x89HDF\r\n", {FileKind::Hdf5, "an HDF5 file, such as a Keras model", "", true}},
    {0, "\x89TARE", {FileKind::TareEngine, "a Tare engine", "", true}},
    {0, "\x93NUMPY", {FileKind::Npy, "a NumPy array", "", true}},
    {0, "\x89PNG\r\n", {FileKind::Image, "an image", "", true}},
    {0, "\xff\xd8\xff\xe0\x00\x10JFIF"sv, {FileKind::Image, "an image", "", true}},
    {0, "ptrt", kPlan},
    {0, "ftrt", kPlan},
    {4, "TFL3", {FileKind::TfLite, "a TensorFlow Lite model"}},
    {4, "ORTM", {FileKind::OrtModel, "a model in onnxruntime's own format"}},
    {5, "\0\0\0{\""sv, {FileKind::Safetensors, "a safetensors file, which holds only weights"}},
};

// Ultralytics puts a 32-bit length and that much JSON before a plan.
bool is_wrapped_plan(std::string_view file) {
  std::uint32_t json_bytes = 0;
  if (file.size() <= 4 || file[4] != '{') return false;
  std::memcpy(&json_bytes, file.data(), sizeof json_bytes);
  file.remove_prefix(std::min(4 + std::size_t{json_bytes}, file.size()));
  return file.starts_with("ptrt") || file.starts_with("ftrt");
}

// A ModelProto opens with field 1, its small IR version, and goes on with another of its fields.
bool is_onnx(std::string_view file) {
  constexpr std::string_view kNextTags = "\x12\x1a\x22\x28\x32\x3a\x42";
  return file.size() > 2 && file[0] == '\x08' && static_cast<unsigned char>(file[1]) < 64 &&
         kNextTags.find(file[2]) != std::string_view::npos;
}

}  // namespace

FileGuess guess_file_kind(std::span<const std::byte> file) {
  const std::string_view all(reinterpret_cast<const char*>(file.data()), file.size());
  for (const auto& [offset, bytes, guess] : kSignatures) {
    if (all.substr(std::min(offset, all.size())).starts_with(bytes)) return guess;
  }
  if (is_wrapped_plan(all)) return kPlan;
  if (is_onnx(all)) return {FileKind::Onnx, "an ONNX model"};

  std::string_view text = all.substr(all.starts_with("\xEF\xBB\xBF") ? 3 : 0, 256);
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  if (!text.starts_with('<')) return {};
  const auto opens_with = [&](std::string_view tag) {
    return std::ranges::equal(text.substr(0, tag.size()), tag, {},
                              [](unsigned char letter) { return std::tolower(letter); });
  };
  return {FileKind::Page, "an HTML page", "download the file itself, not the page that shows it",
          opens_with("<!doctype html") || opens_with("<html") || opens_with("<?xml")};
}

}  // namespace tare
