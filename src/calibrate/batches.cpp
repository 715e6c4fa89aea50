#include "calibrate/batches.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace tare::calibrator {
namespace {

// More would only take more memory.
constexpr std::int64_t kMostRowsInBatch = 8;

std::int64_t count_of(const Shape& shape) { return product(Dims(shape.begin(), shape.end())).constant(); }

std::string range_text(const Dims& shape) {
  std::vector<std::string> sizes;
  for (const Dim& size : shape)
    sizes.push_back(size.is_constant() ? size.text()
                                       : fmt::format("({} to {})", size.lowest(), size.highest()));
  return shape.empty() ? "scalar" : join(sizes, "x");
}

Tensor in_type_of(const ir::Value& input, Tensor given) {
  if (size_of(given.type) == 0 || std::ranges::any_of(given.shape, [](auto size) { return size < 0; }) ||
      given.data.size() != count_of(given.shape) * size_of(given.type))
    fail(ErrorCode::InvalidArgument, "its {} bytes are no {} {}", given.data.size(), name_of(given.type),
         shape_text(given.shape));
  // Whole numbers for a float are often pictures that have not been normalised.
  if (is_float(given.type) != is_float(input.type))
    fail(ErrorCode::InvalidArgument, "it is {}, but the model takes {}; prepare it as the model's inputs are",
         name_of(given.type), name_of(input.type));
  if (given.shape.size() + 1 == input.shape.size()) given.shape.insert(given.shape.begin(), 1);
  Tensor tensor{input.name, input.type, given.shape,
                std::vector<std::byte>(count_of(given.shape) * size_of(input.type))};
  for (std::size_t i = 0; i < tensor.data.size() / size_of(input.type); ++i) {
    const ir::Scalar value = ir::read_scalar(&given.data[i * size_of(given.type)], given.type);
    ir::write_scalar(&tensor.data[i * size_of(input.type)], input.type, value);
    const ir::Scalar stored = ir::read_scalar(&tensor.data[i * size_of(input.type)], input.type);
    if (!std::isfinite(stored.real))
      fail(ErrorCode::InvalidArgument, "element {} is {}, which is not finite as {}; remove that sample", i,
           value.real, name_of(input.type));
    if (stored.integer != value.integer)
      fail(ErrorCode::InvalidArgument, "element {} is {}, which {} cannot hold", i, value.integer,
           name_of(input.type));
  }
  return tensor;
}

// The first input that has a first axis counts the examples, and so does any other whose first axis is as
// long.
std::int64_t count_rows(const std::vector<Tensor>& inputs) {
  const auto first = std::ranges::find_if(inputs, [](const Tensor& input) { return !input.shape.empty(); });
  return first == inputs.end() ? 1 : first->shape[0];
}

bool has_rows(const Tensor& input, std::int64_t rows) {
  return !input.shape.empty() && input.shape[0] == rows;
}

// Beyond the last row, they start again.
std::vector<Tensor> take_rows(const std::vector<Tensor>& inputs, std::int64_t first, std::int64_t count) {
  const std::int64_t rows = count_rows(inputs);
  std::vector<Tensor> taken;
  for (const Tensor& input : inputs) {
    if (!has_rows(input, rows)) {
      taken.push_back(input);
      continue;
    }
    Tensor& part = taken.emplace_back(Tensor{input.name, input.type, input.shape});
    part.shape[0] = count;
    const auto bytes = static_cast<std::int64_t>(input.data.size()) / rows;
    for (std::int64_t row = first; row < first + count; ++row)
      part.data.insert(part.data.end(), input.data.begin() + row % rows * bytes,
                       input.data.begin() + (row % rows + 1) * bytes);
  }
  return taken;
}

bool can_join(const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
  return std::ranges::equal(a, b, [&](const Tensor& x, const Tensor& y) {
    return has_rows(x, count_rows(a)) && has_rows(y, count_rows(b)) &&
           std::equal(x.shape.begin() + 1, x.shape.end(), y.shape.begin() + 1, y.shape.end());
  });
}

}  // namespace

