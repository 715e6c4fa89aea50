// A first line "TRT-<version>-<algorithm>", then "<tensor>: <hex>" for each. The hex is a float's bits: the
// size of one step, of which a range has 127.
#include <bit>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/file.h"
#include "tare/calibration.h"

namespace tare {
namespace {

constexpr float kStepsInRange = 127;

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line.substr(0, line.find_last_not_of(std::string_view(" \t\r\0", 4)) + 1);
}

void add_range(Calibration& calibration, std::string_view line) {
  // A name may hold a colon.
  const std::size_t colon = line.rfind(':');
  std::string_view hex = line.substr(colon + 1);
  hex.remove_prefix(std::min(hex.find_first_not_of(" \t"), hex.size()));
  std::uint32_t bits = 0;
  const auto [end, error] = std::from_chars(hex.begin(), hex.end(), bits, 16);
  // Only 0 is written with fewer digits, so any other short number has been cut off.
  if (colon == std::string_view::npos || error != std::errc() || end != hex.end() ||
      (hex.size() < 7 && bits != 0))
    fail(ErrorCode::DamagedFile,
         "it is not a tensor's name, a colon and 8 hexadecimal digits; calibrate again");
  const float range = std::bit_cast<float>(bits) * kStepsInRange;
  // TensorRT writes an infinite scale for a tensor that held an infinity, such as a mask.
  if (!std::isfinite(range)) return;
  const auto [entry, is_new] = calibration.ranges.emplace(line.substr(0, colon), std::fabs(range));
  if (!is_new && entry->second != std::fabs(range))
    fail(ErrorCode::DamagedFile, "it gives '{}' a second range; keep one", entry->first);
}

}  // namespace

Calibration Calibration::parse(std::string_view text) {
  return at_api_boundary([&] {
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    if (text.empty()) fail(ErrorCode::EmptyFile, "the calibration cache is empty; calibrate again");
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
      fail(ErrorCode::InvalidArgument, "the calibration cache is in UTF-16; save it as UTF-8");
    const std::string_view header = take_line(text);
    if (!header.starts_with("TRT-"))
      fail(ErrorCode::InvalidArgument,
           "it is no calibration cache, whose first line is like TRT-8601-EntropyCalibration2");
    Calibration calibration{.algorithm = std::string(header.substr(header.rfind('-') + 1))};
    for (int number = 2; !text.empty(); ++number) {
      const std::string_view line = take_line(text);
      if (!line.empty()) with_context(fmt::format("line {}", number), [&] { add_range(calibration, line); });
    }
    return calibration;
  });
}

Calibration Calibration::load(const std::filesystem::path& file) {
  return at_api_boundary([&] {
    const Bytes text = read_file(file);
    return with_context(file.string(), [&] {
      return parse({reinterpret_cast<const char*>(text.data()), text.size()});
    });
  });
}

std::string Calibration::text() const {
  return at_api_boundary([&] {
    std::string lines = fmt::format("TRT-8601-{}\n", algorithm);
    for (const auto& [name, range] : ranges) {
      if (name.find('\n') != std::string::npos)
        fail(ErrorCode::Unsupported,
             "a cache cannot hold the tensor '{}', whose name has a line break; rename it", name);
      lines += fmt::format("{}: {:08x}\n", name, std::bit_cast<std::uint32_t>(range / kStepsInRange));
    }
    return lines;
  });
}

void Calibration::save(const std::filesystem::path& file) const {
  at_api_boundary([&] {
    const std::string lines = text();
    AtomicFile replacement(file);
    replacement.write(std::as_bytes(std::span(lines)));
    replacement.commit();
  });
}

}  // namespace tare
