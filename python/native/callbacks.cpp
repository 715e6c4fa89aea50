#include "callbacks.h"

#include "gil.h"

namespace tare::python {
namespace {

// Not an Error, which the builder could take for a failed attempt and recover from.
struct Cancelled : std::exception {
  const char* what() const noexcept override { return "the build was cancelled"; }
};

}  // namespace

std::shared_ptr<Callbacks> Callbacks::create(nb::object log, nb::object progress) {
  std::shared_ptr<Callbacks> callbacks(new Callbacks, [](Callbacks* dying) {
    if (const nb::gil_scoped_acquire gil{}) delete dying;
  });
  callbacks->log_ = std::move(log);
  callbacks->progress_ = std::move(progress);
  return callbacks;
}

bool Callbacks::attempt(const std::function<void()>& python) {
  const nb::gil_scoped_acquire gil;
  if (!gil || failure_) return false;
  try {
    python();
  } catch (nb::python_error& error) {
    if (!failure_) failure_.emplace(std::move(error));
  }
  return !failure_;
}

void Callbacks::ask(const std::function<void()>& python) {
  if (!attempt(python)) throw Cancelled();
}

Logger Callbacks::logger() {
  return [self = shared_from_this()](LogLevel level, std::string_view message) {
    self->attempt([&] { self->log_(static_cast<int>(level), text(message)); });
  };
}

decltype(BuildOptions::progress) Callbacks::progress() {
  return [self = shared_from_this()](std::string_view stage, std::size_t done, std::size_t total) {
    self->ask([&] {
      if (PyErr_CheckSignals() != 0) nb::raise_python_error();
      if (!self->progress_.is_none()) self->progress_(text(stage), done, total);
    });
  };
}

void Callbacks::call(const std::function<void()>& work) {
  try {
    without_gil(work);
  } catch (...) {
    if (!failure_) throw;
  }
  if (failure_) throw *std::exchange(failure_, std::nullopt);
}

}  // namespace tare::python
