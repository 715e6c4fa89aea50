// What the products that do not run in oneDNN have in common.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "device/cpu/kernels.h"

namespace tare::device::cpu {

struct WindowAxis {
  std::int64_t input = 1, output = 1, window = 1, stride = 1, dilation = 1, pad = 0;
};

// A convolution over three axes. A matrix is one line of pixels.
struct Windows {
  std::array<WindowAxis, 3> axes;
  std::int64_t channels = 0, rows = 0;
};

Windows windows_of(const format::CpuProduct& product, std::span<const std::int64_t> exprs);

// Where an operand starts, at one set of sizes. One that the product lacks is at null.
class OperandPlace {
 public:
  OperandPlace(const format::CpuOperand* operand, std::span<const std::int64_t> exprs)
      : operand_(operand), offset_(operand != nullptr ? exprs[operand->offset()] : 0) {}

  template <class T = float>
  T* in(std::span<std::byte* const> buffers) const {
    return operand_ != nullptr ? reinterpret_cast<T*>(buffers[operand_->buffer()]) + offset_ : nullptr;
  }

 private:
  const format::CpuOperand* operand_;
  std::int64_t offset_;
};

struct OperandPlaces {
  OperandPlaces(const format::CpuProduct& product, std::span<const std::int64_t> exprs)
      : input(product.input(), exprs),
        weights(product.weights(), exprs),
        bias(product.bias(), exprs),
        output(product.output(), exprs) {}

  OperandPlace input, weights, bias, output;
};

// Null if the product has none.
Kernel activation_of(const format::CpuProduct& product);

}  // namespace tare::device::cpu
