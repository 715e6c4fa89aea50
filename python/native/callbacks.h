#pragma once

#include <memory>
#include <optional>

#include "module.h"
#include "tare/builder.h"

namespace tare::python {

// Lets C++ that runs without the GIL call Python. No exception of Python's passes through Tare: the first is
// kept, stops a build at its next report of progress, and is raised by call().
class Callbacks : public std::enable_shared_from_this<Callbacks> {
 public:
  // `log` takes (level, message), and `progress` is None or takes (stage, done, total). The result may be
  // dropped on any thread.
  static std::shared_ptr<Callbacks> create(nb::object log, nb::object progress);

  Logger logger();
  // It also notices Ctrl-C.
  decltype(BuildOptions::progress) progress();

  // From within call(), runs `python` with the GIL, and stops the work if it raises.
  void ask(const std::function<void()>& python);

  // Runs `work` without the GIL.
  void call(const std::function<void()>& work);

 private:
  // Returns whether all is still well.
  bool attempt(const std::function<void()>& python);

  // The GIL guards these.
  nb::object log_, progress_;
  std::optional<nb::python_error> failure_;
};

}  // namespace tare::python
