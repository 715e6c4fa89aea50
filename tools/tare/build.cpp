#include <chrono>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "commands.h"
#include "common/model.h"

namespace tare::cli {

void build_command(const Options& options, Console& console) {
  check_spares_model(options, options.engine);
  { const AtomicFile fails_before_a_long_build(options.engine); }

  const auto start = std::chrono::steady_clock::now();
  const BuiltEngine engine = build_model(options, {}, console);
  console.show_progress("saving");
  engine.save(options.engine);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  const EngineInfo info = inspect(options.engine);
  console.note(fmt::format("wrote {} in {:.1f} s: {} steps for {}, needing {} of memory", options.engine,
                           elapsed.count(), info.steps.size(), info.target, size_text(info.memory.total)));
}

}  // namespace tare::cli
