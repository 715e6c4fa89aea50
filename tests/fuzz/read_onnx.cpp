#include "fuzz/readers.h"
#include "ir/core/verify.h"
#include "onnx/import/import.h"

// With no folder given, a model cannot name a file to open.
void tare::testing::read_onnx(std::span<const std::byte> file) {
  ir::verify(onnx::import_model(Bytes::borrow(file), {}));
}
