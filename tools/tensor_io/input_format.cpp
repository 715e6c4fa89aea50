#include "tensor_io/input_format.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "base/error.h"
#include "base/file_kind.h"

namespace tare::cli {
namespace {

struct Kind {
  std::string_view name, remedy;
};

constexpr Kind kPickle{"a PyTorch file or another Python pickle",
                       "save the tensor with numpy.save(FILE, tensor.numpy())"};
constexpr Kind kImage{"an image", "decode and scale it as the model expects, and save that with numpy.save"};
constexpr Kind kText{"text", "load the numbers with NumPy, and save them with numpy.save"};
constexpr Kind kContainer{"a format that Tare does not read",
                          "load the array in Python, and save it with numpy.save"};
constexpr Kind kPacked{"a compressed file", "unpack it first"};
constexpr Kind kModel{"a model or an engine", "give it as the model, and a file of data here"};

constexpr std::pair<std::string_view, Kind> kExtensions[] = {
    {".pt", kPickle},     {".pth", kPickle},    {".ckpt", kPickle}, {".pkl", kPickle},
    {".pickle", kPickle}, {".jpg", kImage},     {".jpeg", kImage},  {".png", kImage},
    {".bmp", kImage},     {".ppm", kImage},     {".pgm", kImage},   {".tif", kImage},
    {".tiff", kImage},    {".webp", kImage},    {".gif", kImage},   {".safetensors", kContainer},
    {".mat", kContainer}, {".wav", kContainer}, {".gz", kPacked},   {".xz", kPacked},
    {".zst", kPacked},    {".bz2", kPacked},    {".onnx", kModel},  {".csv", kText},
    {".tsv", kText},      {".json", kText},
};

std::string lower(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

std::string_view without_byte_order_mark(std::string_view start) {
  return start.starts_with("\xEF\xBB\xBF") ? start.substr(3) : start;
}

// Scripts give .txt to raw bytes too.
bool is_text(std::string_view start) {
  return start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF") ||
         std::ranges::all_of(without_byte_order_mark(start), [](unsigned char letter) {
           return std::isprint(letter) != 0 || std::isspace(letter) != 0;
         });
}

[[noreturn]] void refuse(const Kind& kind) {
  fail(ErrorCode::InvalidArgument, "this is {}, not a tensor as .npy, .npz, .pb or raw bytes; {}", kind.name,
       kind.remedy);
}

}  // namespace

InputFormat format_of(const std::filesystem::path& path, std::span<const std::byte> file) {
  const std::string_view start(reinterpret_cast<const char*>(file.data()),
                               std::min<std::size_t>(file.size(), 256));
  if (const FileGuess guess = guess_file_kind(file); guess.is_sure) {
    switch (guess.kind) {
      case FileKind::Npy: return InputFormat::Npy;
      case FileKind::Zip: return InputFormat::Npz;
      case FileKind::Pickle: refuse(kPickle);
      case FileKind::Image: refuse(kImage);
      case FileKind::Hdf5: refuse(kContainer);
      case FileKind::TareEngine: refuse(kModel);
      default: refuse({guess.name, guess.remedy});
    }
  }

  const std::string extension = lower(path.extension().string());
  if (extension == ".npy") return InputFormat::Npy;
  if (extension == ".npz" || extension == ".pb") {
    if (file.empty()) fail(ErrorCode::EmptyFile, "the file is empty; save or copy it again");
    return extension == ".pb" ? InputFormat::TensorProto : InputFormat::Npz;
  }
  for (const auto& [known, kind] : kExtensions) {
    if (extension == known) refuse(kind);
  }
  if (extension == ".txt" && is_text(start)) refuse(kText);
  return InputFormat::Raw;
}

}  // namespace tare::cli
