#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "format/cpu_generated.h"

namespace tare::device::cpu {

// A product at one set of sizes, in oneDNN's terms. It hides the differences between versions 2 and 3.
class DnnlProblem {
 public:
  // `as_conv` states a matmul without a batch as a 1x1 convolution.
  DnnlProblem(const format::CpuProduct& product, std::span<const std::int64_t> exprs, bool as_conv);

  // The same product, added to what the output holds.
  DnnlProblem adding_to_output() const;

  const dnnl::memory::desc& input() const { return input_; }
  // The weights as the file lays them out.
  const dnnl::memory::desc& dense_weights() const { return weights_; }

  // The best kernel for weights in this layout; empty if there is none. It can go on to later kernels while
  // this lives.
  dnnl::primitive_desc kernel_for(const dnnl::memory::desc& weights, const dnnl::engine& engine) const;
  // The best kernel of all, which chooses a layout for the weights.
  dnnl::primitive_desc best_kernel(const dnnl::engine& engine) const;

 private:
  void describe(const format::CpuMatmul& matmul, std::span<const std::int64_t> exprs);
  void describe_as_conv(const format::CpuMatmul& matmul, std::span<const std::int64_t> exprs);
  void describe(const format::CpuConv& conv, std::span<const std::int64_t> exprs);

  dnnl::memory::data_type input_type_, weights_type_;
  dnnl::memory::desc input_, weights_, any_weights_, bias_, output_;
  dnnl::memory::dims strides_, gaps_, pads_before_, pads_after_;  // empty for a matmul
  dnnl::primitive_attr attributes_;
  // In version 2, a kernel's next_impl() reads the operation that it was made from.
  mutable std::vector<std::shared_ptr<void>> operations_;
};

}  // namespace tare::device::cpu
