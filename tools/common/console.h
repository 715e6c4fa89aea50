#pragma once

#include <cstddef>
#include <string_view>

#include "tare/logger.h"

namespace tare::cli {

// Standard error: log lines, and on a terminal one line of progress below them. For one thread.
class Console {
 public:
  explicit Console(LogLevel least_level);
  // `write_line` takes the place of standard error for log lines.
  Console(LogLevel least_level, Logger write_line);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { clear_progress(); }

  void log(LogLevel level, std::string_view message);
  void note(std::string_view message) { log(LogLevel::Info, message); }
  void show_progress(std::string_view stage, std::size_t done = 0, std::size_t total = 0);
  void clear_progress();

  // Writes a result to standard output.
  void print(std::string_view text);

  // Valid while this lives.
  Logger logger();

 private:
  LogLevel least_level_;
  Logger write_line_;
  bool wants_progress_;
  bool shows_progress_ = false;
};

}  // namespace tare::cli
