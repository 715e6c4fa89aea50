// Tells what a file is, so that a reader can name one that it was given by mistake.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace tare {

enum class FileKind {
  Unknown,
  LfsPointer,
  Page,
  Gzip,
  Zip,
  Pickle,
  Safetensors,
  Hdf5,
  TfLite,
  Onnx,
  OrtModel,
  TensorRtPlan,
  TareEngine,
  Npy,
  Image
};

struct FileGuess {
  FileKind kind = FileKind::Unknown;
  std::string_view name;    // as "a Git LFS pointer"
  std::string_view remedy;  // if it is the same whatever was wanted
  bool is_sure = false;     // raw data would not start so by chance
};

// From its first bytes. A TensorRT plan may need its first 64 KiB.
FileGuess guess_file_kind(std::span<const std::byte> file);

}  // namespace tare
