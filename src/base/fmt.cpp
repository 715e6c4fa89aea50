// The one function of fmt that is not a template, compiled once. Debian has only a shared libfmt, which the
// runtime must not need.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace tare {

// Taking its address makes the compiler emit it.
[[gnu::used]] std::string (*const kVformat)(fmt::string_view, fmt::format_args) = fmt::vformat;

}  // namespace tare
