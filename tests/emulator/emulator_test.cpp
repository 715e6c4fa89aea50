// The faults that the emulator must find. The kernels' own tests show that it computes rightly.
#include <gmock/gmock.h>

#include "emulator/kernel.h"

namespace emulator {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// Runs a block of two warps. %rd0 is the address of 64 words, %rd1 that of the thread's own, %r0 the thread's
// number and %r1 the address of its own word in shared memory.
std::array<std::uint32_t, 64> run(const std::string& statements, bool starts_early = false,
                                  std::optional<Access> level = {}) {
  const Kernel kernel(R"(.visible .entry test(.param .u64 words) {
    .reg .b32 %r<8>; .reg .b64 %rd<4>; .reg .pred %p; .shared .align 16 .b8 tile[256];
    ld.param.u64 %rd0, [words]; mov.u32 %r0, %tid.x; mad.wide.u32 %rd1, %r0, 4, %rd0;
    mov.u32 %r1, tile; mad.lo.s32 %r1, %r0, 4, %r1;)" +
                      statements + "ret; }");
  alignas(16) std::array<std::uint32_t, 64> words{};
  const Range memory{reinterpret_cast<std::uintptr_t>(words.data()), sizeof words};
  Grid grid{.parameters = std::vector<std::byte>(8),
            .blocks = 1,
            .threads = 64,
            .starts_early = starts_early,
            .find_allocation = [&](std::uint64_t) { return memory; },
            .cluster = std::vector<Block>(1)};
  std::memcpy(grid.parameters.data(), &memory.start, 8);
  // An earlier kernel of the level has touched the first word.
  if (level)
    (level == Access::Read ? grid.level.emplace().read : grid.level.emplace().written)[memory.start / 64] =
        15ULL << memory.start % 64;
  kernel.run(grid);
  return words;
}

auto fails_with(const std::string& text) { return ThrowsMessage<Fault>(HasSubstr(text)); }

TEST(Emulator, FindsBadAddresses) {
  EXPECT_EQ(run("st.global.u32 [%rd1], %r0;")[63], 63);
  EXPECT_THAT([] { run("st.global.u32 [%rd1+4], %r0;"); }, fails_with("outside every allocation in warp 1"));
  EXPECT_THAT([] { run("ld.global.u32 %r2, [%rd0+2];"); }, fails_with("misaligned"));
  EXPECT_THAT([] { run("ld.shared.u32 %r2, [%r1+4];"); }, fails_with("outside shared memory"));
}

TEST(Emulator, FindsAWriteBeforeTheWaitForInputs) {
  EXPECT_EQ(run("griddepcontrol.wait; st.global.u32 [%rd1], %r0;", true)[5], 5);
  EXPECT_THAT([] { run("st.global.u32 [%rd1], %r0; griddepcontrol.wait;", true); },
              fails_with("before the wait"));
}

TEST(Emulator, FindsARaceWithinALevel) {
  const std::string load = "fence.acq_rel.gpu; ld.global.u32 %r2, [%rd1];",
                    store = "fence.acq_rel.gpu; st.global.u32 [%rd1], %r0;";
  EXPECT_EQ(run(load + "st.global.u32 [%rd0+4], 7;", true, Access::Read)[1], 7);
  EXPECT_THAT([&] { run(load, true, Access::Write); }, fails_with("a race"));
  EXPECT_THAT([&] { run(store, true, Access::Read); }, fails_with("a race"));
  EXPECT_THAT([&] { run(load, true); }, fails_with("no kernel leads"));
}

TEST(Emulator, AMissingBarrierOrWaitGivesPoison) {
  const std::string read_last = "ld.shared.u32 %r2, [tile+252]; st.global.u32 [%rd1], %r2;";
  EXPECT_EQ(run("st.shared.u32 [%r1], %r0; bar.sync 0;" + read_last)[0], 63);
  EXPECT_EQ(run("st.shared.u32 [%r1], %r0;" + read_last)[0], 0xFFFFFFFF);
  const std::string copy = "cp.async.ca.shared.global [%r1], [%rd1], 4; cp.async.commit_group;";
  EXPECT_EQ(run(copy + "cp.async.wait_group 0; bar.sync 0;" + read_last)[0], 0);
  EXPECT_EQ(run(copy + "cp.async.wait_group 1; bar.sync 0;" + read_last)[0], 0xFFFFFFFF);
}

TEST(Emulator, FindsADeadlock) {
  EXPECT_THAT(
      [] { run("mbarrier.init.shared.b64 [tile], 1; mbarrier.try_wait.parity.shared.b64 %p, [tile], 0;"); },
      fails_with("a deadlock"));
}

TEST(Emulator, NamesAnInstructionThatItLacks) {
  EXPECT_THAT([] { run("atom.global.add.u32 %r2, [%rd0], 1;"); },
              fails_with("lacks the instruction atom.global"));
}

}  // namespace
}  // namespace emulator
