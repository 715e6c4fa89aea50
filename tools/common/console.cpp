#include "common/console.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <system_error>

#include "base/error.h"

namespace tare::cli {
namespace {

constexpr std::string_view kEraseLine = "\r\033[K";

bool is_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

std::string_view label_of(LogLevel level) {
  switch (level) {
    case LogLevel::Error: return "error: ";
    case LogLevel::Warning: return "warning: ";
    default: return "";
  }
}

void write_to_stderr(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

void write_plain_line(LogLevel level, std::string_view message) {
  write_to_stderr(fmt::format("tare: {}{}\n", label_of(level), message));
}

}  // namespace

Console::Console(LogLevel least_level) : Console(least_level, write_plain_line) {}

Console::Console(LogLevel least_level, Logger write_line)
    : least_level_(least_level),
      write_line_(std::move(write_line)),
      wants_progress_(least_level <= LogLevel::Info && is_terminal()) {}

void Console::log(LogLevel level, std::string_view message) {
  if (level < least_level_) return;
  clear_progress();
  write_line_(level, message);
}

void Console::show_progress(std::string_view stage, std::size_t done, std::size_t total) {
  if (!wants_progress_) return;
  constexpr std::size_t kWidth = 24;
  std::string bar = "...";
  if (total > 0)
    bar = fmt::format(" [{:<{}}] {}/{}", std::string(done * kWidth / total, '='), kWidth, done, total);
  write_to_stderr(fmt::format("{}{}{}", kEraseLine, stage, bar));
  shows_progress_ = true;
}

void Console::clear_progress() {
  if (std::exchange(shows_progress_, false)) write_to_stderr(kEraseLine);
}

void Console::print(std::string_view text) {
  clear_progress();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail(ErrorCode::Io, "cannot write to standard output: {}", std::generic_category().message(errno));
  }
}

Logger Console::logger() {
  return [this](LogLevel level, std::string_view message) { log(level, message); };
}

}  // namespace tare::cli
