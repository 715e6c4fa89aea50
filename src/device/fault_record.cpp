#include "device/fault_record.h"

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/log.h"
#include "format/fields.h"

namespace tare::device {

std::size_t FaultRecord::bytes_for(const format::Engine& engine) {
  std::size_t checks = 0;
  for (const format::Profile* profile : *engine.profiles()) checks += format::items(profile->checks()).size();
  return checks * sizeof(Fault);
}

FaultRecord::FaultRecord(const format::Engine& engine, std::shared_ptr<void> memory)
    : memory_(std::move(memory)) {
  for (const format::Profile* profile : *engine.profiles()) {
    starts_.push_back(entries_.size());
    for (const format::CheckRecord* check : format::items(profile->checks())) entries_.push_back({check});
  }
  faults_ = {static_cast<Fault*>(memory_.get()), entries_.size()};
  std::ranges::fill(faults_, Fault{});
}

std::byte* FaultRecord::start_of(std::size_t profile) const {
  return faults_.empty() ? nullptr : reinterpret_cast<std::byte*>(faults_.data() + starts_[profile]);
}

void FaultRecord::tolerate(Tolerated faults, Logger logger) {
  // A fault that was only logged must not fail a later run.
  for (std::size_t number = 0; number < entries_.size(); ++number) {
    if (std::exchange(entries_[number].is_logged, false)) faults_[number] = {};
  }
  tolerated_ = faults;
  logger_ = std::move(logger);
}

bool FaultRecord::is_set(std::size_t number) const {
  return std::atomic_ref(faults_[number].is_set).load(std::memory_order_acquire) != 0;
}

bool FaultRecord::is_tolerated(std::size_t number) const {
  return tolerated_ == Tolerated::All ||
         (tolerated_ == Tolerated::Gathers && CheckKind{entries_[number].check->kind()} == CheckKind::Gather);
}

std::string FaultRecord::text_of(std::size_t number) const {
  const format::CheckRecord& check = *entries_[number].check;
  return fault_text({CheckKind{check.kind()}, std::string(format::text(check.place())),
                     std::string(format::text(check.subject()))},
                    faults_[number]);
}

bool FaultRecord::has_failed() {
  bool failed = false;
  for (std::size_t number = 0; number < entries_.size(); ++number) {
    if (entries_[number].is_logged || !is_set(number)) continue;
    failed = failed || !is_tolerated(number);
    if (!is_tolerated(number)) continue;
    entries_[number].is_logged = true;
    const bool is_gather = CheckKind{entries_[number].check->kind()} == CheckKind::Gather;
    log(logger_, LogLevel::Warning, "{}, so {}. This is said only once", text_of(number),
        is_gather ? "it gives zeros there" : "the outputs mean nothing");
  }
  return failed;
}

void FaultRecord::raise(std::string_view remedy) {
  if (!has_failed()) return;
  std::string first;
  for (std::size_t number = 0; number < entries_.size(); ++number) {
    if (!is_set(number) || is_tolerated(number)) continue;
    if (first.empty()) first = text_of(number);
    faults_[number] = {};
  }
  fail(ErrorCode::InvalidArgument, "{}; {}", first, remedy);
}

}  // namespace tare::device
