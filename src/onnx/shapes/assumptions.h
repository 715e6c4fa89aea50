#pragma once

#include "onnx/import/import.h"

namespace tare::onnx {

// As import_model(), but also for a model that holds over only part of its range: one that joins a picture to
// its halved and doubled self needs an even height, and one that adds two inputs needs their sizes equal. It
// narrows the range no more than it must, always keeping `min`, `opt` and `max`, and warns of it. The engine
// refuses the other shapes.
ir::Graph import_with_assumptions(const Bytes& model, const ImportOptions& options);

}  // namespace tare::onnx
