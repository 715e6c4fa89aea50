#include "onnx/proto/foreign_files.h"

#include "base/error.h"
#include "base/file_kind.h"

namespace tare::onnx {
namespace {

std::string_view remedy_for(const FileGuess& guess) {
  switch (guess.kind) {
    case FileKind::Zip: return "unpack it, or load it in PyTorch and export it with torch.onnx.export";
    case FileKind::Pickle:
    case FileKind::Safetensors: return "load it in PyTorch and export it with torch.onnx.export";
    case FileKind::TfLite:
    case FileKind::Hdf5: return "convert it to ONNX with tf2onnx";
    case FileKind::TareEngine: return "run it with `tare run`, or give the .onnx file that it was built from";
    case FileKind::TensorRtPlan:
    case FileKind::OrtModel: return "give the .onnx file that it was made from";
    default: return guess.remedy.empty() ? "give the .onnx file" : guess.remedy;
  }
}

}  // namespace

void refuse_other_kinds(const Bytes& file) {
  if (file.empty()) fail(ErrorCode::EmptyFile, "the file is empty; download or export the model again");
  const FileGuess guess = guess_file_kind(file.span());
  if (guess.kind != FileKind::Unknown && guess.kind != FileKind::Onnx)
    fail(ErrorCode::NotAModel, "this is {}, not an ONNX model; {}", guess.name, remedy_for(guess));
}

}  // namespace tare::onnx