std::vector<Tensor> Batches::match(Sample sample) const {
  const ir::Graph& graph = profiles_.front();
  std::vector<Tensor> inputs;
  for (const ir::ValueId id : graph.inputs) {
    const auto given = std::ranges::find_if(sample.inputs, [&](const Tensor& tensor) {
      return tensor.name == graph[id].name || (tensor.name.empty() && graph.inputs.size() == 1);
    });
    if (given == sample.inputs.end())
      fail(ErrorCode::InvalidArgument,
           "it lacks the input '{}'; a sample has an array for every input, under its name", graph[id].name);
    inputs.push_back(with_context(fmt::format("input '{}'", graph[id].name),
                                  [&] { return in_type_of(graph[id], std::move(*given)); }));
  }
  return inputs;
}

std::optional<std::size_t> Batches::profile_for(const std::vector<Tensor>& inputs) const {
  const auto found = std::ranges::find_if(profiles_, [&](const ir::Graph& graph) {
    return std::ranges::equal(graph.inputs, inputs, [&](ir::ValueId id, const Tensor& input) {
      return std::ranges::equal(graph[id].shape, input.shape, [](const Dim& size, std::int64_t given) {
        return size.lowest() <= given && given <= size.highest();
      });
    });
  });
  return found == profiles_.end() ? std::nullopt : std::optional<std::size_t>(found - profiles_.begin());
}

// The rows of a batch that is made of such examples.
std::int64_t Batches::rows_for(const std::vector<Tensor>& inputs) const {
  const std::int64_t rows = count_rows(inputs);
  if (rows == 0) fail(ErrorCode::InvalidArgument, "it holds no examples; remove it");
  const auto first =
      std::ranges::find_if(inputs, [&](const Tensor& input) { return has_rows(input, rows); }) -
      inputs.begin();
  for (const ir::Graph& graph : profiles_) {
    if (first == std::ssize(inputs) || graph[graph.inputs[first]].shape.empty()) break;
    const Dim& size = graph[graph.inputs[first]].shape[0];
    const std::int64_t count =
        std::clamp(std::min(rows, kMostRowsInBatch), std::max<std::int64_t>(size.lowest(), 1),
                   std::max<std::int64_t>(size.highest(), 1));
    if (profile_for(take_rows(inputs, 0, count))) return count;
  }
  if (profile_for(inputs)) return rows;
  std::vector<std::string> shapes;
  shapes.reserve(inputs.size());
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    shapes.push_back(fmt::format("'{}' has the shape {}, where the engine takes {}", inputs[k].name,
                                 shape_text(inputs[k].shape),
                                 range_text(profiles_[0][profiles_[0].inputs[k]].shape)));
  }
  fail(ErrorCode::InvalidArgument, "{}. Only the first axis may differ, and it counts the examples",
       join(shapes, "; "));
}

void Batches::add(Sample sample) {
  const std::string name = sample.name;
  with_context(name, [&] {
    std::vector<Tensor> inputs = match(std::move(sample));
    rows_for(inputs);
    examples_ += count_rows(inputs);
    if (!can_join(waiting_.inputs, inputs) || inputs.empty()) {
      cut(true);
      waiting_ = {name, std::move(inputs)};
      return;
    }
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      waiting_.inputs[k].shape[0] += inputs[k].shape[0];
      waiting_.inputs[k].data.insert(waiting_.inputs[k].data.end(), inputs[k].data.begin(),
                                     inputs[k].data.end());
    }
  });
  cut(false);
}

void Batches::cut(bool takes_the_rest) {
  if (waiting_.inputs.empty()) return;
  const std::int64_t rows = count_rows(waiting_.inputs), each = rows_for(waiting_.inputs);
  std::int64_t first = 0;
  for (; takes_the_rest ? first < rows : first + each <= rows; first += each) {
    std::vector<Tensor> inputs = take_rows(waiting_.inputs, first, each);
    const std::size_t profile = *profile_for(inputs);
    ready_.push_back({waiting_.name, profile, std::move(inputs)});
  }
  waiting_.inputs = first < rows ? take_rows(waiting_.inputs, first, rows - first) : std::vector<Tensor>();
}

std::optional<Batch> Batches::next() {
  while (ready_.empty() && !has_ended_) {
    std::optional<Sample> sample = source_();
    has_ended_ = !sample;
    has_ended_ ? cut(true) : add(*std::move(sample));
  }
  if (ready_.empty()) return std::nullopt;
  Batch batch = std::move(ready_.front());
  ready_.pop_front();
  return batch;
}

}  // namespace tare::calibrator
