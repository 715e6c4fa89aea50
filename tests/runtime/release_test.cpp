// Which releases of a pool's blocks wait, on the driver's double, whose work runs only when someone waits.
#include "runtime/fake_gpu_test.h"
#include "tare/pool.h"
#include "tare/queue.h"

namespace tare::testing {
namespace {

class Release : public FakeGpuTest {
 protected:
  DeviceMemory busy_block() {
    DeviceMemory block(pool, 1024);
    queue.copy_to_device(block.data(), source.data(), source.size());
    return block;
  }

  std::shared_ptr<Pool> pool = Pool::create(4 << 20);
  DeviceMemory source = allocate_pinned(1024);
  Queue queue;
};

TEST_F(Release, WaitsForTheGpu) {
  busy_block();
  EXPECT_FALSE(fake_cuda::has_pending_work());
}

TEST_F(Release, InStreamOrderWaitsOnlyWhenThePagesAreNeeded) {
  pool->release_after(busy_block(), queue.stream());
  const DeviceMemory other(pool, 1);
  EXPECT_TRUE(fake_cuda::has_pending_work());
  const DeviceMemory same_pages(pool, 1);
  EXPECT_FALSE(fake_cuda::has_pending_work());
}

TEST_F(Release, OfOneCopyLeavesTheLastToWait) {
  DeviceMemory kept = busy_block();
  pool->release_after(kept, queue.stream());
  EXPECT_EQ(pool->free_bytes(), pool->capacity() / 2);
  kept = {};
  EXPECT_FALSE(fake_cuda::has_pending_work());
}

TEST_F(Release, OfAnEnginesOwnBlocksNeverWaitsForOtherWork) {
  const Engine engine = Engine::load(sample_bytes(), {.allocator = Pool::create(32 << 20)});
  const int waits = fake.calls["cuMemFreeHost"];
  engine.create_context().run(SampleData(8).inputs());
  EXPECT_EQ(fake.calls["cuMemFreeHost"], waits);
}

}  // namespace
}  // namespace tare::testing
