#include "base/fault.h"

#include <fmt/core.h>

namespace tare {

std::string fault_text(const CheckSite& site, const Fault& fault) {
  if (site.kind == CheckKind::Divisor) return fmt::format("{}: an integer is divided by 0", site.place);
  if (fault.high < fault.low)
    return fmt::format("{}: {} is {}, but its range is empty", site.place, site.subject, fault.value);
  return fmt::format("{}: {} is {}, outside its range of {} to {}", site.place, site.subject, fault.value,
                     fault.low, fault.high);
}

}  // namespace tare
