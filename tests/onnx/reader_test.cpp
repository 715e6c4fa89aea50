#include <unistd.h>

#include <fstream>
#include <random>

#include "ir/core/verify.h"
#include "onnx/protos.h"

namespace tare::onnx::protos {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

std::string constant_model(int type, const Shape& shape, const std::string& data) {
  return model(initializer("w", type, shape, data) + output("w"));
}

template <class T>
std::vector<T> result_of(const std::string& file, const ImportOptions& options = {}) {
  return elements<T>(ir::evaluate(import(file, options), {}).at(0));
}

TEST(Reader, DecodesEveryEncoding) {
  const std::vector floats{1.5F, -2.0F};
  EXPECT_EQ(result_of<float>(constant_model(kFloat, {2}, field(9, raw(floats)))), floats);
  EXPECT_EQ(result_of<float>(constant_model(kFloat, {2}, field(4, raw(floats)))), floats);
  const std::string unpacked = "\x25" + raw<float>({1.5F}) + "\x25" + raw<float>({-2.0F});
  EXPECT_EQ(result_of<float>(constant_model(kFloat, {2}, unpacked)), floats);
  EXPECT_THAT(result_of<double>(constant_model(11, {}, field(10, raw<double>({0.1})))),
              testing::ElementsAre(0.1));
  EXPECT_THAT(result_of<std::int8_t>(constant_model(3, {2}, integer(5, -3) + field(5, "\x07"))),
              testing::ElementsAre(-3, 7));
  EXPECT_THAT(result_of<std::uint16_t>(constant_model(10, {1}, integer(5, 0x3C00))),
              testing::ElementsAre(0x3C00));
  EXPECT_THAT(result_of<std::int64_t>(constant_model(kInt64, {1}, integer(7, INT64_MIN))),
              testing::ElementsAre(INT64_MIN));
  EXPECT_THAT(result_of<std::uint32_t>(constant_model(12, {1}, integer(11, UINT32_MAX))),
              testing::ElementsAre(UINT32_MAX));
  EXPECT_THAT(result_of<std::uint8_t>(constant_model(9, {2}, field(9, "\xFF\0"s))),
              testing::ElementsAre(1, 0));
}

TEST(Reader, ExpandsSparseTensors) {
  const auto sparse = [](const Shape& index_shape, const Shape& indices) {
    return model(field(15, field(1, tensor("w", kFloat, {2}, field(9, raw<float>({5, 6})))) +
                               field(2, tensor("", kInt64, index_shape, field(9, raw(indices)))) +
                               integer(3, 2) + integer(3, 2)) +
                 output("w"));
  };
  EXPECT_THAT(result_of<float>(sparse({2}, {1, 2})), testing::ElementsAre(0, 5, 6, 0));
  EXPECT_THAT(result_of<float>(sparse({2, 2}, {0, 0, 1, 1})), testing::ElementsAre(5, 0, 0, 6));
  expect_refusal(sparse({2}, {1, 4}), ErrorCode::InvalidModel, {"index 4"});
}

TEST(Reader, LeavesRawWeightsInPlace) {
  const Bytes file = bytes_of(constant_model(kFloat, {2}, field(9, raw<float>({1, 2}))));
  const std::byte* weights = import_model(file, {}).values.at(0).data->data();
  EXPECT_TRUE(weights > file.data() && weights < file.data() + file.size());
}

TEST(Reader, RefusesBadTensors) {
  expect_refusal(constant_model(kFloat, {3}, field(9, "1234")), ErrorCode::InvalidModel,
                 {"'w'", "4 bytes", "12"});
  expect_refusal(constant_model(kFloat, {-1}, ""), ErrorCode::InvalidModel, {"negative"});
  expect_refusal(constant_model(23, {2}, field(9, "1")), ErrorCode::Unsupported, {"float4"});
  expect_refusal(constant_model(257, {}, field(9, "1234")), ErrorCode::Unsupported, {"number 257"});
  expect_refusal(constant_model(kFloat, Shape(17, 1), ""), ErrorCode::LimitExceeded, {"rank 17"});
  expect_refusal(constant_model(kFloat, {INT64_MAX, 4}, ""), ErrorCode::LimitExceeded, {"limit"});
}

TEST(Reader, NamesOtherKindsOfFile) {
  expect_refusal("", ErrorCode::EmptyFile, {"empty"});
  expect_refusal("version https://git-lfs.github.com/spec/v1\n", ErrorCode::NotAModel, {"git lfs pull"});
  expect_refusal("PK\x03\x04....", ErrorCode::NotAModel, {"PyTorch checkpoint", "torch.onnx.export"});
  expect_refusal("\x80\x02\x8a\x0a", ErrorCode::NotAModel, {"PyTorch checkpoint"});
  expect_refusal("\n<!DOCTYPE html>", ErrorCode::NotAModel, {"HTML page"});
  expect_refusal("\x89TARE\r\n\x1a", ErrorCode::NotAModel, {"Tare engine", "tare run"});
  expect_refusal("\x10\x01\0\0\0\0\0\0{\"w\""s, ErrorCode::NotAModel, {"safetensors"});
  expect_refusal("some notes\n", ErrorCode::NotAModel, {"not an ONNX model"});
  expect_refusal(integer(1, 2) + integer(2, kFloat), ErrorCode::NotAModel, {"not an ONNX model"});
}

std::string small_network() {
  return model(input("x", {1, 2, 4, 4}) +
               initializer("w", kFloat, {1, 2, 1, 1}, field(9, raw<float>({1, 2}))) +
               integers("to", {1, -1}) + node("Conv", {"x", "w"}, "c", attribute("group", integer(3, 1))) +
               node("MaxPool", {"c"}, "p", attribute("kernel_shape", integer(8, 2) + integer(8, 2))) +
               node("Reshape", {"p", "to"}, "r") + node("Softmax", {"r"}, "y") + output("y"));
}

TEST(Reader, CallsEveryPrefixTruncated) {
  const std::string file = small_network();
  for (std::size_t size = 1; size < file.size(); ++size) {
    expect_refusal(file.substr(0, size), ErrorCode::TruncatedFile, {"truncated"});
  }
}

TEST(Reader, ImportsOrRefusesDamagedFiles) {
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::string file = small_network();
    file[random() % file.size()] = static_cast<char>(trial % 2 == 0 ? random() : random() % 4);
    try {
      ir::verify(import(file));
    } catch (const Error& error) {
      ASSERT_NE(error.code(), ErrorCode::Internal) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, 2500);
}

TEST(Reader, LimitsNesting) {
  std::string graph;
  for (int depth = 0; depth < 40; ++depth)
    graph = node("If", {"c"}, "y", attribute("then_branch", field(6, graph)));
  expect_refusal(model(graph), ErrorCode::LimitExceeded, {"32 deep"});
}

class External : public testing::Test {
 protected:
  void SetUp() override {
    fs::create_directories(root / "model");
    std::ofstream(root / "blob") << "skip" << raw<float>({1, 2});
    fs::copy_file(root / "blob", root / "model/weights");
  }
  void TearDown() override { fs::remove_all(root); }

