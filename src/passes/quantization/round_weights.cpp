#include "passes/quantization/round_weights.h"

#include <algorithm>
#include <cmath>

#include "base/float16.h"
#include "base/float8.h"
#include "base/parallel.h"
#include "ir/core/indexing.h"
#include "ir/core/quantization.h"
#include "passes/editing.h"

namespace tare::passes {
namespace {

using namespace ir;

// With an FP16 scale for each, a weight takes 4.25 bits.
constexpr std::int64_t kInt4Block = 64;

// Ties go to even.
float nearest_step(float steps, float low, float high) {
  return (std::clamp(steps, low, high) + 0x1.8p23F) - 0x1.8p23F;
}

// The weight of the largest magnitude goes to the end that has one more code, so a scale may be negative.
// With so few codes, clipping it a little often costs less than coarser steps do.
float choose_int4_scale(std::span<const float> block, float extreme) {
  float best = 1, least = INFINITY;
  for (const float reach : {8.0F, 7.5F, 8.5F, 9.0F, 9.5F}) {
    const float exact = extreme / -reach, half = half_to_float(float_to_half(exact));
    const float scale = std::fabs(half - exact) <= std::fabs(exact) / 32 ? half : exact;
    float error = 0;
    for (const float weight : block) {
      const float off = nearest_step(weight / scale, -8, 7) * scale - weight;
      error += off * off;
    }
    if (error < least) least = error, best = scale;
  }
  return best;
}

// Returns the scale.
float round_block(std::span<const float> block, DataType type, std::byte* codes) {
  const float extreme = *std::ranges::max_element(block, {}, [](float weight) { return std::fabs(weight); });
  const float top = is_float8(type) ? largest_float8(type) : static_cast<float>(highest_of(type));
  float scale = 1;
  if (std::fabs(extreme) > 0x1p-100F)
    scale = type == DataType::Int4 ? choose_int4_scale(block, extreme) : std::fabs(extreme) / top;
  for (const float weight : block) {
    *codes++ = is_float8(type)
                   ? std::byte{float_to_float8(weight / scale, DataType::Float8E4M3FN)}
                   : static_cast<std::byte>(static_cast<int>(nearest_step(weight / scale, -top - 1, top)));
  }
  return scale;
}

}  // namespace

std::optional<ValueId> round_weights(GraphBuilder& builder, const View& weights, DataType type) {
  Graph& graph = builder.graph();
  const std::vector<float> floats = read_floats(graph, weights);
  if (!std::ranges::all_of(floats, [](float weight) { return std::isfinite(weight); })) return std::nullopt;
  const std::int64_t rows = weights.shape[0].constant(), length = std::ssize(floats) / rows;
  const std::int64_t block = type == DataType::Int4 ? kInt4Block : length, blocks = ceil_div(length, block);
  std::vector<std::byte> rounded(floats.size());
  std::vector<float> steps(rows * blocks);
  parallel_for(rows, [&](std::size_t row) {
    for (std::int64_t first = 0; first < length; first += block) {
      const auto part = std::span(floats).subspan(row * length + first, std::min(block, length - first));
      steps[row * blocks + first / block] = round_block(part, type, &rounded[row * length + first]);
    }
  });
  const Value old = graph[weights.value];
  const ValueId codes = builder.constant(old.name, type, weights.shape, Bytes(std::move(rounded)));
  const ValueId scales = add_floats(graph, old.name + " scales", DataType::Float32, {rows, blocks}, steps);
  return builder.map(old.type, weights.shape, [&](BodyBuilder& body, const Dims& at) {
    const Ref code = body.load(codes, at);
    const Ref scale = body.load(scales, Dims{at[0], blocks > 1 ? floor_div(at[1], block) : 0});
    return dequantize(body, code, scale, body.number(DataType::Float32, 0));
  });
}

}  // namespace tare::passes
