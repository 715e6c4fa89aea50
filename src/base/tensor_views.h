#pragma once

#include <vector>

#include "tare/runtime.h"

namespace tare {

// The tensors must outlive them.
inline std::vector<TensorView> views_of(const std::vector<Tensor>& tensors) {
  std::vector<TensorView> views;
  views.reserve(tensors.size());
  for (const Tensor& tensor : tensors)
    views.push_back({tensor.name, tensor.type, tensor.shape, tensor.data.data()});
  return views;
}

}  // namespace tare