  static std::string stored_at(const std::string& location, const std::string& offset = "4",
                               const Shape& shape = {2}) {
    const auto entry = [](const char* key, const std::string& value) {
      return field(13, field(1, key) + field(2, value));
    };
    return constant_model(kFloat, shape,
                          entry("location", location) + entry("offset", offset) + integer(14, 1));
  }

  const fs::path root = fs::path(testing::TempDir()) / ("tare-external-" + std::to_string(getpid()));
  const ImportOptions options{.external = std::make_shared<ExternalData>(root / "model/model.onnx")};
};

TEST_F(External, ReadsFilesAndLinksWithinTheFolder) {
  fs::create_symlink("weights", root / "model/link");
  EXPECT_THAT(result_of<float>(stored_at("weights"), options), testing::ElementsAre(1, 2));
  EXPECT_THAT(result_of<float>(stored_at("./link"), options), testing::ElementsAre(1, 2));
}

TEST_F(External, FollowsNoLinkOutOfTheFolder) {
  fs::create_symlink("../blob", root / "model/link");
  fs::create_directory_symlink("..", root / "model/up");
  fs::create_directories(root / "model-twin");
  fs::copy_file(root / "blob", root / "model-twin/weights");
  for (const char* location : {"link", "up/blob", "up/model-twin/weights"})
    expect_refusal(stored_at(location), ErrorCode::InvalidModel, {"leads out of the model's folder"},
                   options);
}

TEST_F(External, ReadsAHubsCache) {
  fs::create_directories(root / "store");
  fs::copy_file(root / "blob", root / "store/one");
  fs::copy_file(root / "blob", root / "store/two");
  fs::create_symlink("../store/one", root / "model/linked.onnx");
  fs::create_symlink("../store/two", root / "model/data");
  fs::create_symlink("../blob", root / "model/stray");
  const ImportOptions cached{.external = std::make_shared<ExternalData>(root / "model/linked.onnx")};
  EXPECT_THAT(result_of<float>(stored_at("data"), cached), testing::ElementsAre(1, 2));
  expect_refusal(stored_at("stray"), ErrorCode::InvalidModel, {"leads out of the model's folder"}, cached);
}

TEST_F(External, StaysUnderTheFolder) {
  for (const std::string& location : {"../blob"s, "a/../../blob"s, (root / "blob").string(), ""s}) {
    expect_refusal(stored_at(location), ErrorCode::InvalidModel, {"under the model's folder"}, options);
  }
}

TEST_F(External, NamesWhatIsMissing) {
  expect_refusal(stored_at("absent"), ErrorCode::FileNotFound, {"model/absent is missing", "copy"}, options);
  expect_refusal(stored_at("weights", "8"), ErrorCode::TruncatedFile, {"'weights'", "12 bytes", "16"},
                 options);
  expect_refusal(stored_at("weights", "-4"), ErrorCode::InvalidModel, {"offset is '-4'"}, options);
  expect_refusal(stored_at("weights"), ErrorCode::InvalidArgument, {"build from the model's path"});
}

TEST_F(External, ReachesPastFourGigabytes) {
  constexpr std::int64_t kOffset = std::int64_t{5} << 30;
  std::ofstream(root / "model/sparse").seekp(kOffset) << raw<float>({3, 4});
  EXPECT_THAT(result_of<float>(stored_at("sparse", std::to_string(kOffset)), options),
              testing::ElementsAre(3, 4));
  const ir::Graph whole = import(stored_at("sparse", "0", {kOffset / 4}), options);
  EXPECT_EQ(whole.values.at(0).data->size(), kOffset);
}

}  // namespace
}  // namespace tare::onnx::protos
