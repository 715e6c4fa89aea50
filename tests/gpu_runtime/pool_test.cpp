#include <optional>

#include "gpu_runtime/gpu_test.h"
#include "tare/gpu.h"
#include "tare/model_set.h"
#include "tare/queue.h"

namespace tare::testing {
namespace {

using Pools = GpuTest;

constexpr std::size_t kMiB = std::size_t{1} << 20;

TEST_F(Pools, ALoadFitsInScatteredPagesWhileAContextRuns) {
  const SampleOptions large = for_this_gpu({.weights_bytes = 20 * kMiB});
  const std::size_t page = Pool::create(1)->page_bytes();
  const std::size_t needed = Pool::create(1)->bytes_for(inspect(sample_bytes(large)));
  const auto pool = Pool::create(2 * needed + 5 * page);
  const SampleData data(4096);
  Context running = load({}, {.allocator = pool}).create_context();
  running.run(data.inputs());

  std::vector<DeviceMemory> blocks;
  while (pool->free_bytes() > 0) blocks.emplace_back(pool, 1);
  for (std::size_t i = 0; i < blocks.size(); i += 2) blocks[i] = {};
  ASSERT_EQ(pool->free_bytes(), needed);

  on_threads(2, [&](int thread) {
    for (int round = 0; round < 5; ++round) {
      if (thread == 0) {
        for (int run = 0; run < 50; ++run) ASSERT_EQ(floats(running.run(data.inputs())[0]), data.y);
      } else {
        Context context = load(large, {.allocator = pool}).create_context();
        EXPECT_EQ(floats(context.run(data.inputs())[0]), data.y);
        EXPECT_EQ(pool->free_bytes(), 0);
      }
    }
  });
}

TEST_F(Pools, ThePoolOutlivesItsOwnerAndWorkInFlight) {
  const std::uint64_t before = gpu_status().memory.tare;
  {
    const Engine engine = load({}, {.allocator = Pool::create(32 * kMiB)});
    const BoundSample tensors(engine, SampleData(4096));
    EXPECT_EQ(gpu_status().memory.tare, before + 32 * kMiB);
    std::optional context = engine.create_context();
    tensors.bind_to(*context);
    for (int run = 0; run < 200; ++run) context->enqueue();
    context.reset();
    EXPECT_TRUE(tensors.is_right());
  }
  EXPECT_EQ(gpu_status().memory.tare, before);
}

// The double reports a kernel that runs on released memory, and a GPU faults.
TEST_F(Pools, ABufferMayBeReleasedWhileWorkUsesIt) {
  const auto pool = Pool::create(1);
  const Engine engine = load();
  const SampleData data(4096);
  const BoundSample tensors(engine, data);
  Context context = engine.create_context();
  tensors.bind_to(context);
  Queue queue;
  for (const bool in_stream_order : {false, true, true, false}) {
    DeviceMemory x(pool, data.x.size() * sizeof(float));
    queue.copy_to_device(x.data(), data.x.data(), x.size());
    context.bind("x", x.data(), x.size());
    for (int run = 0; run < 300; ++run) context.enqueue(queue.stream());
    if (in_stream_order) pool->release_after(std::move(x), queue.stream());
    x = {};
    EXPECT_EQ(pool->free_bytes(), pool->capacity());
  }
  context.synchronize();
  EXPECT_TRUE(tensors.is_right());
  EXPECT_THAT([&] { pool->release_after(engine.allocate(16), nullptr); },
              fails_with(ErrorCode::InvalidArgument, "not of this pool"));
}

TEST_F(Pools, SixModelsShareTheRoomOfThreeAmongThreads) {
  const SampleFile file(for_this_gpu());
  ModelSet models(Pool::create(3 * Pool::create(1)->bytes_for(inspect(file.path))));
  for (int model = 0; model < 6; ++model) models.add(std::to_string(model), file.path);
  on_threads(5, [&](int thread) {
    for (int request = 0; request < 30; ++request) {
      const SampleData data(1 + request, thread);
      ASSERT_EQ(floats(models.run(std::to_string((thread + request / 2) % 6), data.inputs())[0]), data.y);
    }
  });
  const ModelSet::Status status = models.status();
  EXPECT_EQ(status.loaded.size(), 3);
  EXPECT_EQ(status.loads, status.evictions + 3);
  EXPECT_GE(status.evictions, 3);
}

TEST_F(Pools, AskingForTooMuchLeavesTheGpuUsable) {
  const Engine engine = load();
  const std::uint64_t too_much = 2 * gpu_status().memory.total;
  EXPECT_THAT([&] { Pool::create(too_much); }, fails_with(ErrorCode::OutOfMemory, "is needed", "is free"));

  const SampleData data(8);
  EXPECT_EQ(floats(engine.create_context().run(data.inputs())[0]), data.y);
}

}  // namespace
}  // namespace tare::testing
