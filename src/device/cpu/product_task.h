#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include <cstdint>
#include <map>
#include <memory>

#include "device/cpu/depthwise.h"
#include "device/cpu/panel_product.h"
#include "device/cpu/task.h"
#include "format/engine_generated.h"

namespace tare::device::cpu {

// Prepares an engine's matmuls and convolutions, and remembers how it has laid out their weights. Once the
// weights are packed, it is thread-safe.
class Products {
 public:
  // Rearranges the weights for the sizes in `exprs`, unless an earlier product has chosen their layout.
  void pack_weights(const format::CpuProduct& product, const format::Profile& profile,
                    std::span<const std::int64_t> exprs, std::byte* weights);

  std::unique_ptr<Task> make_task(const format::CpuProduct& product, const format::Profile& profile,
                                  std::span<const std::int64_t> exprs) const;

  // Rearranges new weights as the old ones were.
  void pack_again(std::byte* weights) const;

 private:
  struct Packing {
    dnnl::memory::desc dense, layout;
    bool as_conv = false;  // see DnnlProblem
    // With either of these, oneDNN is not used.
    std::optional<WeightPanels> panels;
    std::optional<DepthwiseWeights> depthwise;
  };

  Packing choose_packing(const format::CpuProduct& product, const format::Profile& profile,
                         std::span<const std::int64_t> exprs, std::uint64_t bytes) const;
  void pack(const Packing& packing, std::byte* place) const;
  std::unique_ptr<Task> choose_task(const format::CpuProduct& product, const format::Profile& profile,
                                    std::span<const std::int64_t> exprs) const;

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  std::map<std::uint64_t, Packing> packings_;  // by place in the weights
};

}  // namespace tare::device::cpu
