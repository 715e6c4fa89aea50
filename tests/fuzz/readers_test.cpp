#include "fuzz/readers.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "base/file.h"
#include "ir/core/verify.h"
#include "onnx/import/import.h"
#include "tensor_io/elements.h"

namespace tare::testing {
namespace {

// Changes up to three of a fixture's first `reach` bytes, again and again, and sometimes cuts it short.
// Both outcomes must occur, or the changes are not reaching the checks.
void mutate(Reader read, const std::string& fixture, std::size_t reach, int trials) {
  const Bytes original = read_file(TARE_FIXTURES "/" + fixture);
  ASSERT_TRUE(accepts(read, original.span()));
  reach = std::min(reach, original.size());
  std::mt19937 random(1);
  int accepted = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const std::size_t size = trial % 16 == 0 ? random() % original.size() : original.size();
    std::vector<std::byte> file(original.data(), original.data() + size);
    for (unsigned changes = 1 + random() % 3; changes > 0; --changes) {
      const std::size_t at = random() % reach;
      const auto nearby = std::to_integer<unsigned>(original.data()[at]) + random() % 5 - 2;
      if (at < size) file[at] = static_cast<std::byte>(trial % 2 == 0 ? nearby : random());
    }
    ASSERT_NO_THROW(accepted += accepts(read, file) ? 1 : 0) << "trial " << trial;
  }
  EXPECT_GT(accepted, trials / 20);
  EXPECT_LT(accepted, trials - trials / 4);
}

TEST(Mutation, OfACpuEngine) { mutate(read_engine, "format1/cpu.tare", 4096, 2000); }
TEST(Mutation, OfAnEngineWithChecks) { mutate(read_engine, "format2/cpu.tare", 2048, 1000); }
TEST(Mutation, OfAGpuEngine) { mutate(read_engine, "format1/sm_90.tare", 4096, 1000); }
TEST(Mutation, OfAnArray) { mutate(read_npy, "format1/scores.npy", 256, 4000); }
TEST(Mutation, OfAnArchive) { mutate(read_npz, "tensors/arrays.npz", 1024, 2000); }
TEST(Mutation, OfATensorProto) { mutate(read_pb, "tensors/input_0.pb", 256, 4000); }

TEST(Mutation, OfAModelWithAnOpenBatch) {
  const Reader read = [](std::span<const std::byte> file) {
    const ShapeRange range{{1, 8, 8, 8}, {2, 8, 8, 8}, {4, 8, 8, 8}};
    ir::verify(onnx::import_model(Bytes::borrow(file), {.shapes = {{"image", range}}}));
  };
  mutate(read, "format1/model.onnx", 768, 500);
}

TEST(Conversion, RefusesWhatNoIntegerHolds) {
  Tensor tensor{"", DataType::Float64, {}, std::vector<std::byte>(sizeof(double))};
  for (const double value : {std::nan(""), -HUGE_VAL, 0x1p63}) {
    cli::set_element(tensor, 0, value);
    EXPECT_THROW(cli::convert(tensor, DataType::Int32), Error) << value;
    EXPECT_THROW(cli::convert(tensor, DataType::Int64), Error) << value;
  }
}

}  // namespace
}  // namespace tare::testing
