#include "tensor_io/raw.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "tensor_io/elements.h"

namespace tare::cli {
namespace {

// A size that is off by such a factor is most likely of another type.
std::string guess_at_type(std::size_t given, std::size_t needed, DataType type) {
  const std::size_t count = needed / size_of(type);
  for (const std::size_t width : {1, 2, 4, 8}) {
    if (count > 0 && given == count * width)
      return fmt::format(", as if each element had {} bytes and not {}", width, size_of(type));
  }
  return "";
}

}  // namespace

Tensor parse_raw(std::span<const std::byte> file, const ModelTensor& input) {
  if (size_of(input.type) == 0)
    fail(ErrorCode::Unsupported, "input '{}' has a type that Tare lacks", input.name);
  if (!input.shape || std::ranges::count(*input.shape, -1) > 1) {
    fail(ErrorCode::InvalidArgument,
         "raw bytes do not say their shape, and the model leaves that of '{0}' open; add --shape "
         "'{0}=SHAPE', or "
         "save the array with numpy.save",
         input.name);
  }
  Tensor tensor{input.name, input.type, *input.shape};
  if (const auto open = std::ranges::find(tensor.shape, -1); open != tensor.shape.end()) {
    *open = 1;
    const std::size_t step = bytes_of(tensor.type, tensor.shape);
    if (step == 0 || file.empty() || file.size() % step != 0) {
      fail(ErrorCode::InvalidArgument,
           "it has {} bytes, but input '{}' ({} {}) takes a multiple of {}; save the values with "
           ".astype('{}').tofile(FILE)",
           file.size(), input.name, name_of(input.type), shape_text(*input.shape), step, name_of(input.type));
    }
    *open = static_cast<std::int64_t>(file.size() / step);
  }
  if (const std::size_t needed = bytes_of(tensor.type, tensor.shape); file.size() != needed) {
    fail(
        ErrorCode::InvalidArgument,
        "it has {} bytes{}, but input '{}' ({} {}) takes {}; save the values with .astype('{}').tofile(FILE)",
        file.size(), guess_at_type(file.size(), needed, input.type), input.name, name_of(input.type),
        shape_text(tensor.shape), needed, name_of(input.type));
  }
  tensor.data.assign(file.begin(), file.end());
  make_zeros_and_ones(tensor);
  return tensor;
}

}  // namespace tare::cli
