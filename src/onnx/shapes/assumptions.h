#pragma once

#include "onnx/import/import.h"

namespace tare::onnx {

// As import_model(), and where the graph's checks amount to something that makes kernels simpler, it imports
// the model again with that built in. One that joins a picture to its halved and doubled self takes only even
// heights, and one that multiplies two inputs may need two of their sizes equal.
ir::Graph import_with_assumptions(const Bytes& model, const ImportOptions& options);

}  // namespace tare::onnx
