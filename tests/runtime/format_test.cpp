#include <cstring>
#include <fstream>
#include <random>

#include "base/file.h"
#include "format/exprs.h"
#include "format/header.h"
#include "format/reader.h"
#include "fuzz/reseal.h"
#include "runtime/fake_gpu_test.h"
#include "tare/pool.h"

namespace tare::testing {
namespace {

using namespace ::testing;
using format::ExprOp;

using File = std::vector<std::byte>;

File file_of(std::string_view text) {
  const auto bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

auto reading(File file) {
  return [file = std::move(file)] { inspect(file); };
}

format::Image image_with_maps() {
  format::Image image = sample_image({.max_rows = 64, .weights_bytes = 8448});
  add_tensor_map_step(image);
  return image;
}

format::Header header_of(const File& file) {
  format::Header header;
  std::memcpy(static_cast<void*>(&header), file.data(), sizeof header);
  return header;
}

TEST(Format, AFileHoldsWhatWasWritten) {
  const format::Image image = image_with_maps();
  const std::filesystem::path path = TempDir() + "format_test_" + std::to_string(getpid()) + ".tare";
  format::write_engine(image, path);
  const Bytes file = read_file(path);
  std::filesystem::remove(path);
  EXPECT_TRUE(std::ranges::equal(file.span(), format::serialize_engine(image)));

  const format::EngineFile read = format::read_engine(format::EngineSource::in_memory(file.span()));
  EXPECT_EQ(read.engine().target()->str(), "sm_90");
  File weights;
  format::read_weights(read, [&](auto chunk) { weights.insert(weights.end(), chunk.begin(), chunk.end()); });
  ASSERT_EQ(weights.size(), 8448);
  EXPECT_TRUE(std::ranges::equal(std::span(weights).subspan(8192, 16), image.weights[0].bytes.span()));
  EXPECT_EQ(std::ranges::count(std::span(weights).first(8192), std::byte{0}), 8192);
  EXPECT_TRUE(
      std::ranges::equal(read.code.span().first(image.code[0].bytes.size()), image.code[0].bytes.span()));
  EXPECT_THAT([&] { inspect(path); }, fails_with(ErrorCode::FileNotFound, path.string()));
}

// The allocator is called between the reading of the description and that of the weights.
TEST(Format, AFileThatChangesDuringALoadIsAnError) {
  struct Meddler final : Allocator {
    explicit Meddler(std::function<void()> change) : Allocator(0), meddle(std::move(change)) {}
    void* allocate(std::size_t bytes) override {
      meddle();
      return pool->allocate(bytes);
    }
    void release(void* address, std::size_t bytes) noexcept override { pool->release(address, bytes); }

    std::function<void()> meddle;
    std::shared_ptr<Pool> pool = Pool::create(16 << 20);
  };
  for (const bool grows_back : {false, true}) {
    const SampleFile file({.weights_bytes = 4 << 20});
    const auto meddler = std::make_shared<Meddler>([&] {
      const std::uintmax_t size = std::filesystem::file_size(file.path);
      std::filesystem::resize_file(file.path, size / 2);
      if (grows_back) std::filesystem::resize_file(file.path, size + 1);
    });
    EXPECT_THAT([&] { Engine::load(file.path, {.allocator = meddler}); },
                fails_with(ErrorCode::TruncatedFile, file.path.string(), "while it was being read"));
  }
}

TEST(Format, ReadsFromAnyAlignment) {
  File file = sample_bytes();
  file.insert(file.begin(), std::byte{0});
  EXPECT_EQ(inspect(std::span(file).subspan(1)).inputs.size(), 2);
}

TEST(Format, NamesForeignFiles) {
  using namespace std::string_view_literals;
  EXPECT_THAT(reading({}), fails_with(ErrorCode::EmptyFile, "empty"));
  EXPECT_THAT(reading(file_of("hello")), fails_with(ErrorCode::NotAnEngine, "not a Tare engine"));
  EXPECT_THAT(reading(file_of("\x08\x0a\x12\x07pytorch")),
              fails_with(ErrorCode::NotAnEngine, "ONNX", "tare build"));
  EXPECT_THAT(reading(file_of("version https://git-lfs")),
              fails_with(ErrorCode::NotAnEngine, "git lfs pull"));
  for (const std::string_view plan : {"ftrt\0\0\0\0"sv, "ptrt\0\0\0\0"sv, "\2\0\0\0{}ftrt"sv}) {
    EXPECT_THAT(reading(file_of(plan)), fails_with(ErrorCode::TensorRtPlan, "rebuild from the ONNX file"));
  }
  File newer = sample_bytes();
  newer[offsetof(format::Header, version)] = std::byte{99};
  EXPECT_THAT(reading(newer), fails_with(ErrorCode::NewerFormat, "version 99", "upgrade"));
}

TEST(Format, NoticesEveryTruncationAndEveryChangedByte) {
  File file = sample_bytes();
  for (std::size_t size = 1; size < file.size(); ++size) {
    ASSERT_THAT(reading({file.begin(), file.begin() + size}),
                fails_with(ErrorCode::TruncatedFile, "truncated"));
  }
  for (std::size_t i = 0; i < file.size(); ++i) {
    File changed = file;
    changed[i] ^= std::byte{0x10};
    const ErrorCode code = i < 8    ? ErrorCode::NotAnEngine
                           : i < 12 ? ErrorCode::NewerFormat
                                    : ErrorCode::DamagedFile;
    ASSERT_THAT(reading(changed), fails_with(code, "")) << "byte " << i;
  }
  file.emplace_back();
  EXPECT_THAT(reading(file), fails_with(ErrorCode::DamagedFile, "1 stray"));
}

TEST(Format, RefusesToWriteEachInvalidRecord) {
  struct Records {
    format::EngineT& engine;
    format::ProfileT& profile = *engine.profiles[0];
    format::LaunchT& launch = *profile.steps[1]->work.AsLaunch();
    format::TensorMapT& tiled = *profile.steps[2]->work.AsLaunch()->arguments[0]->map;
    format::TensorMapT& im2col = *profile.steps[2]->work.AsLaunch()->arguments[1]->map;
  };
  const std::vector<std::pair<const char*, void (*)(Records&)>> faults{
      {"no profile", [](Records& r) { r.engine.profiles.clear(); }},
      {"outside the code", [](Records& r) { r.engine.kernels[0]->cubin_offset = UINT64_MAX; }},
      {"no work for a CPU", [](Records& r) { r.engine.architecture = 0; }},
      {"range 1:8:7", [](Records& r) { r.profile.symbols[0]->max = 7; }},
      {"'x' takes 1040 bytes", [](Records& r) { r.profile.symbols[0]->max = 65; }},
      {"no symbol 1", [](Records& r) { r.profile.exprs.emplace_back(1, 0, 0, ExprOp::Symbol); }},
      {"before its operands", [](Records& r) { r.profile.exprs.emplace_back(0, 0, 999, ExprOp::Add); }},
      {"divides by 0", [](Records& r) { r.profile.exprs.emplace_back(0, 0, 1, ExprOp::Mod); }},
      {"two tensors", [](Records& r) { r.profile.inputs[1]->name = "x"; }},
      {"unknown type", [](Records& r) { r.profile.outputs[0]->type = 8; }},
      {"no expression", [](Records& r) { r.profile.outputs[0]->shape[0] = 999; }},
      {"no input or output", [](Records& r) { r.profile.buffers[0]->place = 2; }},
      {"misaligned", [](Records& r) { r.profile.buffers[3]->place = 16; }},
      {"passes the end", [](Records& r) { r.profile.buffers[4]->place = 256; }},
      {"no kernel", [](Records& r) { r.launch.kernel = 3; }},
      {"three sizes", [](Records& r) { r.launch.grid.pop_back(); }},
      {"1025 threads", [](Records& r) { r.launch.threads = 1025; }},
      {"clusters of 3", [](Records& r) { r.launch.cluster = 3; }},
      {"no buffer", [](Records& r) { r.launch.arguments[0]->buffer = 99; }},
      {"strides", [](Records& r) { r.tiled.strides.clear(); }},
      {"stride of 63", [](Records& r) { r.tiled.strides[0] = r.tiled.extents[1]; }},
      {"leaves 'mapped'", [](Records& r) { r.tiled.extents[1] = r.tiled.extents[0]; }},
      {"box is 257", [](Records& r) { r.tiled.box[1] = 257; }},
      {"swizzle of 32", [](Records& r) { r.tiled.swizzle_bytes = 32; }},
      {"element stride is 9", [](Records& r) { r.im2col.element_strides[1] = 9; }},
      {"lower corner is -129", [](Records& r) { r.im2col.lower_corner[0] = -129; }},
      {"upper corner", [](Records& r) { r.im2col.upper_corner.clear(); }}};
  for (const auto& [words, spoil] : faults) {
    format::Image image = image_with_maps();
    Records records{image.description};
    spoil(records);
    EXPECT_THAT([&] { format::serialize_engine(image); }, fails_with(ErrorCode::Internal, words));
  }
}

TEST(Format, ExpressionsRoundDownAndNeverWrap) {
  format::ProfileT record;
  record.exprs = {{0, 0, 0, ExprOp::Symbol}, {4, 0, 0, ExprOp::Constant}};
  for (const ExprOp op :
       {ExprOp::Add, ExprOp::Mul, ExprOp::FloorDiv, ExprOp::Mod, ExprOp::Min, ExprOp::Max}) {
    record.exprs.emplace_back(0, 0, 1, op);
  }
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(format::Profile::Pack(builder, &record));
  const auto evaluate = [&](std::int64_t symbol) {
    return format::evaluate_exprs(*flatbuffers::GetRoot<format::Profile>(builder.GetBufferPointer()),
                                  {&symbol, 1});
  };
  EXPECT_THAT(evaluate(-7), ElementsAre(-7, 4, -3, -28, -2, 1, -7, 4));
  EXPECT_THAT([&] { evaluate(INT64_MAX / 2); }, fails_with(ErrorCode::LimitExceeded, "overflows"));
}

using FormatProperty = FakeGpuTest;

// Most telling under the sanitisers. The kernels are renamed so that the double runs none of them.
TEST_F(FormatProperty, AnyDescriptionIsRefusedOrSafeToLaunch) {
  format::Image image = image_with_maps();
  for (const auto& kernel : image.description.kernels) kernel->entry = "idle";
  const File original = format::serialize_engine(image);
  const format::Section section = header_of(original).sections[format::kDescription];
  std::mt19937 random(1);
  int refused = 0, ran = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    File file = original;
    for (unsigned changes = 1 + random() % 3; changes > 0; --changes) {
      file[section.offset + random() % section.bytes] =
          static_cast<std::byte>(random() % 2 ? random() : random() % 4);
    }
    reseal(file);
    try {
      Engine::load(file).create_context().run(SampleData(8).inputs());
      ++ran;
    } catch (const Error& error) {
      ASSERT_NE(error.code(), ErrorCode::Internal) << error.what();
      refused += error.code() == ErrorCode::DamagedFile ? 1 : 0;
    }
  }
  EXPECT_GT(refused, 5000);
  EXPECT_GT(ran, 500);
}

}  // namespace
}  // namespace tare::testing
