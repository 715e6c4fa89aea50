#include "gpu_runtime/gpu_test.h"
#include "trtexec/sample_streams.h"

namespace tare::testing {
namespace {

using trtexec::Transfers;

class InferenceStreams : public GpuTest, public ::testing::WithParamInterface<std::tuple<Transfers, bool>> {};

TEST_P(InferenceStreams, EachGivesItsOwnAnswerAndItsPhasesFollowOneAnother) {
  const auto [transfers, has_threads] = GetParam();
  const Engine engine = load();
  const std::vector data{SampleData(4096, 1), SampleData(33, 2), SampleData(1, 3)};
  std::vector<trtexec::InferenceStream> streams;
  streams.reserve(data.size());
  for (const SampleData& own : data) streams.push_back(sample_stream(engine, own, transfers));

  const trtexec::Trace trace = trtexec::time_queries(streams, 0, exactly(25, has_threads));
  ASSERT_EQ(trace.queries.size(), 75);
  for (const trtexec::Query& query : trace.queries) {
    const std::vector times{
        0.0,          query.h2d.start, query.h2d.end, query.compute.start, query.compute.end, query.d2h.start,
        query.d2h.end};
    EXPECT_TRUE(std::ranges::is_sorted(times)) << ::testing::PrintToString(times);
    EXPECT_GT(query.compute.ms(), 0);
  }
  for (std::size_t stream = 0; stream < streams.size(); ++stream)
    EXPECT_EQ(floats(streams[stream].outputs().at(0)), data[stream].y);
}

INSTANTIATE_TEST_SUITE_P(Trtexec, InferenceStreams,
                         ::testing::Combine(::testing::Values(Transfers::Overlapped, Transfers::Serial,
                                                              Transfers::None),
                                            ::testing::Bool()));

}  // namespace
}  // namespace tare::testing
