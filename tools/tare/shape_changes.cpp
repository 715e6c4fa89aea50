#include "shape_changes.h"

#include <numeric>

namespace tare::cli {
namespace {

constexpr std::size_t kAlignment = 16, kOffsets = 256;

}  // namespace

ShapeChanges::ShapeChanges(Engine engine) : engine_(std::move(engine)), context_(engine_.create_context()) {
  context_.tolerate(Tolerated::All, [](LogLevel, std::string_view) {});  // the inputs are never written
  for (const auto* tensors : {&engine_.info().inputs, &engine_.info().outputs}) {
    for (const TensorInfo& tensor : *tensors)
      buffers_.emplace_back(tensor.name, engine_.allocate(tensor.max_bytes + kOffsets * kAlignment));
  }
  for (const ProfileInfo& profile : engine_.info().profiles) {
    InputShapes largest;
    for (const TensorInfo& input : profile.inputs) largest[input.name] = input.range.max;
    if (takes(largest)) run(largest, 0);
  }
}

void ShapeChanges::run_next() {
  const std::vector<ProfileInfo>& profiles = engine_.info().profiles;
  const ProfileInfo& profile = profiles[random_() % profiles.size()];
  InputShapes shapes = draw_shapes(profile);
  // Few shapes may pass the model's own checks.
  constexpr int kMostDraws = 200;
  for (int draws = 1; draws < kMostDraws && !takes(shapes); ++draws) shapes = draw_shapes(profile);
  if (!takes(shapes)) {
    for (const TensorInfo& input : profile.inputs) shapes[input.name] = input.range.opt;
  }
  run(shapes, random_() % kOffsets * kAlignment);
}

// Sizes may depend on each other, or go in steps, so the engine judges each one as it is drawn.
InputShapes ShapeChanges::draw_shapes(const ProfileInfo& profile) {
  InputShapes shapes;
  const auto is_taken = [&] {
    try {
      engine_.info(shapes);
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  for (const TensorInfo& input : profile.inputs) shapes[input.name] = input.shape;
  for (const TensorInfo& input : profile.inputs) {
    for (std::size_t axis = 0; axis < input.shape.size(); ++axis) {
      const std::int64_t least = input.range.min[axis], span = input.range.max[axis] - least;
      if (input.shape[axis] >= 0 || span <= 0) continue;
      const auto drawn = static_cast<std::int64_t>(random_() % (span + 1));
      const std::int64_t step = std::gcd(input.range.opt[axis] - least, span);
      for (const std::int64_t size : {least + drawn, least + drawn / step * step, std::int64_t{-1}}) {
        shapes[input.name][axis] = size;
        if (size == -1 || is_taken()) break;
      }
    }
  }
  const EngineInfo whole = engine_.info(shapes);
  for (const TensorInfo& input : whole.inputs) shapes[input.name] = input.shape;
  return shapes;
}

bool ShapeChanges::takes(const InputShapes& shapes) try {
  for (const auto& [name, shape] : shapes) context_.set_shape(name, shape);
  context_.profile();
  return true;
} catch (const Error&) {
  return false;
}

void ShapeChanges::run(const InputShapes& shapes, std::size_t offset) {
  for (const auto& [name, shape] : shapes) context_.set_shape(name, shape);
  for (const auto& [name, memory] : buffers_)
    context_.bind(name, static_cast<std::byte*>(memory.data()) + offset, memory.size() - offset);
  context_.enqueue();
  context_.synchronize();
}

}  // namespace tare::cli
