// Scan, Sort, Scatter and Suppress against the reference evaluation.
#include <gmock/gmock.h>

#include "cpu/harness.h"
#include "ir/routines/scan.h"
#include "support/routine_cases.h"

namespace tare::cpu_test {
namespace {

TEST(CpuRoutines, MatchTheReferenceExactly) {
  for (const testing::RoutineCase& test : testing::routine_cases()) {
    SCOPED_TRACE(test.name);
    Model model;
    const auto input = [&](const Dims& shape, DataType type) { return model.input(shape, type); };
    for (const ir::ValueId result : test.write(model.build, input)) model.expose(result);
    EXPECT_THAT(model.kernels(), ::testing::Contains(::testing::StartsWith(test.kernel)));
    model.check({}, test.sizes);
  }
}

TEST(CpuRoutines, MalformedRecordsAreRefused) {
  using Routine = format::CpuRoutineT;
  const std::vector<std::pair<std::string, std::function<void(Routine&)>>> faults{
      {"unknown kind", [](Routine& routine) { routine.kind = format::CpuRoutineKind{9}; }},
      {"wrong lengths", [](Routine& routine) { routine.kind = format::CpuRoutineKind::Suppress; }},
      {"no expression 999", [](Routine& routine) { routine.sizes[1] = 999; }},
      {"no buffer 999", [](Routine& routine) { routine.inputs[0] = 999; }},
      {"read-only", [](Routine& routine) { routine.outputs = routine.inputs; }},
      {"wrong type", [](Routine& routine) { routine.type = static_cast<std::uint8_t>(DataType::Int32); }},
      {"wrong combiner", [](Routine& routine) { routine.combiner = format::CpuCombiner::Min; }}};
  Model model;
  model.expose(ir::scan(model.build, ir::Op::Add, model.input({2, 3})));
  for (const auto& [message, damage] : faults) {
    format::Image image = model.lower();
    damage(*image.description.profiles.front()->steps[0]->work.AsCpuWork()->task.AsCpuRoutine());
    EXPECT_THAT([&] { format::serialize_engine(image); },
                ::testing::ThrowsMessage<Error>(::testing::HasSubstr(message)));
  }
}

}  // namespace
}  // namespace tare::cpu_test
