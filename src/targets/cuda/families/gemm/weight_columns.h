#pragma once

#include "base/architecture.h"
#include "targets/cuda/codegen/kernel_writer.h"

namespace tare::targets::cuda {

// A product's weights, for a template that reads them column by column. Unless they are tied, they lie as the
// other families want them, so that profiles share them.
struct WeightColumns {
  // `weights` is (column, depth).
  WeightColumns(KernelWriter& writer, const ir::Node& node, const ir::View& weights, const Architecture& gpu);

  Argument argument;
  std::string offset_of_column;  // an expression of `column`
};

}  // namespace tare::targets::cuda
