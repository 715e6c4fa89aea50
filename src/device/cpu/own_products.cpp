#include "device/cpu/own_products.h"

#include "base/checked.h"
#include "format/validate.h"

namespace tare::device::cpu {

Windows windows_of(const format::CpuProduct& product, std::span<const std::int64_t> exprs) {
  Windows windows;
  if (const format::CpuMatmul* matmul = product.geometry_as_CpuMatmul()) {
    windows.channels = exprs[matmul->k()];
    windows.rows = windows.axes[2].input = windows.axes[2].output = exprs[matmul->m()];
    return windows;
  }
  const format::CpuConv& conv = *product.geometry_as_CpuConv();
  const auto at = [&](const auto* list, std::uint32_t place) { return exprs[list->Get(place)]; };
  const std::uint32_t rank = conv.strides()->size();
  windows.channels = at(conv.input_shape(), rank + 1);
  windows.rows = at(conv.output_shape(), 0);
  format::require(
      at(conv.input_shape(), 0) == windows.rows &&
          checked_mul(at(conv.weights_shape(), rank + 1), exprs[conv.groups()]) == windows.channels &&
          at(conv.weights_shape(), 0) == at(conv.output_shape(), rank + 1),
      "a convolution's shapes do not agree");
  for (std::uint32_t i = 0; i < rank; ++i) {
    windows.axes[3 - rank + i] = {at(conv.input_shape(), i + 1),   at(conv.output_shape(), i + 1),
                                  at(conv.weights_shape(), i + 1), at(conv.strides(), i),
                                  at(conv.dilations(), i),         at(conv.pads(), i)};
    windows.rows *= at(conv.output_shape(), i + 1);
  }
  return windows;
}

Kernel activation_of(const format::CpuProduct& product) {
  using enum format::CpuActivation;
  if (product.activation() == None) return nullptr;
  return find_kernel(product.activation() == Gelu ? format::CpuOp::Gelu : format::CpuOp::GeluTanh,
                     DataType::Float32);
}

}  // namespace tare::device::cpu
