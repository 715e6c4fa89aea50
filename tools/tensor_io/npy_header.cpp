#include "tensor_io/npy_header.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/data_type.h"
#include "base/error.h"
#include "tensor_io/elements.h"

namespace tare::cli {
namespace {

constexpr std::size_t kMaxRank = 64;  // NumPy's own limit

// As "f4". Empty for a type that NumPy lacks.
std::string code_of(DataType type) {
  constexpr std::string_view kLetters = "fiub";  // by TypeKind
  if (is_saved_as_float32(type) || is_4_bit(type)) return "";
  return fmt::format("{}{}", kLetters[static_cast<int>(traits_of(type).kind)], size_of(type));
}

[[noreturn]] void fail_damaged() {
  fail(ErrorCode::DamagedFile, "its .npy header is damaged; save the array again with numpy.save");
}

[[noreturn]] void fail_type(std::string_view what) {
  fail(ErrorCode::Unsupported, "it holds {}; save one array of floats, integers or booleans", what);
}

class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail_damaged();
  }

  std::string_view string() {
    const char quote = accept("\"") ? '"' : (expect("'"), '\'');
    const std::size_t end = rest_.find(quote);
    if (end == std::string_view::npos) fail_damaged();
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::int64_t size() {
    skip_spaces();
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc() || value < 0) fail_damaged();
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  // Reads items up to `close`, with or without a last comma.
  template <class ReadItem>
  void list(std::string_view open, std::string_view close, ReadItem read_item) {
    expect(open);
    while (!accept(close)) {
      read_item();
      if (!accept(",")) return expect(close);
    }
  }

 private:
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  std::string_view rest_;
};

DataType type_of(std::string_view description) {
  const std::string_view code = description.substr(description.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const TypeTraits& known : kElementTypes) {
    if (!code.empty() && code == code_of(known.type)) return known.type;
  }
  fail_type(code.starts_with("O") ? "pickled Python objects" : fmt::format("the type '{}'", description));
}

}  // namespace

NpyHeader parse_npy_header(std::string_view text) {
  Scanner scanner(text);
  std::optional<std::string_view> description;
  std::optional<bool> is_fortran_order;
  std::optional<Shape> shape;
  scanner.list("{", "}", [&] {
    const std::string_view key = scanner.string();
    scanner.expect(":");
    if (key == "descr") {
      if (scanner.accept("[")) fail_type("records with named fields");
      description = scanner.string();
    } else if (key == "fortran_order") {
      is_fortran_order = scanner.accept("True");
      if (!*is_fortran_order) scanner.expect("False");
    } else if (key == "shape") {
      shape = Shape{};
      scanner.list("(", ")", [&] { shape->push_back(scanner.size()); });
    } else {
      fail_damaged();
    }
  });
  if (!description || !is_fortran_order || !shape || shape->size() > kMaxRank) fail_damaged();
  return {type_of(*description), *shape, description->starts_with(">"), *is_fortran_order};
}

std::string format_npy_header(DataType type, const Shape& shape) {
  ensure(!code_of(type).empty(), "NumPy has the type");
  std::string sizes;
  for (const std::int64_t size : shape) sizes += fmt::format("{}, ", size);
  return fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                     size_of(type) == 1 ? '|' : '<', code_of(type), sizes);
}

}  // namespace tare::cli
