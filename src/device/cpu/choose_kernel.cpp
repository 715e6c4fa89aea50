#include "device/cpu/choose_kernel.h"

#include <optional>
#include <string_view>

#include "base/checked.h"
#include "base/error.h"
#include "device/cpu/team_size.h"
#include "format/image.h"

namespace tare::device::cpu {
namespace {

using Layout = dnnl::memory::desc;

int fewer(int threads) { return threads * 3 / 4; }

std::string_view name_of(const dnnl::primitive_desc& kernel) { return kernel.impl_info_str(); }

// oneDNN takes any layout that it is given, but may fall back to a kernel a thousand times slower.
// Rearranging the weights at every run costs far less.
std::optional<DnnlKernel> fastest(const DnnlProblem& problem, const Layout& stored, std::int64_t room,
                                  const dnnl::engine& engine) {
  DnnlKernel kernel{problem.best_kernel(engine), TeamSize::current()};
  if (const Layout wanted = kernel.description.weights_desc(); wanted != stored) {
    const dnnl::primitive_desc as_stored = problem.kernel_for(stored, engine);
    const Layout& dense = problem.dense_weights();
    if (as_stored && name_of(as_stored) == name_of(kernel.description)) {
      kernel.description = as_stored;
    } else if (stored == dense || wanted == dense) {
      kernel.rearrangements = {wanted};
    } else {
      // oneDNN goes between some blocked layouts an element at a time.
      kernel.rearrangements = {dense, wanted};
    }
  }
  for (const Layout& layout : kernel.rearrangements) room -= room_for(layout);
  return room_for(kernel.description.scratchpad_desc()) <= room ? std::optional(kernel) : std::nullopt;
}

// oneDNN lists its kernels from the fastest to the reference ones, which need no scratchpad.
std::optional<DnnlKernel> first_that_fits(const DnnlProblem& problem, const Layout& stored, std::int64_t room,
                                          const dnnl::engine& engine) {
  dnnl::primitive_desc kernel = problem.kernel_for(stored, engine);
  if (!kernel) return std::nullopt;
  while (room_for(kernel.scratchpad_desc()) > room) {
    if (!kernel.next_impl()) return std::nullopt;
  }
  return DnnlKernel{kernel, TeamSize::current()};
}

}  // namespace

std::int64_t room_for(const Layout& layout) {
  return round_up(static_cast<std::int64_t>(layout.get_size()), format::kBufferAlignment);
}

Layout choose_layout(const DnnlProblem& problem, std::int64_t room, const dnnl::engine& engine) {
  for (int threads = TeamSize::current(); threads > 0; threads = fewer(threads)) {
    const TeamSize team(threads);
    dnnl::primitive_desc kernel = problem.best_kernel(engine);
    if (room_for(kernel.scratchpad_desc()) <= room) return kernel.weights_desc();
    // AMX kernels keep large buffers for each thread, and some later ones need none.
    if (name_of(kernel).find("amx") == std::string_view::npos) continue;
    while (kernel.next_impl() && !name_of(kernel).starts_with("ref")) {
      if (room_for(kernel.scratchpad_desc()) <= room) return kernel.weights_desc();
    }
  }
  return problem.dense_weights();
}

DnnlKernel choose_kernel(const DnnlProblem& problem, const Layout& stored, std::int64_t room,
                         const dnnl::engine& engine) {
  for (int threads = TeamSize::current(); threads > 0; threads = fewer(threads)) {
    const TeamSize team(threads);
    if (const auto kernel = fastest(problem, stored, room, engine)) return *kernel;
    const auto other = first_that_fits(problem, stored, room, engine);
    if (other && !name_of(other->description).starts_with("ref")) return *other;
  }
  if (const auto reference = first_that_fits(problem, stored, room, engine)) return *reference;
  fail(ErrorCode::Unsupported,
       "no oneDNN kernel for this product fits the engine's {} bytes of scratch memory on this processor; "
       "build the engine again with fixed shapes",
       room);
}

}  // namespace tare::device::cpu
