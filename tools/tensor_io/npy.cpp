#include "tensor_io/npy.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "tensor_io/elements.h"
#include "tensor_io/npy_header.h"

namespace tare::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";

void check_magic(std::string_view file) {
  if (file.empty()) fail(ErrorCode::EmptyFile, "the file is empty; save an array in it with numpy.save");
  if (!kMagic.starts_with(file.substr(0, kMagic.size()))) {
    fail(ErrorCode::InvalidArgument, "it is not a .npy file; save the array with numpy.save");
  }
}

std::string_view take(std::string_view& file, std::size_t bytes) {
  if (file.size() < bytes) {
    fail(ErrorCode::TruncatedFile,
         "the file is truncated: at least {} bytes are missing; save or copy it again", bytes - file.size());
  }
  const std::string_view taken = file.substr(0, bytes);
  file.remove_prefix(bytes);
  return taken;
}

NpyHeader take_header(std::string_view& file) {
  check_magic(file);
  const int version = static_cast<unsigned char>(take(file, kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3) {
    fail(ErrorCode::Unsupported, "it has .npy version {}; save it as version 1, 2 or 3", version);
  }
  const std::string_view length_field = take(file, version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  return parse_npy_header(take(file, length));
}

void make_row_major(Tensor& tensor) {
  const std::size_t width = size_of(tensor.type);
  std::vector<std::byte> reordered(tensor.data.size());
  for (std::size_t source = 0; source < count_of(tensor); ++source) {
    std::size_t rest = source;
    std::size_t target = 0;
    for (const std::int64_t size : tensor.shape) {
      target = target * size + rest % size;
      rest /= size;
    }
    std::memcpy(&reordered[target * width], &tensor.data[source * width], width);
  }
  tensor.data = std::move(reordered);
}

}  // namespace

Tensor parse_npy(std::span<const std::byte> file) {
  std::string_view rest(reinterpret_cast<const char*>(file.data()), file.size());
  const NpyHeader header = take_header(rest);
  const auto data = std::as_bytes(std::span(take(rest, bytes_of(header.type, header.shape))));
  if (!rest.empty()) {
    fail(ErrorCode::DamagedFile, "{} bytes follow its {} {} array; save one array to a file, in binary mode",
         rest.size(), name_of(header.type), shape_text(header.shape));
  }

  Tensor tensor{"", header.type, header.shape, {data.begin(), data.end()}};
  if (header.is_big_endian) {
    const std::size_t width = size_of(tensor.type);
    for (auto at = tensor.data.begin(); at != tensor.data.end(); at += width) std::reverse(at, at + width);
  }
  if (header.is_fortran_order) make_row_major(tensor);
  make_zeros_and_ones(tensor);
  return tensor;
}

void write_npy(AtomicFile& file, const Tensor& tensor) {
  constexpr std::size_t kAlignment = 64;
  constexpr std::size_t kPrefixBytes = kMagic.size() + 4;
  std::string header = format_npy_header(tensor.type, tensor.shape);
  header.append(kAlignment - 1 - (kPrefixBytes + header.size()) % kAlignment, ' ').push_back('\n');
  const std::string version_and_length{1, 0, static_cast<char>(header.size()),
                                       static_cast<char>(header.size() >> 8)};
  const std::string start = std::string(kMagic) + version_and_length + header;
  file.write(std::as_bytes(std::span(start)));
  file.write(tensor.data);
}

}  // namespace tare::cli
